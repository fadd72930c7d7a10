/* The interpreter of expr on the CPU. Each instruction is one loop over a stretch of a row. */
#include "kernel/rows.h"
#include "steps/expr/functions.h"
#include "steps/expr/kernels.h"

/* All of a machine fits in the first-level cache. */
enum { SPAN = 2048 / sizeof(real), TASK_VOXELS = 32 * STRETCH };

typedef struct machine {
    _Alignas(64) real results[2][SPAN];
    real fetched[SPAN], condition[SPAN], slots[VXM_EXPR_SLOTS][SPAN];
} machine;

typedef struct work {
    emitter output;
    const vxm_expr_program *program;
    const vxm_expr_views *views;
    int64_t stretches[VXM_AXES]; /* the views' counts, with x in stretches */
    int64_t stretches_in_task;
} work;

#define FOR_VOXELS(statements)           \
    EACH(i, count) {                     \
        const real x = xs[i], y = ys[i]; \
        (void)y;                         \
        statements;                      \
    }

#define PLAIN(code, result)          \
    case code:                       \
        FOR_VOXELS(to[i] = (result)) \
        break;

/* The first loop vectorises. The second mends the rare voxels for which it was wrong. */
#define GUARDED(code, is_usual, step, usual, rare, result)                                  \
    case code: {                                                                            \
        FOR_VOXELS(const step value = (usual); to[i] = (result))                            \
        key rare_bits = 0;                                                                  \
        FOR_VOXELS(rare_bits |= bits_of((is_usual) ? 0 : (real)1))                          \
        if (rare_bits)                                                                      \
            FOR_VOXELS(if (is_usual) continue; const step value = (rare); to[i] = (result)) \
    } break;

static void apply(int code, real *restrict to, const real *restrict xs, const real *restrict ys,
                  int64_t count)
{
    switch (code) {
        EXPR_FUNCTIONS(PLAIN, PLAIN, GUARDED)
    }
}

double VXM_SIMD(vxm_expr_evaluate)(int code, double x, double y)
{
    real result = 0;
    apply(code, &result, (real[]){(real)x}, (real[]){(real)y}, 1);
    return result;
}

static void choose(real *restrict to, const real *restrict condition, const real *restrict xs,
                   const real *restrict ys, int64_t count)
{
    FOR_VOXELS(to[i] = condition[i] != 0 ? x : y)
}

/* Returns the instruction's argument, which is in `room` unless it can be read where it lies. */
static const real *fetch(const work *job, const machine *state, const vxm_expr_instruction *now,
                         const int64_t *index, real *restrict room, int64_t count)
{
    if (now->argument == VXM_EXPR_SLOT)
        return state->slots[now->place];
    if (now->argument == VXM_EXPR_CONSTANT) {
        const real constant = CONSTANT_OF(*now);
        EACH(i, count)
            room[i] = constant;
        return room;
    }
    const vxm_view *view = &job->views->source[now->place];
    const int64_t step = view->layout.stride[VXM_X];
    if (now->place >= VXM_EXPR_IMAGES) {
        const real first = (real)vxm_view_offset(view, index), apart = (real)step;
        for (int i = 0; i < (int)count; i++)
            room[i] = first + (real)i * apart;
        return room;
    }
    if (view->type == REAL_TYPE && step == sizeof(real))
        return (const real *)vxm_view_at(view, index);
    load_reals(room, vxm_view_at(view, index), view->type, step, count);
    return room;
}

/* Returns the accumulator, which is one of state->results. */
static real *interpret(const work *job, machine *state, const int64_t *index, int64_t count)
{
    const size_t bytes = (size_t)count * sizeof(real);
    real *top = state->results[0], *spare = state->results[1];
    for (int64_t n = 0; n < job->program->count; n++) {
        const vxm_expr_instruction *now = &job->program->instructions[n];
        if (now->code == VXM_EXPR_SAVE || now->code == VXM_EXPR_TEST) {
            memcpy(now->code == VXM_EXPR_SAVE ? state->slots[now->place] : state->condition, top,
                   bytes);
            continue;
        }
        if (now->code == VXM_EXPR_LOAD) {
            const real *loaded = fetch(job, state, now, index, top, count);
            if (loaded != top)
                memcpy(top, loaded, bytes);
            continue;
        }
        const real *other = now->argument == VXM_EXPR_NOTHING
                                ? top
                                : fetch(job, state, now, index, state->fetched, count);
        if (now->code == VXM_EXPR_WHERE)
            choose(spare, state->condition, top, other, count);
        else
            apply(now->code, spare, now->swapped ? other : top, now->swapped ? top : other, count);
        real *const result = spare;
        spare = top;
        top = result;
    }
    return top;
}

static vxm_status run_task(void *user, int64_t task, int thread, vxm_error *error)
{
    work *job = user;
    const vxm_view *out = &job->views->out;
    const int64_t end =
        vxm_min((task + 1) * job->stretches_in_task, vxm_product(job->stretches, VXM_AXES));
    machine state = {0};
    for (int64_t at = task * job->stretches_in_task; at < end; at++) {
        int64_t index[VXM_AXES];
        vxm_unflatten(at, job->stretches, index);
        /* Stretches that meet in a projection along z have the same number, and so one lock. */
        const int64_t in_frame = index[VXM_Y] * job->stretches[VXM_X] + index[VXM_X];
        index[VXM_X] *= SPAN;
        const int64_t count = vxm_min(SPAN, out->count[VXM_X] - index[VXM_X]);
        emit_row(&job->output, vxm_view_at(out, index), in_frame,
                 interpret(job, &state, index, count), count);
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_expr_run)(const vxm_call *call, const vxm_expr_views *views,
                                  vxm_error *error)
{
    const int64_t width = views->out.count[VXM_X];
    work job = {.output = {.epilogue = call->epilogue, .program = call->node->program},
                .program = call->node->table,
                .views = views,
                .stretches_in_task = TASK_VOXELS / vxm_min(width, SPAN)};
    memcpy(job.stretches, views->out.count, sizeof job.stretches);
    job.stretches[VXM_X] = vxm_ceil_div(width, SPAN);
    return vxm_parallel(&call->site.threads,
                        vxm_ceil_div(vxm_product(job.stretches, VXM_AXES), job.stretches_in_task),
                        run_task, &job, error);
}
