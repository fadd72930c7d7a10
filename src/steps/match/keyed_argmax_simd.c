/* A task takes a stretch of a row of pixels, or one pixel if its scores lie side by side. */
#include "kernel/rows.h"
#include "steps/match/match.h"

/* Build only for: 64 bits. */

typedef struct argmax_job {
    const vxm_call *call;
    vxm_argmax_arguments a;
    int64_t tasks[VXM_AXES];
    bool finishes;
} argmax_job;

static void take_row(const argmax_job *job, const int64_t *index, int64_t count,
                     double *restrict held, double *restrict places)
{
    const vxm_argmax_arguments *a = &job->a;
    const vxm_view *map = &job->call->operand[1];
    const char *from = vxm_view_at(&job->call->in, index),
               *keys = (const char *)job->call->operand[0].memory + a->keys;
    _Alignas(64) double own[STRETCH], values[STRETCH];
    EACH(i, count) {
        own[i] = a->map_type < 0 ? a->key
                                 : value_at(vxm_view_at(map, index) + i * map->layout.stride[VXM_X],
                                            a->map_type);
        held[i] = places[i] == 0 ? a->above : held[i];
    }
    for (int64_t first = 0; count == 1 && first < a->depth; first += STRETCH) {
        const int64_t taken = vxm_min(STRETCH, a->depth - first);
        load_reals(values, keys + first * a->key_step, a->keys_type, a->key_step, taken);
        EACH(k, taken) {
            const double score =
                values[k] == *own ? value_at(from + (first + k) * a->in_step, a->in_type) : *held;
            if (score > *held) {
                *held = score;
                *places = (double)(a->first + first + k + 1);
            }
        }
    }
    for (int64_t k = 0; count > 1 && k < a->depth; k++) {
        const double wanted = value_at(keys + k * a->key_step, a->keys_type),
                     place = (double)(a->first + k + 1);
        load_reals(values, from + k * a->in_step, a->in_type, size_of_type(a->in_type), count);
        EACH(i, count) {
            const bool leads = (own[i] == wanted) & (values[i] > held[i]);
            held[i] = leads ? values[i] : held[i];
            places[i] = leads ? place : places[i];
        }
    }
}

static vxm_status argmax_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const argmax_job *job = user;
    int64_t index[VXM_AXES];
    vxm_unflatten(task, job->tasks, index);
    index[VXM_X] *= STRETCH;
    const int64_t count = vxm_min(STRETCH, job->call->state.count[VXM_X] - index[VXM_X]);
    double *held = (double *)vxm_view_at(&job->call->state, index),
           *places = held + job->a.state_pitch / 8;
    if (!job->finishes) {
        take_row(job, index, count, held, places);
        return VXM_OK;
    }
    int32_t *to = (int32_t *)vxm_view_at(&job->call->out[0], index);
    EACH(i, count)
        to[i] = places[i] == 0 ? job->a.none : (int32_t)places[i] - 1;
    return VXM_OK;
}

static vxm_status run(const vxm_call *call, bool finishes, vxm_error *error)
{
    argmax_job job = {call, vxm_argmax_describe(call), .finishes = finishes};
    memcpy(job.tasks, call->state.count, sizeof job.tasks);
    job.tasks[VXM_X] = vxm_ceil_div(job.tasks[VXM_X], STRETCH);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), argmax_task, &job,
                        error);
}

vxm_status VXM_SIMD(vxm_argmax_take)(const vxm_call *call, vxm_error *error)
{
    return run(call, false, error);
}

vxm_status VXM_SIMD(vxm_argmax_finish)(const vxm_call *call, vxm_error *error)
{
    return run(call, true, error);
}
