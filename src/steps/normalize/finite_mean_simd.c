/* A task takes a stretch of lines that lie side by side along x. */
#include "kernel/rows.h"
#include "steps/normalize/finite_mean.h"

/* Build only for: 64 bits. */

/* Finds the task's first line among those of `grid`, and returns how many it has. */
static int64_t locate(const vxm_view *grid, int axis, int64_t task, int64_t *index)
{
    int64_t tasks[VXM_AXES];
    memcpy(tasks, grid->count, sizeof tasks);
    tasks[axis] = 1;
    tasks[VXM_X] = vxm_ceil_div(tasks[VXM_X], STRETCH);
    vxm_unflatten(task, tasks, index);
    index[VXM_X] *= STRETCH;
    return vxm_min(STRETCH, grid->count[VXM_X] - index[VXM_X]);
}

static vxm_status sum_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const vxm_call *call = user;
    const vxm_view *in = &call->in;
    const int axis = call->node->reduction.axis;
    int64_t index[VXM_AXES];
    const int64_t count = locate(&call->state, axis, task, index);
    char *state = vxm_view_at(&call->state, index);
    double *restrict sums = (double *)state;
    double *restrict counts = (double *)(state + call->state.layout.stride[axis]);
    _Alignas(64) double values[STRETCH];
    const char *from = vxm_view_at(in, index);
    for (int64_t d = 0; d < in->count[axis]; d++, from += in->layout.stride[axis]) {
        load_reals(values, from, in->type, in->layout.stride[VXM_X], count);
        EACH(i, count) {
            sums[i] += is_finite(values[i]) ? values[i] : 0;
            counts[i] += is_finite(values[i]) ? 1 : 0;
        }
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_sum_finite)(const vxm_call *call, vxm_error *error)
{
    const int64_t *count = call->state.count;
    const int64_t rows = vxm_product(count, VXM_X) / count[call->node->reduction.axis];
    return vxm_parallel(&call->site.threads, rows * vxm_ceil_div(count[VXM_X], STRETCH), sum_task,
                        (void *)call, error);
}

vxm_status VXM_SIMD(vxm_divide_by_count)(const vxm_call *call, vxm_error *error)
{
    const vxm_finite_mean *mean = call->node->table;
    int64_t index[VXM_AXES] = {0};
    do {
        const char *both = vxm_view_at(&call->in, index);
        *(double *)vxm_view_at(&call->out[0], index) =
            scaled_mean(mean, *(const double *)both,
                        *(const double *)(both + call->in.layout.stride[mean->axis]));
    } while (vxm_next_index(VXM_AXES, call->out[0].count, index));
    return VXM_OK;
}
