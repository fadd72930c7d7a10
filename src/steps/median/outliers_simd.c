/* A task compares some rows of one frame. */
#include "graph/tally.h"
#include "kernel/rows.h"
#include "steps/median/outliers.h"

/* Build only for: 32 bits. */

enum { TASK_VOXELS = 1 << 16 };

typedef struct comparing {
    const vxm_call *call;
    vxm_view centres;
    int64_t tasks[VXM_AXES], task_rows;
} comparing;

static uint32_t compare_stretch(const char *restrict from, char *restrict to, int type,
                                int64_t count, vxm_comparison comparison)
{
    uint32_t replaced = 0;
    WITH_ANY_TYPE(type, {
        const voxel *centres = (const voxel *)from;
        voxel *results = (voxel *)to;
        if (comparison.is_relative) {
            EACH(i, count) {
                const voxel centre = centres[i];
                const voxel middle = results[i];
                const bool is_outlier =
                    vxm_is_relative_outlier((double)centre, (double)middle, &comparison);
                results[i] = is_outlier ? middle : centre;
                replaced += is_outlier;
            }
        } else {
            EACH(i, count)
                replaced += (centres[i] < results[i]) | (centres[i] > results[i]);
        }
    })
    return replaced;
}

static vxm_status compare_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    const comparing *job = user;
    const vxm_view *out = &job->call->out[0];
    const vxm_comparison *comparison = &((const vxm_outliers *)job->call->node->table)->comparison;
    int64_t index[VXM_AXES], sum = vxm_comparison_phase(job->call);
    vxm_unflatten(task, job->tasks, index);
    for (int a = 0; a < VXM_Y; a++)
        sum += index[a];
    const int64_t first = index[VXM_Y] * job->task_rows,
                  end = vxm_min(first + job->task_rows, out->count[VXM_Y]);
    uint64_t replaced = 0, compared = 0;
    for (index[VXM_Y] = first + vxm_first_compared_row((uint32_t)sum, comparison->period);
         index[VXM_Y] < end; index[VXM_Y] += comparison->period) {
        for (index[VXM_X] = 0; index[VXM_X] < out->count[VXM_X]; index[VXM_X] += STRETCH)
            replaced += compare_stretch(
                vxm_view_at(&job->centres, index), vxm_view_at(out, index), out->type,
                vxm_min(STRETCH, out->count[VXM_X] - index[VXM_X]), *comparison);
        compared += (uint64_t)out->count[VXM_X];
    }
    vxm_tally_add(job->call->node, VXM_REPLACED, replaced);
    vxm_tally_add(job->call->node, VXM_COMPARED, compared);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_compare_outliers)(const vxm_call *call, vxm_error *error)
{
    const int64_t *count = call->out[0].count;
    const int64_t period = ((const vxm_outliers *)call->node->table)->comparison.period;
    comparing job = {call, vxm_window_centres(call),
                     .task_rows = period * vxm_ceil_div(TASK_VOXELS, count[VXM_X])};
    memcpy(job.tasks, count, sizeof job.tasks);
    job.tasks[VXM_Y] = vxm_ceil_div(count[VXM_Y], job.task_rows);
    job.tasks[VXM_X] = 1;
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), compare_rows, &job,
                        error);
}
