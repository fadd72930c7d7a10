/* Writing to a grid of chunks. */
#include <string.h>

#include "io/codec/compression.h"
#include "io/layout/chunks.h"

/* The most that HDF5's default cache holds; also what viewers of Zarr fetch in good time. */
#define LARGEST_CHUNK VXM_MIB
#define SMALLEST_CHUNK (64 * VXM_KIB)
#define MAX_CHUNKS ((int64_t)1 << 31)

static int64_t even_share(int64_t length, int64_t most)
{
    return vxm_ceil_div(length, vxm_ceil_div(length, vxm_max(most, 1)));
}

void vxm_choose_chunk(const vxm_image_info *info, int64_t *chunk)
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
    if (!grid->chunk[0])
        vxm_choose_chunk(info, grid->chunk);
    vxm_chunk_grid_init(grid, info, grid->codecs.item, order);
    memcpy(to->writer.chunk, grid->chunk, sizeof grid->chunk);
    to->writer.codec_bytes = 3 * grid->bytes + vxm_codec_state_bytes(&grid->codecs, grid->bytes);
    for (int c = 0; c < grid->codecs.count; c++)
        to->writer.codec_bytes +=
            grid->codecs.each[c] == VXM_ZSTD ? vxm_zstd_bytes(grid->codecs.level) : 0;
    if (vxm_chunk_count(grid) > MAX_CHUNKS)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: would have more than 2^31 chunks: crop or bin the image, or use larger chunks",
            to->request->name);
    VXM_TRY(vxm_gatherer_init(&to->gatherer, grid, to->request, error));
    return vxm_check_codecs(&grid->codecs, to->request->name, error);
}

int64_t vxm_chunk_count(const vxm_chunk_grid *grid)
{
    int64_t count = 1;
    for (int a = 0; a < grid->ndim; a++)
        count *= vxm_ceil_div(grid->shape[a], grid->chunk[a]);
    return count;
}

int64_t vxm_chunk_number(const vxm_chunk_grid *grid, const int64_t *index)
{
    int64_t number = 0;
    for (int a = 0; a < grid->ndim; a++)
        number = number * vxm_ceil_div(grid->shape[a], grid->chunk[a]) + index[a];
    return number;
}

void vxm_chunk_index(const vxm_chunk_grid *grid, int64_t number, int64_t *index)
{
    int64_t counts[VXM_MAX_AXES] = {0};
    for (int a = 0; a < grid->ndim; a++)
        counts[a] = vxm_ceil_div(grid->shape[a], grid->chunk[a]);
    vxm_unravel(number, grid->ndim, counts, index);
}

vxm_box vxm_chunk_box(const vxm_chunk_grid *grid, const int64_t *index)
{
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    for (int a = 0; a < grid->ndim; a++) {
        box.start[a] = index[a] * grid->chunk[a];
        box.count[a] = vxm_min(grid->chunk[a], grid->shape[a] - box.start[a]);
    }
    return box;
}

static bool lies_as_stored(const vxm_chunk_grid *grid, const vxm_gathered *chunk)
{
    for (int a = 0; a < grid->ndim; a++)
        if (chunk->box.count[a] < grid->chunk[a] ||
            (grid->chunk[a] > 1 && chunk->strides[a] != grid->layout.strides[a]))
            return false;
    return true;
}

/* The caller returns the two buffers, also after a failure. */
static vxm_status encode_and_store(vxm_chunk_writer *to, const int64_t *index,
                                   const vxm_gathered *chunk, vxm_buffer *buffers, vxm_error *error)
{
    const vxm_chunk_grid *grid = &to->grid;
    vxm_buffer bytes = {(char *)chunk->data, grid->bytes, grid->bytes};
    /* A second codec would write to the first one's input. */
    if (grid->codecs.count > 1 || !lies_as_stored(grid, chunk)) {
        VXM_TRY(vxm_buffers_take(to->request->buffers, VXM_WORKING, grid->bytes, buffers, error));
        bytes = buffers[0];
        if (vxm_product(chunk->box.count, grid->ndim) * grid->layout.item < grid->bytes)
            memset(bytes.data, 0, (size_t)grid->bytes);
        VXM_TRY(vxm_copy_strided(NULL, grid->ndim, chunk->box.count, (size_t)grid->layout.item,
                                 bytes.data, grid->layout.strides, chunk->data, chunk->strides,
                                 error));
    }
    if (grid->codecs.count)
        VXM_TRY(
            vxm_buffers_take(to->request->buffers, VXM_WORKING, grid->bytes, &buffers[1], error));
    vxm_buffer spare = buffers[1];
    VXM_TRY(vxm_encode(&grid->codecs, &bytes, &spare, error));
    return to->store(to, index, &bytes, error);
}

static vxm_status write_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    vxm_chunk_writer *to = user;
    bool is_stored = false;
    if (to->is_stored)
        VXM_TRY(to->is_stored(to, part->index, &is_stored, error));
    if (is_stored)
        return VXM_OK;
    vxm_gathered chunk;
    vxm_buffer buffers[2] = {{0}};
    vxm_status status = vxm_gather(&to->gatherer, part, &chunk, error);
    if (status == VXM_OK && chunk.data)
        status = encode_and_store(to, part->index, &chunk, buffers, error);
    vxm_gathered_release(&to->gatherer, &chunk);
    vxm_buffers_return(to->request->buffers, VXM_WORKING, &buffers[1]);
    vxm_buffers_return(to->request->buffers, VXM_WORKING, &buffers[0]);
    return status;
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
    vxm_gatherer_clear(&to->gatherer);
}
