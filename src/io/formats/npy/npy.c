/* NumPy's .npy: a Python dictionary of three keys, and then the array. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/layout/direct.h"

enum { LONGEST_HEADER = 1 << 16, ALIGNMENT = 64, WRITTEN_BYTES = 4 * ALIGNMENT };

/* Where the key's value starts, or empty text. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    at += strspn(at, "'\"");
    return at + strspn(at, ": ");
}

static vxm_status parse_header(const char *header, const char *name, vxm_filter_block *block,
                               vxm_error *error)
{
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order"),
               *at = value_of(header, "shape");
    if (!*type || (*order != 'T' && *order != 'F') || *at != '(')
        return VXM_FAIL_DAMAGED(error, name, "its header");
    vxm_string word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(type + 1, "'\""), type + 1);
    if (*type == '[' || !vxm_parse_dtype(word.text, &block->stored))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: holds text, objects or records, not voxels: save an array of numbers",
                        name);
    block->packing = *order == 'T' ? VXM_FORTRAN_ORDER : VXM_C_ORDER;
    /* Python 2 put L after long integers. */
    for (at++; *(at += strspn(at, ", L")) != ')';) {
        if (block->info.ndim == VXM_MAX_AXES)
            return VXM_FAIL(error, VXM_ERROR_IO, "%s: has more than %d axes: reshape it", name,
                            VXM_MAX_AXES);
        char *end;
        block->info.shape[block->info.ndim++] = strtoll(at, &end, 10);
        if (end == at)
            return VXM_FAIL_DAMAGED(error, name, "its header");
        at = end;
    }
    return VXM_OK;
}

static vxm_status describe(const vxm_file *file, vxm_filter_block *block, vxm_error *error)
{
    unsigned char start[12];
    VXM_TRY(vxm_file_read(file, start, sizeof start, 0, error));
    const int first = start[6] == 1 ? 10 : 12;
    const int64_t length = vxm_load_unsigned(start + 8, first - 8, false);
    if (length > LONGEST_HEADER)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its header is over %s, so it is damaged or describes records: save "
                        "an array of numbers",
                        file->name, vxm_size_string(LONGEST_HEADER).text);
    char *header = calloc((size_t)length + 1, 1);
    vxm_status status =
        header ? vxm_file_read(file, header, length, first, error) : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        status = parse_header(header, file->name, block, error);
    free(header);
    block->offset = first + length;
    return status;
}

static vxm_status open_npy(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    vxm_filter_block block = {.format = "npy"};
    return vxm_direct_open(describe(file, &block, error), file, &block, opened, error);
}

static vxm_status create_npy(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                             vxm_writer **writer, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    char header[WRITTEN_BYTES] = "\x93NUMPY\1";
    int length = 10;
    length += snprintf(header + length, sizeof header - (size_t)length,
                       "{'descr': '%.3s', 'fortran_order': False, 'shape': (",
                       vxm_dtype_string(info->type).text);
    for (int a = 0; a < info->ndim; a++)
        length += snprintf(header + length, sizeof header - (size_t)length, "%lld, ",
                           (long long)info->shape[a]);
    length += snprintf(header + length, sizeof header - (size_t)length, "), }");
    vxm_direct_writer plan = {.request = request, .layout = vxm_raw_dense(info)};
    plan.layout.offset = vxm_round_up(length + 1, ALIGNMENT);
    memset(header + length, ' ', (size_t)(plan.layout.offset - length));
    header[plan.layout.offset - 1] = '\n';
    header[8] = (char)(plan.layout.offset - 10);
    return vxm_direct_create(VXM_OK, file, &plan, header, false, writer, error);
}

static const vxm_format_ops ops = {.open = open_npy, .create = create_npy};

static bool probe(const vxm_file *file, const unsigned char *start, int64_t length)
{
    return VXM_HOLDS(0, "\x93NUMPY");
}

const vxm_format vxm_npy_format = {
    .title = "NumPy",
    .extensions = VXM_WORDS(".npy"),
    .probe = probe,
    .ops = &ops,
    .may_be_gzipped = true,
};
