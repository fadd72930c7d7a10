/* The strided copy of base/image.h. */
#include <stdlib.h>
#include <string.h>

#include "base/image.h"
#include "base/interleave.h"

/* Small, so that all threads end together: a staging block waits for the slowest. */
#define TASK_BYTES (64 * VXM_KIB)
enum { SQUARE_SIDE = 64 };

typedef struct copy_axis {
    int64_t count, to_stride, from_stride;
} copy_axis;

typedef struct copy_job {
    copy_axis axes[VXM_MAX_AXES]; /* fastest first */
    int ndim;
    int64_t item, total;
    int64_t fronts, tasks_a_front;
    char *to;
    const char *from;
    void *(*copy)(void *, const void *, size_t);
    vxm_interleaving interleaving; /* if it has channels, `axes` leave theirs out */
} copy_job;

/* A size known at compile time turns each memcpy into one move. */
static inline void copy_items(char *to, const char *from, const copy_axis *axis, int64_t count,
                              size_t item)
{
    const int64_t to_stride = axis->to_stride, from_stride = axis->from_stride;
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, item);
}

static void copy_row(const copy_job *job, char *to, const char *from, int64_t count)
{
    const copy_axis *axis = &job->axes[0];
    const int64_t item = job->item;
    const vxm_interleaving *how = &job->interleaving;
    if (how->channels && count >= VXM_INTERLEAVED_RUN)
        vxm_interleave_row(how, to, from, count);
    else if (how->channels)
        for (int64_t c = 0; c < how->channels; c++)
            copy_items(to + c * (how->to_planes ? how->plane_stride : item),
                       from + c * (how->to_planes ? item : how->plane_stride), axis, count,
                       (size_t)item);
    else if (axis->to_stride == item && axis->from_stride == item)
        job->copy(to, from, (size_t)(count * item));
    else if (item == 1)
        copy_items(to, from, axis, count, 1);
    else if (item == 2)
        copy_items(to, from, axis, count, 2);
    else if (item == 4)
        copy_items(to, from, axis, count, 4);
    else
        copy_items(to, from, axis, count, (size_t)item);
}

static vxm_status copy_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const copy_job *job = user;
    /* Threads work far apart, since at one new huge page each would wait for it to be cleared. */
    task = task % job->fronts * job->tasks_a_front + task / job->fronts;
    const int64_t share = TASK_BYTES / job->item, end = vxm_min(job->total, (task + 1) * share);
    for (int64_t at = task * share; at < end;) {
        int64_t to = 0, from = 0, rest = at;
        for (int a = 0; a < job->ndim; a++) {
            const int64_t index = rest % job->axes[a].count;
            rest /= job->axes[a].count;
            to += index * job->axes[a].to_stride;
            from += index * job->axes[a].from_stride;
        }
        const int64_t count = vxm_min(end - at, job->axes[0].count - at % job->axes[0].count);
        copy_row(job, job->to + to, job->from + from, count);
        at += count;
    }
    return VXM_OK;
}

/* Copies up to SQUARE_SIDE items along each of the first two axes. The source's rows are first put
 * side by side, since rows that lie a power of two apart would push each other out of the cache. */
static inline void transpose_square(const copy_axis *axes, char *to, const char *from, int64_t rows,
                                    int64_t columns, size_t item)
{
    _Alignas(64) char square[SQUARE_SIDE * SQUARE_SIDE * 8];
    const int64_t row_stride = axes[0].from_stride, column_stride = axes[1].to_stride;
    for (int64_t row = 0; row < rows; row++)
        memcpy(square + (size_t)row * SQUARE_SIDE * item, from + row * row_stride,
               (size_t)columns * item);
    for (int64_t column = 0; column < columns; column++, to += column_stride)
#pragma GCC unroll 8
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + (size_t)row * item, square + (size_t)(row * SQUARE_SIDE + column) * item,
                   item);
}

/* A task is a band of squares along the destination's rows. */
static vxm_status transpose_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const copy_job *job = user;
    const copy_axis *axes = job->axes;
    const int64_t bands = vxm_ceil_div(axes[1].count, SQUARE_SIDE),
                  first = task % bands * SQUARE_SIDE;
    char *to = job->to + first * axes[1].to_stride;
    const char *from = job->from + first * job->item;
    task /= bands;
    for (int a = 2; a < job->ndim; task /= axes[a++].count) {
        to += task % axes[a].count * axes[a].to_stride;
        from += task % axes[a].count * axes[a].from_stride;
    }
    const int64_t columns = vxm_min(SQUARE_SIDE, axes[1].count - first);
    for (int64_t done = 0; done < axes[0].count; done += SQUARE_SIDE) {
        const int64_t rows = vxm_min(SQUARE_SIDE, axes[0].count - done);
        char *corner = to + done * job->item;
        const char *source = from + done * axes[0].from_stride;
        if (job->item == 1)
            transpose_square(axes, corner, source, rows, columns, 1);
        else if (job->item == 2)
            transpose_square(axes, corner, source, rows, columns, 2);
        else if (job->item == 4)
            transpose_square(axes, corner, source, rows, columns, 4);
        else
            transpose_square(axes, corner, source, rows, columns, 8);
    }
    return VXM_OK;
}

/* Whether the source's rows run along another axis than the destination's. If so, that becomes the
 * second. */
static bool find_transposition(copy_job *job)
{
    copy_axis *axes = job->axes;
    const bool suits = job->item <= 8 && !(job->item & (job->item - 1)) &&
                       axes[0].to_stride == job->item &&
                       llabs(axes[0].from_stride) >= SQUARE_SIDE && axes[0].count >= 8;
    for (int a = 1; a < job->ndim && suits; a++) {
        const copy_axis found = axes[a];
        if (found.from_stride == job->item && found.count >= 8) {
            axes[a] = axes[1];
            axes[1] = found;
            return true;
        }
    }
    return false;
}

/* Orders the axes as the destination lies in memory, and merges those that continue each other. */
static void simplify(copy_job *job)
{
    copy_axis *axes = job->axes;
    for (int a = 1; a < job->ndim; a++) {
        for (int b = a; b > 0 && llabs(axes[b].to_stride) < llabs(axes[b - 1].to_stride); b--) {
            const copy_axis swapped = axes[b];
            axes[b] = axes[b - 1];
            axes[b - 1] = swapped;
        }
    }
    int last = 0;
    for (int a = 1; a < job->ndim; a++) {
        if (axes[a].to_stride == axes[last].to_stride * axes[last].count &&
            axes[a].from_stride == axes[last].from_stride * axes[last].count)
            axes[last].count *= axes[a].count;
        else
            axes[++last] = axes[a];
    }
    job->ndim = last + 1;
    /* Interleaved channels would make rows of three items. */
    if (job->ndim > 1 && axes[0].count < 8 && axes[1].count > axes[0].count) {
        const copy_axis swapped = axes[0];
        axes[0] = axes[1];
        axes[1] = swapped;
    }
}

/* Takes the channels out of the axes if they are interleaved on one side and planes on the other.
 */
static void find_interleaving(copy_job *job)
{
    const copy_axis *row = &job->axes[0];
    const int64_t item = job->item;
    const bool to_planes = row->to_stride == item;
    if (row->count < VXM_INTERLEAVED_RUN || !(item == 1 || item == 2 || item == 4) ||
        !(to_planes || row->from_stride == item))
        return;
    for (int a = 1; a < job->ndim; a++) {
        const copy_axis axis = job->axes[a];
        if (axis.count > 4 || (to_planes ? axis.from_stride : axis.to_stride) != item ||
            (to_planes ? row->from_stride : row->to_stride) != axis.count * item)
            continue;
        job->interleaving = (vxm_interleaving){
            item, axis.count, to_planes ? axis.to_stride : axis.from_stride, to_planes};
        job->total /= axis.count;
        memmove(job->axes + a, job->axes + a + 1, (size_t)(--job->ndim - a) * sizeof axis);
        return;
    }
}

vxm_status vxm_copy_strided(const vxm_threads *threads, int ndim, const int64_t *count, size_t item,
                            void *to, const int64_t *to_strides, const void *from,
                            const int64_t *from_strides, vxm_error *error)
{
    copy_job job = {.axes = {{.count = 1}},
                    .item = (int64_t)item,
                    .total = vxm_product(count, ndim),
                    .to = to,
                    .from = from,
                    .copy = threads && threads->copy ? threads->copy : memcpy};
    for (int a = ndim - 1; a >= 0; a--)
        if (count[a] > 1)
            job.axes[job.ndim++] = (copy_axis){count[a], to_strides[a], from_strides[a]};
    simplify(&job);
    if (find_transposition(&job))
        return vxm_parallel(threads,
                            job.total / job.axes[0].count / job.axes[1].count *
                                vxm_ceil_div(job.axes[1].count, SQUARE_SIDE),
                            transpose_task, &job, error);
    find_interleaving(&job);
    const int64_t tasks = vxm_ceil_div(job.total, TASK_BYTES / job.item);
    job.fronts = vxm_max(1, vxm_min(tasks, threads ? threads->count : 1));
    job.tasks_a_front = vxm_ceil_div(tasks, job.fronts);
    return vxm_parallel(threads, job.fronts * job.tasks_a_front, copy_task, &job, error);
}

void vxm_unravel(int64_t flat, int ndim, const int64_t *count, int64_t *index)
{
    for (int a = ndim - 1; a >= 0; flat /= count[a--])
        index[a] = flat % count[a];
}

vxm_box vxm_whole_box(const vxm_image_info *info)
{
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    memcpy(box.count, info->shape, sizeof box.count);
    return box;
}

vxm_box vxm_box_of_block(const vxm_block_walk *blocks, int64_t item, int64_t *strides)
{
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    memcpy(box.start, blocks->first, sizeof box.start);
    memcpy(box.count, blocks->count, sizeof box.count);
    vxm_dense_strides(blocks->ndim, box.count, item, strides);
    return box;
}
