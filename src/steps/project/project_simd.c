/* A task takes a stretch of outputs, and walks their lines side by side. */
#include "kernel/rows.h"
#include "steps/project/project.h"

enum { MAX_MEDIANS = VXM_MEDIAN_ROW_BYTES / sizeof(key) };

typedef struct project_job project_job;
typedef void stretch_fn(const project_job *job, const int64_t *index, int64_t count, int thread);

struct project_job {
    const vxm_call *call;
    vxm_projection projection;
    stretch_fn *work;
    const vxm_view *grid;
    int row_axis;
    int64_t stretch, tasks[VXM_AXES];
    int64_t depth, along, across; /* of the input: its lines, and the strides along and across */
};

static void take_extremum(const project_job *job, const int64_t *index, int64_t count, int thread)
{
    const vxm_call *call = job->call;
    const int op = job->projection.op;
    const char *from = vxm_view_at(&call->in, index);
    key *restrict best = (key *)vxm_view_at(&call->state, index);
    _Alignas(64) key keys[STRETCH];
    for (int64_t d = 0; d < job->depth; d++) {
        load_keys(keys, from + d * job->along, call->in.type, job->across, count, flip_of(op),
                  zero_of(op));
        if (op == VXM_ARGMAX) {
            key *restrict winner = best + call->state_pitch / (int64_t)sizeof(key);
            const key position = (key)(call->first[job->projection.axis] + d);
            EACH(i, count)
                winner[i] = keys[i] > best[i] ? position : winner[i];
        }
        EACH(i, count)
            best[i] = keys[i] > best[i] ? keys[i] : best[i];
    }
}

static void take_sums(const project_job *job, const int64_t *index, int64_t count, int thread)
{
    const vxm_call *call = job->call;
    const char *from = vxm_view_at(&call->in, index);
    real *state = (real *)vxm_view_at(&call->state, index);
    const int64_t pitch = call->state_pitch / (int64_t)sizeof(real);
    _Alignas(64) real values[STRETCH];
    for (int64_t d = 0; d < job->depth; d++) {
        load_reals(values, from + d * job->along, call->in.type, job->across, count);
        if (job->projection.op != VXM_STD) {
            EACH(i, count)
                state[i] += values[i];
            continue;
        }
        if (call->first[job->projection.axis] + d == 0)
            memcpy(state, values, (size_t)count * sizeof(real));
        EACH(i, count)
            values[i] -= state[i];
        EACH(i, count)
            state[pitch + i] += values[i];
        EACH(i, count)
            state[2 * pitch + i] += values[i] * values[i];
    }
}

static void store_results(const project_job *job, const int64_t *index, int64_t count,
                          const double *results)
{
    const vxm_view *out = &job->call->out[0];
    char *to = vxm_view_at(out, index);
    const int64_t step = out->layout.stride[job->row_axis];
    WITH_VOXEL_TYPE(out->type, EACH(i, count) * (voxel *)(to + i * step) =
                                   (voxel)(isnan(results[i]) ? quiet_nan() : results[i]))
}

/* Finds the lower middle keys a bit at a time. Counting is far quicker in vectors than sorting. */
INLINE void find_medians(const key *restrict keys, int64_t depth, int64_t count, int type,
                         double *results)
{
    key lower[MAX_MEDIANS] = {0}, highest[MAX_MEDIANS] = {0}, not_above[MAX_MEDIANS] = {0};
    key above[MAX_MEDIANS];
    for (key bit = KEY_SIGN >> (VXM_BITS - vxm_min(8 * size_of_type(type), VXM_BITS)); bit;
         bit >>= 1) {
        key below[MAX_MEDIANS] = {0};
        for (int64_t d = 0; d < depth; d++)
            EACH(i, count)
                below[i] += keys[d * count + i] < (lower[i] | bit);
        EACH(i, count)
            lower[i] |= below[i] <= (key)(depth - 1) / 2 ? bit : 0;
    }
    EACH(i, count)
        above[i] = KEY_NAN;
    for (int64_t d = 0; d < depth; d++) {
        for (int64_t i = 0; i < count; i++) {
            const key one = keys[d * count + i], higher = one > lower[i] ? one : KEY_NAN;
            not_above[i] += one <= lower[i];
            above[i] = higher < above[i] ? higher : above[i];
            highest[i] = one > highest[i] ? one : highest[i];
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const key upper = not_above[i] > (key)depth / 2 ? lower[i] : above[i];
        results[i] = median_of_keys(lower[i], upper, highest[i], type);
    }
}

static void take_medians(const project_job *job, const int64_t *index, int64_t count, int thread)
{
    const vxm_call *call = job->call;
    const char *from = vxm_view_at(&call->in, index);
    key *keys = (key *)call->scratch + thread * job->depth * job->stretch;
    double results[MAX_MEDIANS];
    for (int64_t d = 0; d < job->depth; d++)
        load_keys(keys + d * count, from + d * job->along, call->in.type, job->across, count, 0,
                  zero_of(VXM_MEDIAN));
    /* A constant count keeps the counters in registers. */
    if (count == MAX_MEDIANS)
        find_medians(keys, job->depth, MAX_MEDIANS, call->in.type, results);
    else
        find_medians(keys, job->depth, count, call->in.type, results);
    store_results(job, index, count, results);
}

static void finish_stretch(const project_job *job, const int64_t *index, int64_t count, int thread)
{
    const vxm_call *call = job->call;
    const char *state = vxm_view_at(&call->state, index);
    double results[STRETCH];
    for (int64_t i = 0; i < count; i++)
        results[i] = result_of_state(&job->projection, call->node->in.type,
                                     state + i * (int64_t)sizeof(key), call->state_pitch);
    store_results(job, index, count, results);
}

static vxm_status project_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const project_job *job = user;
    int64_t index[VXM_AXES];
    vxm_unflatten(task, job->tasks, index);
    index[job->row_axis] *= job->stretch;
    job->work(job, index,
              vxm_min(job->stretch, job->grid->count[job->row_axis] - index[job->row_axis]),
              thread);
    return VXM_OK;
}

static vxm_status run_stretches(const vxm_call *call, stretch_fn *work, int64_t stretch,
                                vxm_error *error)
{
    const vxm_projection *projection = call->node->table;
    project_job job = {.call = call,
                       .projection = *projection,
                       .work = work,
                       .grid = call->node->reduction.planes ? &call->state : &call->out[0],
                       .row_axis = vxm_project_row_axis(projection),
                       .depth = call->in.count[projection->axis],
                       .along = call->in.layout.stride[projection->axis]};
    job.across = call->in.layout.stride[job.row_axis];
    job.stretch = vxm_min(stretch, job.grid->count[job.row_axis]);
    memcpy(job.tasks, job.grid->count, sizeof job.tasks);
    job.tasks[job.row_axis] = vxm_ceil_div(job.tasks[job.row_axis], job.stretch);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), project_task, &job,
                        error);
}

vxm_status VXM_SIMD(vxm_project_take)(const vxm_call *call, vxm_error *error)
{
    const vxm_projection *projection = call->node->table;
    const int op = projection->op;
    if (op == VXM_MEDIAN)
        return run_stretches(call, take_medians, vxm_median_columns(projection->length, VXM_BITS),
                             error);
    /* Along x, each line of a stretch holds a cache line of its own. */
    const int64_t stretch = projection->axis == VXM_X ? 8 : STRETCH;
    return run_stretches(call, vxm_projection_sums(op) ? take_sums : take_extremum, stretch, error);
}

vxm_status VXM_SIMD(vxm_project_finish)(const vxm_call *call, vxm_error *error)
{
    return run_stretches(call, finish_stretch, STRETCH, error);
}
