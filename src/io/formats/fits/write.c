/* Writing FITS: a header of 80-character cards and then big-endian voxels, each padded to whole
 * records. Boxes come in any order from several threads, which cfitsio's writer cannot take. */
#include <stdio.h>
#include <stdlib.h>

#include "io/layout/direct.h"
#include "io/meta/units.h"

enum { CARD = 80, RECORD = 2880 };

vxm_create_fn vxm_fits_create;

/* The key ends in `number`, unless that is 0. Text must be quoted already. */
static void add_card(vxm_text *header, const char *key, int number, const char *value)
{
    char name[16], padded[CARD];
    snprintf(name, sizeof name, "%s%.0d", key, number);
    snprintf(padded, sizeof padded, *value == '\'' ? "%.70s" : "%20.70s", value);
    vxm_text_add(header, "%-8s= %-70s", name, padded);
}

static void add_integer(vxm_text *header, const char *key, int number, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)value);
    add_card(header, key, number, text);
}

static void add_real(vxm_text *header, const char *key, int number, double value)
{
    vxm_string text = vxm_number_string(value);
    char *exponent = strchr(text.text, 'e');
    if (exponent)
        *exponent = 'E';
    add_card(header, key, number, text.text);
}

/* A header is printable ASCII. */
static char printable(char letter)
{
    return letter >= ' ' && letter <= '~' ? letter : '?';
}

static void add_word(vxm_text *header, const char *key, int number, const char *word)
{
    char plain[2 * VXM_UNIT_BYTES] = "", quoted[CARD];
    for (size_t length = 0; *word; word++) {
        plain[length++] = printable(*word);
        if (*word == '\'')
            plain[length++] = '\'';
    }
    snprintf(quoted, sizeof quoted, "'%-8s'", plain);
    add_card(header, key, number, quoted);
}

static void add_history(vxm_text *header, const char *key, const char *text)
{
    if (!*text)
        return;
    vxm_text_add(header, "HISTORY %s: ", key);
    for (; *text; text++)
        vxm_text_add(header, "%s%c", header->length % CARD ? "" : "HISTORY ", printable(*text));
    vxm_text_add(header, "%*s", (int)((CARD - header->length % CARD) % CARD), "");
}

static bool has_other_sign(vxm_stored stored)
{
    return stored.kind == (stored.bytes == 1 ? 'i' : 'u');
}

static vxm_status make_header(const vxm_file_request *request, char **text, vxm_error *error)
{
    const vxm_image_info *info = &request->info;
    const vxm_stored stored = vxm_stored_of(info->type);
    const int bits = 8 * stored.bytes;
    vxm_text header = {0};
    add_card(&header, "SIMPLE", 0, "T");
    add_integer(&header, "BITPIX", 0, stored.kind == 'f' ? -bits : bits);
    /* Without an axis there would be no data. */
    add_integer(&header, "NAXIS", 0, vxm_max(info->ndim, 1));
    for (int n = 1; n <= vxm_max(info->ndim, 1); n++)
        add_integer(&header, "NAXIS", n, info->ndim ? info->shape[info->ndim - n] : 1);
    if (has_other_sign(stored)) {
        add_integer(&header, "BSCALE", 0, 1);
        add_integer(&header, "BZERO", 0, bits == 8 ? -128 : (int64_t)1 << (bits - 1));
    }
    for (int n = 1; n <= info->ndim; n++) {
        const int a = info->ndim - n;
        const char *unit = info->axes[a] == 't' ? "s" : info->unit;
        add_word(&header, "CTYPE", n, (char[]){(char)(info->axes[a] - 'a' + 'A'), '\0'});
        if (info->spacing[a] > 0)
            add_real(&header, "CDELT", n, info->spacing[a]);
        if (info->spacing[a] > 0 && *unit)
            add_word(&header, "CUNIT", n, unit);
    }
    add_history(&header, "voxmill_version", VXM_VERSION);
    add_history(&header, "voxmill_pipeline", request->pipeline);
    add_history(&header, "voxmill_rescale", request->rescale);
    add_history(&header, "voxmill_found", request->found);
    vxm_text_add(&header, "%-*s", (int)(RECORD - header.length % RECORD), "END");
    return vxm_text_finish(&header, text, error);
}

typedef struct fits_writer {
    vxm_writer writer;
    vxm_file file;
    vxm_raw_layout layout;
    vxm_stored stored;
} fits_writer;

typedef struct box_job {
    const fits_writer *to;
    const vxm_box *box;
    const char *data;
    const int64_t *strides;
    vxm_block_walk blocks;
} box_job;

static vxm_status write_block(void *user, int64_t task, int thread, vxm_error *error)
{
    const box_job *job = user;
    const vxm_raw_layout *layout = &job->to->layout;
    vxm_box box = *job->box;
    const char *from = job->data;
    for (int a = layout->ndim - 1; a >= 0; a--) {
        const int64_t extent = job->blocks.shape[a], cuts = vxm_ceil_div(box.count[a], extent);
        const int64_t first = task % cuts * extent;
        task /= cuts;
        box.start[a] += first;
        box.count[a] = vxm_min(extent, box.count[a] - first);
        from += first * job->strides[a];
    }
    const int64_t count = vxm_product(box.count, layout->ndim);
    int64_t dense[VXM_MAX_AXES];
    vxm_dense_strides(layout->ndim, box.count, layout->item, dense);
    char *bounce = malloc((size_t)(count * layout->item));
    if (!bounce)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = vxm_copy_strided(NULL, layout->ndim, box.count, (size_t)layout->item,
                                         bounce, dense, from, job->strides, error);
    if (has_other_sign(job->to->stored))
        vxm_flip_signs(bounce, count, layout->item);
    if (!VXM_BIG_ENDIAN)
        vxm_swap_bytes(bounce, count * layout->item, layout->item);
    if (status == VXM_OK)
        status = vxm_raw_write(&job->to->file, layout, &box, bounce, dense, NULL, error);
    free(bounce);
    return status;
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const fits_writer *to = (fits_writer *)writer;
    box_job job = {to, box, data, strides,
                   vxm_cut_blocks(to->layout.ndim, box->count, NULL, VXM_MIB / to->layout.item)};
    int64_t tasks = 1;
    for (int a = 0; a < to->layout.ndim; a++)
        tasks *= vxm_ceil_div(box->count[a], job.blocks.shape[a]);
    return vxm_parallel(threads, tasks, write_block, &job, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    return vxm_file_finish(&((fits_writer *)writer)->file, error);
}

static void close_writer(vxm_writer *writer)
{
    vxm_file_close(&((fits_writer *)writer)->file);
    free(writer);
}

static const vxm_writer_ops writer_ops = {write_box, commit, close_writer};

static vxm_status begin(fits_writer *to, const vxm_file_request *request, vxm_error *error)
{
    if (vxm_ends_with(request->name, ".gz") || vxm_ends_with(request->name, ".fz"))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: FITS is written uncompressed: end the name in .fits", request->name);
    char *header;
    VXM_TRY(make_header(request, &header, error));
    to->layout.offset = (int64_t)strlen(header);
    vxm_status status = vxm_file_reserve(
        &to->file, to->layout.offset + vxm_round_up(vxm_image_bytes(&request->info), RECORD),
        error);
    if (status == VXM_OK)
        status = vxm_file_write(&to->file, header, to->layout.offset, 0, error);
    free(header);
    return status;
}

vxm_status vxm_fits_create(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error)
{
    fits_writer *to = malloc(sizeof *to);
    if (!to) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    *to = (fits_writer){{.ops = &writer_ops},
                        *file,
                        vxm_raw_dense(&request->info),
                        vxm_stored_of(request->info.type)};
    const vxm_status status = begin(to, request, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}
