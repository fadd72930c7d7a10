/* Writing to a grid of chunks. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/compression.h"
#include "io/layout/chunks.h"
#include "io/layout/spill.h"
#include "io/storage/journal.h"

/* The most that HDF5's default cache holds; also what viewers of Zarr fetch in good time. */
#define LARGEST_CHUNK VXM_MIB
#define SMALLEST_CHUNK (64 * VXM_KIB)
#define MAX_CHUNKS ((int64_t)1 << 31)

static int64_t even_share(int64_t length, int64_t most)
{
    return vxm_ceil_div(length, vxm_ceil_div(length, vxm_max(most, 1)));
}

/* Parts of one frame, or a few frames if they are small. */
static void choose_chunk(const vxm_image_info *info, int64_t *chunk)
{
    const int64_t item = (int64_t)vxm_type_size(info->type), height = vxm_length_along(info, 'y');
    const int64_t columns = even_share(
        vxm_length_along(info, 'x'), vxm_max(item > 2 ? 512 : 1024, LARGEST_CHUNK / item / height));
    const int64_t rows = even_share(height, LARGEST_CHUNK / item / columns);
    for (int a = 0; a < info->ndim; a++)
        chunk[a] = info->axes[a] == 'x' ? columns : info->axes[a] == 'y' ? rows : 1;
    const int stack = vxm_stack_position(info);
    if (stack >= 0)
        chunk[stack] = even_share(info->shape[stack], SMALLEST_CHUNK / (item * rows * columns));
}

vxm_status vxm_chunk_writer_init(vxm_chunk_writer *to, const int *order, vxm_error *error)
{
    const vxm_image_info *info = &to->request->info;
    vxm_chunk_grid *grid = &to->grid;
    grid->codecs.item = (int)vxm_type_size(info->type);
    choose_chunk(info, grid->chunk);
    vxm_chunk_grid_init(grid, info, grid->codecs.item, order);
    memcpy(to->writer.chunk, grid->chunk, sizeof grid->chunk);
    to->writer.codec_bytes = 3 * grid->bytes + vxm_codec_state_bytes(&grid->codecs, grid->bytes);
    to->count = 1;
    for (int a = 0; a < info->ndim; a++)
        to->count *= vxm_ceil_div(info->shape[a], grid->chunk[a]);
    for (int c = 0; c < grid->codecs.count; c++)
        to->writer.codec_bytes +=
            grid->codecs.each[c] == VXM_ZSTD ? vxm_zstd_bytes(grid->codecs.level) : 0;
    if (to->count > MAX_CHUNKS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: would have more than 2^31 chunks: crop or bin the image",
                        to->request->name);
    to->arrived = calloc((size_t)to->count, sizeof *to->arrived);
    return to->arrived ? vxm_check_codecs(&grid->codecs, to->request->name, error)
                       : VXM_FAIL_MEMORY(error);
}

/* Says whether the chunk is now complete, and if so has read it into the workspace. */
static vxm_status temporary_file_part(vxm_chunk_writer *to, const vxm_chunk_part *part,
                                      int64_t number, int64_t voxels, bool *complete,
                                      vxm_error *error)
{
    vxm_chunk_grid *grid = &to->grid;
    pthread_mutex_lock(&grid->lock);
    const vxm_status status = to->temporary_file.name
                                  ? VXM_OK
                                  : vxm_open_nameless(to->temporary_file_folder, to->request->name,
                                                      &to->temporary_file, error);
    pthread_mutex_unlock(&grid->lock);
    VXM_TRY(status);
    vxm_raw_layout layout = grid->layout;
    layout.offset = number * grid->bytes;
    VXM_TRY(vxm_raw_write(&to->temporary_file, &layout, &part->box, part->data, part->strides, NULL,
                          error));
    const int added = (int)vxm_product(part->box.count, grid->ndim);
    *complete = atomic_fetch_add(&to->arrived[number], added) + added == voxels;
    if (!*complete)
        return VXM_OK;
    /* The temporary file ends with the last voxel written, before an edge chunk's padding. */
    int64_t used = layout.item;
    for (int a = 0; a < grid->ndim; a++)
        used += (vxm_min(grid->chunk[a], grid->shape[a] - part->index[a] * grid->chunk[a]) - 1) *
                layout.strides[a];
    memset(part->workspace->bytes.data + used, 0, (size_t)(grid->bytes - used));
    VXM_TRY(vxm_file_read(&to->temporary_file, part->workspace->bytes.data, used, layout.offset,
                          error));
    (void)fallocate(to->temporary_file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    layout.offset, grid->bytes);
    return VXM_OK;
}

int64_t vxm_chunk_number(const vxm_chunk_grid *grid, const int64_t *index)
{
    int64_t number = 0;
    for (int a = 0; a < grid->ndim; a++)
        number = number * vxm_ceil_div(grid->shape[a], grid->chunk[a]) + index[a];
    return number;
}

static vxm_status write_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    vxm_chunk_writer *to = user;
    const vxm_chunk_grid *grid = &to->grid;
    vxm_workspace *space = part->workspace;
    const int64_t number = vxm_chunk_number(grid, part->index);
    if (to->writer.journal && vxm_journal_has(to->writer.journal, number))
        return VXM_OK;
    int64_t voxels = 1;
    for (int a = 0; a < grid->ndim; a++)
        voxels *= vxm_min(grid->chunk[a], grid->shape[a] - part->index[a] * grid->chunk[a]);
    VXM_TRY(vxm_buffer_resize(&space->bytes, grid->bytes, error));
    bool complete = vxm_product(part->box.count, grid->ndim) == voxels;
    if (complete && voxels * grid->layout.item < grid->bytes)
        memset(space->bytes.data, 0, (size_t)grid->bytes);
    VXM_TRY(complete ? vxm_copy_strided(NULL, grid->ndim, part->box.count,
                                        (size_t)grid->layout.item, space->bytes.data,
                                        grid->layout.strides, part->data, part->strides, error)
                     : temporary_file_part(to, part, number, voxels, &complete, error));
    if (!complete)
        return VXM_OK;
    VXM_TRY(vxm_encode(&grid->codecs, &space->bytes, &space->spare, error));
    return to->store(to, part->index, &space->bytes, error);
}

vxm_status vxm_write_chunks(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_chunk_writer *to = (vxm_chunk_writer *)writer;
    return vxm_each_chunk(&to->grid, box, (void *)data, strides, threads, write_part, to, error);
}

void vxm_chunk_writer_clear(vxm_chunk_writer *to)
{
    vxm_chunk_grid_rest(&to->grid);
    vxm_file_close(&to->temporary_file);
    free(to->arrived);
}
