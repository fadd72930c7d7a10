#include "io/layout/direct.h"

#include <stdlib.h>
#include <string.h>

#include "io/layout/spill.h"

vxm_status vxm_settle_info(vxm_image_info *info, const vxm_stored *stored, const char *name,
                           vxm_error *error)
{
    info->size = sizeof *info;
    VXM_TRY(vxm_stored_type(stored, name, &info->type, error));
    for (int a = 0; a < VXM_MAX_AXES; a++)
        if (!(info->spacing[a] > 0 && info->spacing[a] < 1e300))
            info->spacing[a] = 0;
    if (vxm_check_info(info, error) == VXM_OK)
        return VXM_OK;
    vxm_prefix_message(error, name);
    return VXM_ERROR_IO;
}

typedef struct conversion {
    const vxm_file *file;
    const vxm_raw_layout *layout;
    const vxm_stored *stored;
    const vxm_box *box;
    char *data;
    const int64_t *strides;
    bool has_four_bits, flips_signs;
    vxm_block_walk blocks;
} conversion;

/* The box of the bytes that hold a box of 4-bit voxels. */
static vxm_box bytes_of_four_bits(vxm_box box, int last)
{
    const int64_t end = box.start[last] + (box.count[last] - 1) * box.step[last];
    box.start[last] /= 2;
    box.count[last] = end / 2 - box.start[last] + 1;
    box.step[last] = 1;
    return box;
}

static void unpack_four_bits(const vxm_box *box, int last, char *to, const int64_t *to_strides,
                             const char *from, int64_t row_bytes)
{
    const int64_t count = box->count[last], step = box->step[last], stride = to_strides[last];
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        char *row = to;
        for (int a = 0; a < last; a++)
            row += index[a] * to_strides[a];
        for (int64_t i = 0, x = box->start[last] % 2; i < count; i++, x += step)
            row[i * stride] = (char)((unsigned char)from[x >> 1] >> 4 * (x & 1) & 15);
        from += row_bytes;
    } while (vxm_next_index(last, box->count, index));
}

static vxm_status convert_block(void *user, int64_t task, int thread, vxm_error *error)
{
    const conversion *job = user;
    const int ndim = job->layout->ndim;
    vxm_box box = *job->box;
    char *to = job->data;
    for (int a = ndim - 1; a >= 0; a--) {
        const int64_t extent = job->blocks.shape[a], cuts = vxm_ceil_div(box.count[a], extent);
        const int64_t first = task % cuts * extent;
        task /= cuts;
        box.start[a] += first * box.step[a];
        box.count[a] = vxm_min(extent, box.count[a] - first);
        to += first * job->strides[a];
    }
    const vxm_box stored = job->has_four_bits ? bytes_of_four_bits(box, ndim - 1) : box;
    int64_t dense[VXM_MAX_AXES];
    vxm_dense_strides(ndim, stored.count, job->layout->item, dense);
    char *bounce = malloc((size_t)(vxm_product(stored.count, ndim) * job->layout->item));
    vxm_status status =
        bounce ? vxm_raw_read(job->file, job->layout, &stored, bounce, dense, NULL, error)
               : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK && job->flips_signs)
        vxm_flip_signs(bounce, vxm_product(stored.count, ndim), job->stored->bytes);
    if (status == VXM_OK && job->has_four_bits)
        unpack_four_bits(&box, ndim - 1, to, job->strides, bounce, stored.count[ndim - 1]);
    else if (status == VXM_OK)
        status = vxm_unpack(job->stored, job->file->name, ndim, box.count, to, job->strides, bounce,
                            dense, error);
    free(bounce);
    return status;
}

static vxm_status read_converting(conversion job, const vxm_threads *threads, vxm_error *error)
{
    /* One thread keeps to the order of the stream. */
    const vxm_threads alone = {.count = 1, .cancel = vxm_cancel_of(threads)};
    if (job.file->gunzip)
        threads = &alone;
    if (!vxm_stored_converts(job.stored) && !job.has_four_bits && !job.flips_signs)
        return vxm_raw_read(job.file, job.layout, job.box, job.data, job.strides, threads, error);
    const int ndim = job.layout->ndim;
    /* Of 4-bit voxels, the bytes that a step skips are read too. */
    const int64_t voxel_bytes = job.has_four_bits ? job.box->step[ndim - 1] : job.layout->item;
    const vxm_block_walk blocks =
        vxm_cut_blocks(ndim, job.box->count, NULL, vxm_max(1, VXM_RAW_THREAD_BYTES / voxel_bytes));
    int64_t tasks = 1;
    for (int a = 0; a < ndim; a++)
        tasks *= vxm_ceil_div(job.box->count[a], blocks.shape[a]);
    job.blocks = blocks;
    return vxm_parallel(threads, tasks, convert_block, &job, error);
}

vxm_status vxm_direct_read(const vxm_file *file, const vxm_raw_layout *layout,
                           const vxm_stored *stored, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return read_converting(
        (conversion){file, layout, stored, box, data, strides, .has_four_bits = false}, threads,
        error);
}

typedef struct direct_reader {
    vxm_reader reader;
    vxm_file file;
    vxm_raw_layout layout;
    vxm_stored stored;
    bool has_four_bits, flips_signs, is_followed;
    int64_t *frame_offsets;
} direct_reader;

/* After the last voxel, reads on to the end of the gzip stream so that its checksum is checked. */
static vxm_status finish_stream(const direct_reader *from, const vxm_box *box, vxm_error *error)
{
    for (int a = 0; a < from->layout.ndim; a++)
        if (box->start[a] + (box->count[a] - 1) * box->step[a] + 1 < from->reader.info.shape[a])
            return VXM_OK;
    char byte;
    return vxm_file_read_some(&from->file, &byte, 1, INT64_MAX / 2) < 0
               ? vxm_file_read(&from->file, &byte, 1, INT64_MAX / 2, error)
               : VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const direct_reader *from = (direct_reader *)reader;
    VXM_TRY(
        read_converting((conversion){&from->file, &from->layout, &from->stored, box, data, strides,
                                     from->has_four_bits, .flips_signs = from->flips_signs},
                        threads, error));
    return from->is_followed && from->file.gunzip ? finish_stream(from, box, error) : VXM_OK;
}

static void close_reader(vxm_reader *reader)
{
    vxm_file_close(&((direct_reader *)reader)->file);
    free(((direct_reader *)reader)->frame_offsets);
    free(reader);
}

static const vxm_reader_ops reader_ops = {.read = read_box, .close = close_reader};

static vxm_status lay_out(direct_reader *made, const vxm_filter_block *block, vxm_error *error)
{
    /* Deflate shrinks nothing by more than this. */
    enum { BEST_RATIO = 1032 };
    vxm_reader *reader = &made->reader;
    VXM_TRY(vxm_settle_info(&reader->info, &block->stored, made->file.name, error));
    const int ndim = reader->info.ndim;
    int64_t shape[VXM_MAX_AXES];
    memcpy(shape, reader->info.shape, sizeof shape);
    if (made->has_four_bits)
        shape[ndim - 1] = vxm_ceil_div(shape[ndim - 1], 2);
    const int64_t bytes = vxm_product(shape, ndim) * block->stored.bytes;
    reader->compressed = reader->streams = made->file.gunzip != NULL;
    if (vxm_size_add(block->offset, bytes) >
        vxm_size_mul(made->file.size, reader->streams ? BEST_RATIO : 1))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the file is truncated, with %lld bytes where %s takes %lld: copy or "
                        "export it again",
                        made->file.name, (long long)made->file.size,
                        vxm_shape_string(&reader->info).text,
                        (long long)vxm_size_add(block->offset, bytes));
    made->layout = (vxm_raw_layout){.ndim = ndim,
                                    .item = block->stored.bytes,
                                    .swapped = block->stored.swapped,
                                    .offset = block->offset};
    int64_t stride = block->stored.bytes;
    for (int i = 0; i < ndim; i++) {
        const int a = block->packing == VXM_FORTRAN_ORDER ? i : ndim - 1 - i;
        made->layout.strides[a] = stride;
        reader->chunk[a] = reader->streams ? reader->info.shape[a] : 1;
        stride *= shape[a];
    }
    if (made->frame_offsets) {
        made->layout.page_offsets = made->frame_offsets;
        made->layout.page_strides[0] = 1;
        made->layout.strides[0] = 0;
    }
    reader->thread_bytes = 2 * VXM_RAW_THREAD_BYTES;
    return VXM_OK;
}

vxm_status vxm_direct_open(vxm_status status, vxm_file *file, const vxm_filter_block *block,
                           vxm_opened_file *opened, vxm_error *error)
{
    direct_reader *made = status == VXM_OK ? calloc(1, sizeof *made) : NULL;
    if (!made) {
        vxm_file_close(file);
        free(block->frame_offsets);
        return status == VXM_OK ? VXM_FAIL_MEMORY(error) : status;
    }
    *made = (direct_reader){
        .reader = {.ops = &reader_ops, .format = block->format, .info = block->info},
        .file = *file,
        .stored = block->stored,
        .has_four_bits = block->packing == VXM_FOUR_BITS,
        .flips_signs = block->flips_signs,
        .is_followed = block->is_followed,
        .frame_offsets = block->frame_offsets};
    status = lay_out(made, block, error);
    if (status != VXM_OK) {
        close_reader(&made->reader);
        return status;
    }
    opened->reader = &made->reader;
    opened->file = &made->file;
    return VXM_OK;
}

static vxm_status write_box(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const vxm_direct_writer *to = (vxm_direct_writer *)writer;
    return vxm_raw_write(to->temporary_file.name ? &to->temporary_file : &to->file, &to->layout,
                         box, data, strides, threads, error);
}

static vxm_status commit(vxm_writer *writer, const vxm_threads *threads, vxm_error *error)
{
    vxm_direct_writer *to = (vxm_direct_writer *)writer;
    if (to->finish)
        VXM_TRY(to->finish(to, threads, error));
    vxm_file_close(&to->temporary_file);
    return vxm_file_finish(&to->file, error);
}

static void close_writer(vxm_writer *writer)
{
    vxm_direct_writer *to = (vxm_direct_writer *)writer;
    vxm_file_close(&to->file);
    vxm_file_close(&to->temporary_file);
    free(to);
}

static const vxm_writer_ops writer_ops = {write_box, commit, close_writer};

static vxm_status make_room(vxm_direct_writer *to, const void *header, bool spooled,
                            vxm_error *error)
{
    if (spooled)
        VXM_TRY(
            vxm_open_nameless(to->request->folder, to->request->name, &to->temporary_file, error));
    const vxm_file *file = spooled ? &to->temporary_file : &to->file;
    const int64_t bytes = to->layout.offset + vxm_image_bytes(&to->request->info);
    VXM_TRY(vxm_file_reserve(file, bytes, error));
    return header ? vxm_file_write(file, header, to->layout.offset, 0, error) : VXM_OK;
}

vxm_status vxm_direct_create(vxm_status status, vxm_file *file, const vxm_direct_writer *plan,
                             const void *header, bool spooled, vxm_writer **writer,
                             vxm_error *error)
{
    vxm_direct_writer *to = status == VXM_OK ? malloc(sizeof *to) : NULL;
    if (!to) {
        vxm_file_close(file);
        return status == VXM_OK ? VXM_FAIL_MEMORY(error) : status;
    }
    *to = *plan;
    to->writer.ops = &writer_ops;
    to->file = *file;
    status = make_room(to, header, spooled, error);
    if (status == VXM_OK)
        *writer = &to->writer;
    else
        close_writer(&to->writer);
    return status;
}
