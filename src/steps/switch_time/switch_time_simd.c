#include "kernel/rows.h"
#include "steps/switch_time/switch_time.h"

/* Build only for: 64 bits. */

enum { PIXELS = 512 };

/* A task is a stretch of a row of pixels. Rows run along y if the series run along x. */
typedef struct switch_job {
    const vxm_call *call;
    int row_axis;
    int64_t tasks[VXM_AXES];
} switch_job;

static int64_t locate(const switch_job *job, int64_t task, int64_t *index)
{
    vxm_unflatten(task, job->tasks, index);
    index[job->row_axis] *= PIXELS;
    return vxm_min(PIXELS, job->call->out[0].count[job->row_axis] - index[job->row_axis]);
}

static vxm_status scan_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const switch_job *job = user;
    const vxm_switching *switching = job->call->node->table;
    const vxm_view *in = &job->call->in, *out = &job->call->out[0];
    int64_t index[VXM_AXES];
    const int64_t count = locate(job, task, index), width = switching->width;
    const int64_t step = in->layout.stride[job->row_axis],
                  frame = in->layout.stride[switching->axis];
    const char *from = vxm_view_at(in, index);
    _Alignas(64) double values[3][PIXELS], difference[PIXELS] = {0}, highest[PIXELS],
                                           lowest[PIXELS], rise[PIXELS], fall[PIXELS];
    EACH(k, width) {
        EACH(v, 2)
            load_reals(values[v], from + (k + v * width) * frame, in->type, step, count);
        EACH(i, count)
            difference[i] += values[1][i] - values[0][i];
    }
    EACH(i, PIXELS) {
        highest[i] = lowest[i] = difference[i];
        rise[i] = fall[i] = (double)width;
    }
    for (int64_t k = width + 1; k <= switching->length - width; k++, from += frame) {
        const double time = (double)k;
        EACH(v, 3)
            load_reals(values[v], from + v * width * frame, in->type, step, count);
        for (int64_t at = 0; at < count * step && step <= 8; at += 64)
            prefetch((uintptr_t)from + (uintptr_t)((2 * width + 2) * frame + at));
        EACH(i, count) {
            const double now = slide(difference[i], values[0][i], values[1][i], values[2][i]);
            const double high = highest[i], low = lowest[i], rose = rise[i], fell = fall[i];
            difference[i] = now;
            rise[i] = now > high ? time : rose;
            fall[i] = now < low ? time : fell;
            highest[i] = now > high ? now : high;
            lowest[i] = now < low ? now : low;
        }
    }
    char *to = vxm_view_at(out, index);
    from = vxm_view_at(in, index);
    EACH(i, count) {
        extremes found = {highest[i], lowest[i], rise[i], fall[i]};
        if (is_finite(difference[i]))
            mend_absorbed(&found, switching, from + i * step, frame, in->type);
        EACH(f, out->count[switching->axis])
            *(double *)(to + i * out->layout.stride[job->row_axis] +
                        f * out->layout.stride[switching->axis]) =
                figure_of((int)(job->call->first[switching->axis] + f), difference[i], &found);
    }
    return VXM_OK;
}

static vxm_status pick_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const switch_job *job = user;
    const vxm_call *call = job->call;
    const vxm_switching *switching = call->node->table;
    int64_t index[VXM_AXES];
    const int64_t count = locate(job, task, index);
    double sides[2] = {0, 0};
    for (int s = 0; s < call->node->operand_count; s++)
        sides[s] = *(const double *)vxm_view_at(&call->operand[s], index);
    for (const vxm_view *out = call->out; out < call->out + call->node->result_count; out++) {
        const char *from = vxm_view_at(&call->in, index);
        char *to = vxm_view_at(out, index);
        WITH_VOXEL_TYPE(out->type,
                        EACH(i, count) * (voxel *)(to + i * out->layout.stride[job->row_axis]) =
                            (voxel)pick_result(switching,
                                               from + i * call->in.layout.stride[job->row_axis],
                                               call->in.layout.stride[switching->axis], sides,
                                               out->type == VXM_INT32))
    }
    return VXM_OK;
}

static vxm_status run(const vxm_call *call, vxm_task_fn task, vxm_error *error)
{
    const int axis = ((const vxm_switching *)call->node->table)->axis;
    switch_job job = {.call = call, .row_axis = axis == VXM_X ? VXM_Y : VXM_X};
    memcpy(job.tasks, call->out[0].count, sizeof job.tasks);
    job.tasks[axis] = 1;
    job.tasks[job.row_axis] = vxm_ceil_div(job.tasks[job.row_axis], PIXELS);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), task, &job, error);
}

vxm_status VXM_SIMD(vxm_switch_scan)(const vxm_call *call, vxm_error *error)
{
    return run(call, scan_task, error);
}

vxm_status VXM_SIMD(vxm_switch_pick)(const vxm_call *call, vxm_error *error)
{
    return run(call, pick_task, error);
}
