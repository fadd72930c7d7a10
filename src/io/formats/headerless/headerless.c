/* Bare voxels, as described by TYPE:Z,Y,X[:OFFSET]. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/layout/direct.h"

static const char *scan_count(const char *text, int64_t *count)
{
    double value;
    const char *end = vxm_scan_number(text, &value);
    if (!end || !(value >= 0 && value < 0x1p53) || value != floor(value))
        return NULL;
    *count = (int64_t)value;
    return end;
}

static bool parse(const char *text, vxm_filter_block *block)
{
    vxm_string type;
    const char *at = text + strcspn(text, ":");
    snprintf(type.text, sizeof type.text, "%.*s", (int)(at - text), text);
    if (!*at || !vxm_parse_dtype(type.text, &block->stored))
        return false;
    do {
        int64_t *extent = &block->info.shape[block->info.ndim++];
        at = scan_count(at + 1, extent);
        if (!at || !*extent)
            return false;
    } while (*at == ',' && block->info.ndim < VXM_MAX_AXES);
    if (*at == ':')
        at = scan_count(at + 1, &block->offset);
    return at && !*at;
}

static vxm_status describe(const vxm_file *file, const char *text, vxm_filter_block *block,
                           vxm_strings *warnings, vxm_error *error)
{
    if (!parse(text, block))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "--raw %s: give TYPE:Z,Y,X or TYPE:Z,Y,X:OFFSET, as in "
                        "uint16:100,2048,2048 (uint16be is big-endian), with up to %d axes",
                        text, VXM_MAX_AXES);
    const int64_t end =
        vxm_size_add(block->offset, vxm_size_mul(vxm_product(block->info.shape, block->info.ndim),
                                                 block->stored.bytes));
    if (end > file->size)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: has %lld bytes, but --raw %s takes %lld: check the type and the shape",
                        file->name, (long long)file->size, text, (long long)end);
    if (end == file->size)
        return VXM_OK;
    /* A few whole frames may be left out on purpose. Other bytes mean a wrong type or shape, or a
     * header that was not skipped, unless an offset shows that the user knows the layout. */
    const int64_t extra = file->size - end;
    const bool is_more_frames =
        block->info.ndim > 2 && extra < end && extra % vxm_max(1, end / block->info.shape[0]) == 0;
    if (!is_more_frames && strchr(text, ':') == strrchr(text, ':'))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: has %lld bytes more than --raw %s takes: check the type and the shape, "
            "or add the offset, :%lld if they are a header or :0 if they come last",
            file->name, (long long)extra, text, (long long)extra);
    return vxm_strings_add(warnings, error,
                           "%s: has %lld bytes more than --raw %s takes, which are not read",
                           file->name, (long long)extra, text);
}

static vxm_status open_headerless(vxm_file *file, const char *part, vxm_strings *warnings,
                                  vxm_opened_file *opened, vxm_error *error)
{
    vxm_filter_block block = {.format = "raw"};
    return vxm_direct_open(describe(file, part + strlen(VXM_RAW_PART), &block, warnings, error),
                           file, &block, opened, error);
}

const vxm_format vxm_headerless_format = {
    .title = "raw", .ops = &(const vxm_format_ops){.open = open_headerless}, .reads_parts = true};
