/* A task takes a few rows of a few frames, so that a flat and a dark that those share are read, and
 * divided, once. */
#include <string.h>

#include "kernel/rows.h"
#include "steps/flatfield/flatfield.h"

enum { TASK_FRAMES = 8, TASK_ROWS = 16 };

typedef struct field_job {
    emitter output;
    const vxm_call *call;
    const vxm_view *views[2];
    int64_t tasks[VXM_AXES];
    atomic_uint_fast64_t dim;
    bool counting, streams;
} field_job;

static void load_field(double *restrict values, const field_job *job, int field,
                       const int64_t *index, int64_t count)
{
    const vxm_view *view = job->views[field];
    if (view) {
        const char *from = vxm_view_at(view, index);
        WITH_ANY_TYPE(view->type, EACH(i, count) values[i] = (double)((const voxel *)from)[i])
    } else {
        EACH(i, count)
            values[i] = ((const vxm_flatfield *)job->call->node->table)->number[field];
    }
}

/* Spoils `spare`. */
static void load_flat(double *restrict flats, double *restrict spare, const field_job *job,
                      const int64_t *index, int64_t count)
{
    const vxm_flatfield *fields = job->call->node->table;
    if (!fields->series || job->counting) {
        load_field(flats, job, VXM_FLAT, index, count);
        return;
    }
    const vxm_blend blend =
        ((const vxm_blend *)(fields + 1))[job->call->first[VXM_Z] + index[VXM_Z]];
    int64_t at[VXM_AXES];
    memcpy(at, index, sizeof at);
    at[VXM_Z] = blend.before;
    load_field(flats, job, VXM_FLAT, at, count);
    if (blend.beyond == 0)
        return;
    at[VXM_Z]++;
    load_field(spare, job, VXM_FLAT, at, count);
    EACH(i, count)
        flats[i] = vxm_blended(flats[i], spare[i], blend.beyond);
}

static bool differs_along_z(const vxm_view *view)
{
    return view && view->layout.stride[VXM_Z];
}

/* In one loop, so that arithmetic and memory overlap. */
static void correct_plainly(real *restrict to, const char *restrict from, int type,
                            const double *restrict darks, const double *restrict gains,
                            int64_t count)
{
    WITH_VOXEL_TYPE(type, EACH(i, count) to[i] = settle_nan((real)corrected(
                              (double)((const voxel *)from)[i], darks[i], gains[i])))
}

/* The same, past the caches. Streamed in between, the results do not hold up later stores. */
static void correct_streaming(real *restrict to, const char *restrict from, int type,
                              const double *restrict darks, const double *restrict gains,
                              int64_t count)
{
    enum { GROUP = 4 * LANES };
    const int64_t item = size_of_type(type);
    int64_t at = vxm_min(count, (int64_t)(-(uintptr_t)to % CACHE_LINE / sizeof(real)));
    correct_plainly(to, from, type, darks, gains, at);
    WITH_VOXEL_TYPE(
        type, for (; at + GROUP <= count; at += GROUP) {
            _Alignas(64) real group[GROUP];
            EACH(i, GROUP)
                group[i] = settle_nan((real)corrected((double)((const voxel *)from)[at + i],
                                                      darks[at + i], gains[at + i]));
            stream_lines((char *)(to + at), (const char *)group, sizeof group);
        })
    correct_plainly(to + at, from + at * item, type, darks + at, gains + at, count - at);
}

/* The hardware loses track of so many frames in turn. */
INLINE void prefetch_next_stretch(const vxm_view *view, const int64_t *index, int64_t count)
{
    const int64_t bytes = count * view->layout.stride[VXM_X];
    const uintptr_t next =
        (uintptr_t)view->memory + (uintptr_t)(vxm_view_offset(view, index) + bytes);
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const void *)(next + (uintptr_t)at), 0, 2);
}

static void take_stretch(field_job *job, int64_t *index, int64_t frames, int64_t count)
{
    const vxm_view *in = &job->call->in;
    _Alignas(64) double gains[STRETCH], darks[STRETCH];
    _Alignas(64) real values[STRETCH];
    for (int64_t z = 0; z < frames; z++, index[VXM_Z]++) {
        if (!z || job->counting || differs_along_z(job->views[0]) ||
            differs_along_z(job->views[1])) {
            load_flat(gains, darks, job, index, count);
            load_field(darks, job, VXM_DARK_FIELD, index, count);
            uint64_t dim = 0;
            EACH(i, count)
                dim += gains[i] <= darks[i];
            if (dim)
                atomic_fetch_add(&job->dim, dim);
            if (job->counting)
                continue;
            EACH(i, count)
                gains[i] = gain_of(gains[i], darks[i]);
        }
        const char *from = vxm_view_at(in, index);
        char *to = vxm_view_at(&job->call->out[0], index);
        const vxm_epilogue *epilogue = &job->output.epilogue;
        prefetch_next_stretch(in, index, count);
        if (z < 2 && job->views[z])
            prefetch_next_stretch(job->views[z], index, count);
        if (!epilogue->op_count && !epilogue->extremum && epilogue->type == REAL_TYPE) {
            (job->streams ? correct_streaming : correct_plainly)((real *)to, from, in->type, darks,
                                                                 gains, count);
            continue;
        }
        WITH_VOXEL_TYPE(in->type, EACH(i, count) values[i] = (real)corrected(
                                      (double)((const voxel *)from)[i], darks[i], gains[i]))
        emit_row(&job->output, to, index[VXM_Y], values, count);
    }
    index[VXM_Z] -= frames;
}

static vxm_status field_task(void *user, int64_t task, int thread, vxm_error *error)
{
    field_job *job = user;
    const int64_t *count = job->call->in.count;
    int64_t index[VXM_AXES];
    vxm_unflatten(task, job->tasks, index);
    index[VXM_Z] *= TASK_FRAMES;
    index[VXM_Y] *= TASK_ROWS;
    for (const int64_t end = vxm_min(index[VXM_Y] + TASK_ROWS, count[VXM_Y]); index[VXM_Y] < end;
         index[VXM_Y]++)
        for (index[VXM_X] = 0; index[VXM_X] < count[VXM_X]; index[VXM_X] += STRETCH)
            take_stretch(job, index, vxm_min(TASK_FRAMES, count[VXM_Z] - index[VXM_Z]),
                         vxm_min(STRETCH, count[VXM_X] - index[VXM_X]));
    end_streaming();
    return VXM_OK;
}

static vxm_status run(const vxm_call *call, bool counting, vxm_error *error)
{
    const int64_t *count = call->in.count;
    field_job job = {.output = {.epilogue = call->epilogue, .program = call->node->program},
                     .call = call,
                     .views = {vxm_field_view(call, VXM_FLAT, counting),
                               vxm_field_view(call, VXM_DARK_FIELD, counting)},
                     .tasks = {count[0], count[1], count[2],
                               vxm_ceil_div(count[VXM_Z], TASK_FRAMES),
                               vxm_ceil_div(count[VXM_Y], TASK_ROWS), 1},
                     .counting = counting,
                     .streams = CAN_STREAM && vxm_view_voxels(&call->in) * (int64_t)sizeof(real) >=
                                                  BYTES_BEYOND_CACHE};
    VXM_TRY(vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), field_task, &job,
                         error));
    if (counting)
        *(uint64_t *)vxm_view_at(&call->state, NULL) += job.dim;
    else if (job.dim)
        __atomic_store_n(&((vxm_flatfield *)call->node->table)->flag, 1, __ATOMIC_RELAXED);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_flatfield_correct)(const vxm_call *call, vxm_error *error)
{
    return run(call, false, error);
}

vxm_status VXM_SIMD(vxm_flatfield_count_dim)(const vxm_call *call, vxm_error *error)
{
    return run(call, true, error);
}
