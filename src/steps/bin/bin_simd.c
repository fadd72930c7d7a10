#include "kernel/rows.h"
#include "steps/bin/bin.h"

/* Build only for: 64 bits. */

typedef struct bin_job {
    const vxm_call *call;
    int64_t tasks[VXM_AXES];
    int64_t stretch; /* outputs whose inputs make one stretch, or 1 */
} bin_job;

static void sum_columns(const vxm_call *call, const char *top, int64_t count, real *restrict sums)
{
    _Alignas(64) real row[STRETCH];
    const int64_t *stride = call->in.layout.stride;
    EACH(i, count)
        sums[i] = 0;
    for (int64_t z = 0; z < call->node->footprint[VXM_Z].width; z++) {
        for (int64_t y = 0; y < call->node->footprint[VXM_Y].width; y++) {
            load_reals(row, top + z * stride[VXM_Z] + y * stride[VXM_Y], call->in.type,
                       stride[VXM_X], count);
            EACH(i, count)
                sums[i] += row[i];
        }
    }
}

INLINE void add_across(real *restrict sums, const real *restrict columns, int64_t count,
                       int64_t factor)
{
    for (int64_t k = 0; k < factor; k++)
        EACH(i, count)
            sums[i] += columns[i * factor + k];
}

static vxm_status bin_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const bin_job *job = user;
    const vxm_call *call = job->call;
    const int64_t factor = call->node->footprint[VXM_X].width;
    const real divisor = *(const double *)call->node->table;
    _Alignas(64) real columns[STRETCH], sums[STRETCH];
    int64_t index[VXM_AXES];
    vxm_unflatten(task, job->tasks, index);
    index[VXM_X] *= job->stretch;
    const int64_t count = vxm_min(job->stretch, call->out[0].count[VXM_X] - index[VXM_X]);
    char *to = vxm_view_at(&call->out[0], index);
    for (int a = VXM_Z; a < VXM_AXES; a++)
        index[a] *= call->node->footprint[a].width;
    EACH(i, count)
        sums[i] = 0;
    /* Only a factor above STRETCH, and so a single output, takes several rounds. */
    for (int64_t done = 0; done < factor; done += STRETCH, index[VXM_X] += STRETCH) {
        const int64_t part = vxm_min(STRETCH, factor - done);
        sum_columns(call, vxm_view_at(&call->in, index), count * part, columns);
        if (part == 2)
            add_across(sums, columns, count, 2);
        else
            add_across(sums, columns, count, part);
    }
    EACH(i, count)
        sums[i] = settle_nan(sums[i] / divisor);
    store_reals(to, call->out[0].type, sums, count);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_bin)(const vxm_call *call, vxm_error *error)
{
    bin_job job = {.call = call,
                   .stretch = vxm_max(1, STRETCH / call->node->footprint[VXM_X].width)};
    memcpy(job.tasks, call->out[0].count, sizeof job.tasks);
    job.tasks[VXM_X] = vxm_ceil_div(job.tasks[VXM_X], job.stretch);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), bin_task, &job,
                        error);
}
