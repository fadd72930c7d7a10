#include "io/layout/pyramid.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_AUTO_EXTENT = 512 };
/* Voxel sizes that were meant to be equal may have been stored as float32 or as fractions. */
#define SCALE_TOLERANCE 1e-6
#define BAND_BYTES (32 * VXM_KIB)

double vxm_scale_along(const vxm_file_request *request, int axis)
{
    const vxm_image_info *info = &request->info;
    if (info->spacing[axis] > 0 && info->axes[axis] != 'c')
        return info->spacing[axis];
    const int spatial = vxm_spatial_number(info->axes[axis]);
    const double step = spatial >= 0 ? request->metadata->steps[spatial] : 0;
    return step > 0 ? step : 1;
}

static vxm_halving choose_halving(const vxm_file_request *request, const vxm_level *level,
                                  bool may_halve_z)
{
    const vxm_image_info *info = &level->info;
    vxm_halving halving = {.takes_first = vxm_objects_of(request) != VXM_NO_OBJECTS};
    double finest = INFINITY;
    for (int a = 0; a < info->ndim; a++) {
        halving.along[a] = info->axes[a] == 'y' || info->axes[a] == 'x';
        if (halving.along[a])
            finest = fmin(finest, vxm_scale_along(request, a) * (double)level->factor[a]);
    }
    const int z = vxm_axis_position(info, 'z');
    if (may_halve_z && z >= 0 && info->shape[z] > 1)
        halving.along[z] = vxm_scale_along(request, z) * (double)level->factor[z] <=
                           finest * (1 + SCALE_TOLERANCE);
    return halving;
}

vxm_status vxm_plan_levels(const vxm_file_request *request, int asked, bool may_halve_z,
                           vxm_levels *levels, vxm_error *error)
{
    const bool is_auto = asked == VXM_AUTO_LEVELS;
    vxm_level *last = levels->each;
    *last = (vxm_level){.info = request->info, .factor = {1, 1, 1, 1, 1, 1}};
    for (levels->count = 1; levels->count < (is_auto ? VXM_MAX_LEVELS : asked); levels->count++) {
        const int64_t longest =
            vxm_max(vxm_length_along(&last->info, 'y'), vxm_length_along(&last->info, 'x'));
        if (is_auto && longest <= LARGEST_AUTO_EXTENT)
            break;
        if (longest == 1)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: the frames of %s are down to one voxel after %d level%s: ask for "
                            "no more, or use --levels auto",
                            request->name, vxm_shape_string(&request->info).text, levels->count,
                            levels->count == 1 ? "" : "s");
        vxm_level *next = last + 1;
        *next = *last;
        last->next = choose_halving(request, last, may_halve_z);
        for (int a = 0; a < next->info.ndim; a++) {
            next->info.shape[a] = vxm_ceil_div(next->info.shape[a], 1 + last->next.along[a]);
            next->factor[a] *= 1 + last->next.along[a];
        }
        last = next;
    }
    return VXM_OK;
}

int vxm_lower_compression_level(const vxm_file_request *request, int full)
{
    return strchr(request->compress, ':') ? full : (int)vxm_min(full, 1);
}

typedef struct vxm_level_cells {
    vxm_pyramid *pyramid;
    int level;
    vxm_chunk_grid grid;
    vxm_gatherer gatherer;
    /* A downsampled cell, as it lies in its buffer. */
    int64_t halved_bytes, halved_strides[VXM_MAX_AXES];
} level_cells;

static void choose_cells(level_cells *cells, const vxm_level *level)
{
    const vxm_image_info *info = &level->info;
    vxm_image_info halved = *info;
    int order[VXM_MAX_AXES], count = 0;
    for (const char *letter = "ptczyx"; *letter; letter++) {
        const int a = vxm_axis_position(info, *letter);
        if (a < 0)
            continue;
        const int step = 1 + level->next.along[a];
        order[count++] = a;
        cells->grid.chunk[a] =
            vxm_min(level->chunk[a] * (level->chunk[a] % step ? step : 1), info->shape[a]);
        halved.shape[a] = vxm_ceil_div(cells->grid.chunk[a], step);
    }
    vxm_chunk_grid_init(&cells->grid, info, (int)vxm_type_size(info->type), order);
    cells->halved_bytes = vxm_image_bytes(&halved);
    memcpy(cells->halved_strides, vxm_raw_ordered(&halved, "ptczyx").strides,
           sizeof cells->halved_strides);
}

vxm_status vxm_pyramid_init(vxm_pyramid *pyramid, vxm_writer *writer, vxm_error *error)
{
    const vxm_levels *levels = pyramid->levels;
    pyramid->depth = levels->count;
    pyramid->cells = calloc((size_t)levels->count, sizeof *pyramid->cells);
    if (!pyramid->cells)
        return VXM_FAIL_MEMORY(error);
    /* A thread holds one cell at a time, and a downsampled one for each level that it is in. */
    int64_t largest_cell = 0;
    for (int l = 0; l < levels->count; l++) {
        level_cells *cells = &pyramid->cells[l];
        *cells = (level_cells){.pyramid = pyramid, .level = l};
        choose_cells(cells, &levels->each[l]);
        VXM_TRY(vxm_gatherer_init(&cells->gatherer, &cells->grid, pyramid->request, error));
        largest_cell = vxm_max(largest_cell, cells->grid.bytes);
        writer->codec_bytes += l + 1 < levels->count ? cells->halved_bytes : 0;
    }
    memcpy(writer->chunk, vxm_pyramid_cell(pyramid, 0), sizeof writer->chunk);
    if (levels->count > 1) {
        writer->codec_bytes += largest_cell;
        vxm_buffers_allow_waiting(pyramid->request->buffers);
    }
    return VXM_OK;
}

const int64_t *vxm_pyramid_cell(const vxm_pyramid *pyramid, int level)
{
    return pyramid->cells[level].grid.chunk;
}

static vxm_box box_in_level(const level_cells *cells, const vxm_chunk_part *part)
{
    vxm_box box = part->box;
    for (int a = 0; a < cells->grid.ndim; a++)
        box.start[a] += part->index[a] * cells->grid.chunk[a];
    return box;
}

/* A downsampled cell, or part of one. */
typedef struct halved_box {
    vxm_box box; /* in the next level */
    vxm_buffer buffer;
} halved_box;

/* Copies the voxels into `dense` a band of rows at a time, and downsamples each band from there
 * while it is in the core's cache. */
static void copy_and_halve(const level_cells *cells, const vxm_box *box, const char *data,
                           const int64_t *strides, char *dense, char *halved)
{
    const vxm_level *level = &cells->pyramid->levels->each[cells->level];
    const vxm_raw_layout *layout = &cells->grid.layout;
    /* A single row is cut along x instead. */
    const int y = vxm_axis_position(&level->info, strchr(level->info.axes, 'y') ? 'y' : 'x');
    const int64_t height = box->count[y],
                  row_bytes = vxm_product(box->count, layout->ndim) / height * layout->item,
                  rows = 2 * vxm_max(1, BAND_BYTES / 2 / row_bytes);
    vxm_box band = *box;
    for (int64_t top = 0; top < height; top += rows) {
        char *copy = dense + top * layout->strides[y];
        band.count[y] = vxm_min(rows, height - top);
        /* Without threads, it cannot fail. */
        (void)vxm_copy_strided(NULL, layout->ndim, band.count, (size_t)layout->item, copy,
                               layout->strides, data + top * strides[y], strides, NULL);
        vxm_downsample(&level->info, &level->next, band.count,
                       halved + top / 2 * cells->halved_strides[y], cells->halved_strides, copy,
                       layout->strides);
    }
}

/* Whether each frame of the box lies in one run, as a chunk's must. */
static bool has_dense_frames(const level_cells *cells, const vxm_box *box, const int64_t *strides)
{
    const char *axes = cells->pyramid->levels->each->info.axes;
    for (int a = 0; a < cells->grid.ndim; a++)
        if (strchr("yx", axes[a]) && box->count[a] > 1 &&
            strides[a] != cells->grid.layout.strides[a])
            return false;
    return true;
}

/* Unless the frames are dense, `dense` gets a copy of them in the layout of a cell. It may be NULL
 * if their rows are. The caller returns it and the buffer of `halved`, also after a failure. */
static vxm_status halve(const level_cells *cells, const vxm_box *box, const char *data,
                        const int64_t *strides, vxm_buffer *dense, halved_box *halved,
                        vxm_error *error)
{
    const vxm_level *level = &cells->pyramid->levels->each[cells->level];
    vxm_write_buffers *buffers = cells->pyramid->request->buffers;
    halved->box = *box;
    for (int a = 0; a < cells->grid.ndim; a++) {
        halved->box.start[a] /= 1 + level->next.along[a];
        halved->box.count[a] = vxm_ceil_div(box->count[a], 1 + level->next.along[a]);
    }
    VXM_TRY(vxm_buffers_take(buffers, VXM_WORKING, cells->halved_bytes, &halved->buffer, error));
    if (!dense || has_dense_frames(cells, box, strides)) {
        vxm_downsample(&level->info, &level->next, box->count, halved->buffer.data,
                       cells->halved_strides, data, strides);
        return VXM_OK;
    }
    VXM_TRY(vxm_buffers_take(buffers, VXM_WORKING, cells->grid.bytes, dense, error));
    copy_and_halve(cells, box, data, strides, dense->data, halved->buffer.data);
    return VXM_OK;
}

typedef struct vxm_due_cell {
    struct vxm_due_cell *next;
    level_cells *level;
    vxm_gathered cell;
} due_cell;

/* Releases the cell, also on failure. */
static vxm_status write_cell(level_cells *cells, vxm_gathered *cell, vxm_error *error)
{
    const vxm_pyramid *pyramid = cells->pyramid;
    const vxm_status status =
        pyramid->write(pyramid->user, cells->level, &cell->box, cell->data, cell->strides, error);
    vxm_gathered_release(&cells->gatherer, cell);
    return status;
}

/* Takes over a cell that has a waiting buffer, and so is no part of what this thread may hold. */
static bool leave_for_any_thread(level_cells *cells, const vxm_gathered *cell)
{
    vxm_pyramid *pyramid = cells->pyramid;
    due_cell *due = cell->buffer.data && cell->use == VXM_WAITING ? malloc(sizeof *due) : NULL;
    if (!due)
        return false;
    pthread_mutex_lock(&pyramid->cells->grid.lock);
    *due = (due_cell){pyramid->due, cells, *cell};
    pyramid->due = due;
    pthread_mutex_unlock(&pyramid->cells->grid.lock);
    return true;
}

/* The caller frees it. NULL if there is none. */
static due_cell *take_due_cell(vxm_pyramid *pyramid)
{
    pthread_mutex_lock(&pyramid->cells->grid.lock);
    due_cell *due = pyramid->due;
    pyramid->due = due ? due->next : NULL;
    pthread_mutex_unlock(&pyramid->cells->grid.lock);
    return due;
}

static vxm_chunk_part_fn take_lower_part;

/* Gives the next level its parts of a downsampled cell, if there is one. */
static vxm_status pass_down(level_cells *cells, const halved_box *halved, vxm_error *error)
{
    if (!halved->buffer.data)
        return VXM_OK;
    return vxm_each_chunk(&cells[1].grid, &halved->box, halved->buffer.data, cells->halved_strides,
                          NULL, take_lower_part, &cells[1], error);
}

static vxm_status take_lower_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    level_cells *cells = user;
    vxm_gathered cell;
    halved_box halved = {.buffer = {0}};
    vxm_status status = vxm_gather(&cells->gatherer, part, &cell, error);
    if (status == VXM_OK && cell.data && cells->level + 1 < cells->pyramid->depth)
        status = halve(cells, &cell.box, cell.data, cell.strides, NULL, &halved, error);
    if (status != VXM_OK || !cell.data)
        vxm_gathered_release(&cells->gatherer, &cell);
    else if (!leave_for_any_thread(cells, &cell))
        status = write_cell(cells, &cell, error);
    if (status == VXM_OK)
        status = pass_down(cells, &halved, error);
    vxm_buffers_return(cells->pyramid->request->buffers, VXM_WORKING, &halved.buffer);
    return status;
}

/* `dense` gets a copy of the part if one is made on the way. The caller returns it. */
static vxm_status feed_lower_levels(level_cells *cells, const vxm_chunk_part *part,
                                    vxm_buffer *dense, vxm_error *error)
{
    vxm_gathered cell;
    halved_box halved = {.buffer = {0}};
    vxm_status status = vxm_gather(&cells->gatherer, part, &cell, error);
    if (status == VXM_OK && cell.data)
        status = halve(cells, &cell.box, cell.data, cell.strides, dense, &halved, error);
    vxm_gathered_release(&cells->gatherer, &cell);
    if (status == VXM_OK)
        status = pass_down(cells, &halved, error);
    vxm_buffers_return(cells->pyramid->request->buffers, VXM_WORKING, &halved.buffer);
    return status;
}

/* The lower levels come first. Otherwise the thread with a box's last part would write a cell of
 * each of them while the others wait. */
static vxm_status take_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    level_cells *cells = user;
    vxm_pyramid *pyramid = cells->pyramid;
    vxm_buffer dense = {0};
    vxm_status status = pyramid->depth > 1 ? feed_lower_levels(cells, part, &dense, error) : VXM_OK;
    /* The full resolution does not wait for its cell, which a resumed job may never complete. */
    const vxm_box box = box_in_level(cells, part);
    if (status == VXM_OK)
        status = pyramid->write(pyramid->user, 0, &box, dense.data ? dense.data : part->data,
                                dense.data ? cells->grid.layout.strides : part->strides, error);
    vxm_buffers_return(pyramid->request->buffers, VXM_WORKING, &dense);
    for (due_cell *due; status == VXM_OK && (due = take_due_cell(pyramid)); free(due))
        status = write_cell(due->level, &due->cell, error);
    return status;
}

vxm_status vxm_pyramid_write(vxm_pyramid *pyramid, const vxm_box *box, const void *data,
                             const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    return vxm_each_chunk(&pyramid->cells->grid, box, (void *)data, strides, threads, take_part,
                          pyramid->cells, error);
}

typedef struct remake_job {
    const level_cells *source;
    vxm_level_read_fn *read;
    void *user;
} remake_job;

static vxm_status remake_part(void *user, const vxm_chunk_part *part, vxm_error *error)
{
    const remake_job *job = user;
    const level_cells *cells = job->source;
    const vxm_pyramid *pyramid = cells->pyramid;
    vxm_write_buffers *buffers = pyramid->request->buffers;
    const vxm_box box = box_in_level(cells, part);
    vxm_buffer voxels;
    halved_box halved = {.buffer = {0}};
    VXM_TRY(vxm_buffers_take(buffers, VXM_WORKING, cells->grid.bytes, &voxels, error));
    vxm_status status = job->read(job->user, &box, voxels.data, cells->grid.layout.strides, error);
    if (status == VXM_OK)
        status = halve(cells, &box, voxels.data, cells->grid.layout.strides, NULL, &halved, error);
    vxm_buffers_return(buffers, VXM_WORKING, &voxels);
    if (status == VXM_OK)
        status = pyramid->write(pyramid->user, cells->level + 1, &halved.box, halved.buffer.data,
                                cells->halved_strides, error);
    vxm_buffers_return(buffers, VXM_WORKING, &halved.buffer);
    return status;
}

vxm_status vxm_pyramid_remake(vxm_pyramid *pyramid, int level, const vxm_box *box,
                              vxm_level_read_fn *read, void *user, const vxm_threads *threads,
                              vxm_error *error)
{
    level_cells *cells = &pyramid->cells[level - 1];
    const vxm_level *before = &pyramid->levels->each[level - 1];
    vxm_box source = *box;
    for (int a = 0; a < before->info.ndim; a++) {
        const int step = 1 + before->next.along[a];
        source.start[a] *= step;
        source.count[a] = vxm_min(box->count[a] * step, before->info.shape[a] - source.start[a]);
    }
    /* The parts have no data of their own, so all strides are 0. */
    remake_job job = {cells, read, user};
    return vxm_each_chunk(&cells->grid, &source, &job, (const int64_t[VXM_MAX_AXES]){0}, threads,
                          remake_part, &job, error);
}

void vxm_pyramid_drop_pending(vxm_pyramid *pyramid)
{
    for (due_cell *due; pyramid->due && (due = take_due_cell(pyramid)); free(due))
        vxm_gathered_release(&due->level->gatherer, &due->cell);
    for (int l = 0; pyramid->cells && l < pyramid->levels->count; l++)
        vxm_gatherer_clear(&pyramid->cells[l].gatherer);
}

void vxm_pyramid_clear(vxm_pyramid *pyramid)
{
    vxm_pyramid_drop_pending(pyramid);
    for (int l = 0; pyramid->cells && l < pyramid->levels->count; l++)
        vxm_chunk_grid_rest(&pyramid->cells[l].grid);
    free(pyramid->cells);
}
