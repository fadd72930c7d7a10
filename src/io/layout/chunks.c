/* The grid, and reading from it. */
#include "io/layout/chunks.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_CHUNK (64 * VXM_GIB)

void vxm_chunk_grid_init(vxm_chunk_grid *grid, const vxm_image_info *info, int item,
                         const int *order)
{
    grid->ndim = info->ndim;
    memcpy(grid->shape, info->shape, sizeof grid->shape);
    grid->layout = (vxm_raw_layout){.ndim = info->ndim, .item = item};
    grid->bytes = item;
    for (int i = info->ndim - 1; i >= 0; i--) {
        const int a = order ? order[i] : i;
        grid->layout.strides[a] = grid->bytes;
        grid->bytes = vxm_size_mul(grid->bytes, grid->chunk[a]);
    }
    grid->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void vxm_chunk_grid_rest(vxm_chunk_grid *grid)
{
    while (grid->idle) {
        vxm_workspace *idle = grid->idle;
        grid->idle = idle->next;
        free(idle->bytes.data);
        free(idle->spare.data);
        free(idle->voxels.data);
        free(idle);
    }
}

vxm_chunk_walk vxm_walk_chunks(vxm_chunk_grid *grid, const vxm_box *box, void *data,
                               const int64_t *strides)
{
    vxm_chunk_walk walk = {.grid = grid, .data = data, .strides = strides};
    for (int a = 0; a < grid->ndim; a++) {
        walk.along[a] =
            (vxm_selection){box->start[a], box->count[a], vxm_max(box->step[a], 1), strides[a]};
        walk.touched[a] =
            vxm_min(box->count[a], vxm_selection_last(&walk.along[a]) / grid->chunk[a] -
                                       box->start[a] / grid->chunk[a] + 1);
    }
    walk.count = vxm_product(walk.touched, grid->ndim);
    return walk;
}

vxm_chunk_part vxm_chunk_walk_part(const vxm_chunk_walk *walk, int64_t task)
{
    const vxm_chunk_grid *grid = walk->grid;
    vxm_chunk_part part = {.data = walk->data, .strides = walk->strides};
    for (int a = grid->ndim - 1; a >= 0; a--) {
        const vxm_selection *all = &walk->along[a];
        const int64_t extent = grid->chunk[a], turn = task % walk->touched[a];
        task /= walk->touched[a];
        part.index[a] = all->step > extent ? (all->start + turn * all->step) / extent
                                           : all->start / extent + turn;
        const int64_t low = part.index[a] * extent;
        const vxm_selection within = vxm_selection_within(*all, low, low + extent, &part.data);
        part.box.start[a] = within.start - low;
        part.box.count[a] = within.count;
        part.box.step[a] = within.step;
    }
    return part;
}

vxm_status vxm_chunk_walk_take(const vxm_chunk_walk *walk, int64_t task, vxm_chunk_part_fn *take,
                               void *user, vxm_error *error)
{
    vxm_chunk_grid *grid = walk->grid;
    vxm_chunk_part part = vxm_chunk_walk_part(walk, task);
    pthread_mutex_lock(&grid->lock);
    part.workspace = grid->idle ? grid->idle : calloc(1, sizeof *part.workspace);
    grid->idle = part.workspace ? part.workspace->next : NULL;
    pthread_mutex_unlock(&grid->lock);
    if (!part.workspace)
        return VXM_FAIL_MEMORY(error);
    const vxm_status status = take(user, &part, error);
    pthread_mutex_lock(&grid->lock);
    part.workspace->next = grid->idle;
    grid->idle = part.workspace;
    pthread_mutex_unlock(&grid->lock);
    return status;
}

typedef struct chunk_job {
    vxm_chunk_walk walk;
    vxm_chunk_part_fn *take;
    void *user;
} chunk_job;

static vxm_status take_chunk(void *user, int64_t task, int thread, vxm_error *error)
{
    const chunk_job *job = user;
    return vxm_chunk_walk_take(&job->walk, task, job->take, job->user, error);
}

vxm_status vxm_each_chunk(vxm_chunk_grid *grid, const vxm_box *box, void *data,
                          const int64_t *strides, const vxm_threads *threads,
                          vxm_chunk_part_fn *take, void *user, vxm_error *error)
{
    chunk_job job = {vxm_walk_chunks(grid, box, data, strides), take, user};
    return vxm_parallel(threads, job.walk.count, take_chunk, &job, error);
}

vxm_status vxm_describe_chunks(const vxm_chunk_grid *grid, const char *name, vxm_reader *reader,
                               vxm_error *error)
{
    if (grid->bytes > LARGEST_CHUNK)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: its chunks are larger than %s: save it with smaller ones", name,
                        vxm_size_string(LARGEST_CHUNK).text);
    reader->compressed = grid->codecs.count > 0;
    for (int a = 0; a < VXM_MAX_AXES; a++)
        reader->chunk[a] =
            reader->compressed && a < grid->ndim ? vxm_min(grid->chunk[a], grid->shape[a]) : 1;
    reader->thread_bytes = reader->compressed ? (2 + (grid->codecs.count > 1)) * grid->bytes
                                              : 2 * VXM_RAW_THREAD_BYTES;
    reader->thread_bytes += vxm_codec_state_bytes(&grid->codecs, grid->bytes);
    return vxm_check_codecs(&grid->codecs, name, error);
}

vxm_status vxm_expect_chunk(const vxm_chunk_grid *grid, const vxm_chunk_part *part, int64_t bytes,
                            const char *name, vxm_error *error)
{
    const int64_t bound = vxm_encoded_bound(grid->bytes);
    if (bytes < 1 || bytes > bound)
        return VXM_FAIL_DAMAGED(error, name, "a chunk");
    /* Pages that no chunk reaches cost nothing. */
    VXM_TRY(vxm_buffer_resize(&part->workspace->bytes, bound, error));
    part->workspace->bytes.size = bytes;
    return grid->codecs.count > 1 ? vxm_buffer_resize(&part->workspace->spare, bound, error)
                                  : VXM_OK;
}

vxm_status vxm_decode_chunk(const vxm_chunk_grid *grid, const vxm_codecs *codecs,
                            const vxm_stored *stored, const vxm_chunk_part *part, const char *name,
                            vxm_error *error)
{
    vxm_workspace *space = part->workspace;
    bool in_place = !vxm_stored_converts(stored);
    int64_t offset = 0, strides[VXM_MAX_AXES];
    for (int a = 0; a < grid->ndim; a++) {
        in_place &= part->box.count[a] == grid->chunk[a] &&
                    (grid->chunk[a] == 1 || part->strides[a] == grid->layout.strides[a]);
        offset += part->box.start[a] * grid->layout.strides[a];
        strides[a] = part->box.step[a] * grid->layout.strides[a];
    }
    if (!in_place)
        VXM_TRY(vxm_buffer_resize(&space->voxels, grid->bytes, error));
    char *voxels = in_place ? part->data : space->voxels.data;
    if (!vxm_decode(codecs, &space->bytes, &space->spare, voxels, grid->bytes))
        return VXM_FAIL_DAMAGED(error, name, "a chunk");
    if (stored->swapped)
        vxm_swap_bytes(voxels, grid->bytes, stored->bytes);
    if (in_place)
        return VXM_OK;
    return vxm_unpack(stored, name, grid->ndim, part->box.count, part->data, part->strides,
                      voxels + offset, strides, error);
}
