/* Lines across the rows are copied a strip at a time, since their voxels would share cache sets. */
#include "kernel/simd.h"
#include "steps/distance/distance.cl"
#include "steps/distance/transform.h"

VXM_GPU_MODULES(distance);
VXM_GPU_MODULES(nearby);

enum { TASK_VOXELS = 1 << 16 };

typedef struct distance_job {
    const vxm_call *call;
    vxm_distance_arguments a;
    int64_t strips[VXM_AXES];
} distance_job;

/* Voxels at distance 0 hide all behind them, so only the stretches between those take any work. The
 * output starts as zeros. */
INLINE void transform_stretches(const vxm_distance_arguments *a, const line *own)
{
    for (int32_t place = 0; place < a->length; place++) {
        if (!parabola_at(a, own, place).cost)
            continue;
        const int32_t start = HIGHER(place - 1, 0);
        while (place < a->length && parabola_at(a, own, place).cost)
            place++;
        take_envelope(a, own, start, LOWER(place + 1, a->length));
    }
}

/* Each branch is compiled for its own kind of input. */
static void transform_line(const vxm_distance_arguments *shared, line own)
{
    const vxm_distance_arguments a = *shared;
    // NOLINTBEGIN(bugprone-branch-clone)
    if (CARRIES_LABELS(&a))
        take_envelope(&a, &own, 0, a.length);
    else if (a.distancing.turn)
        transform_stretches(&a, &own);
    else
        transform_stretches(&a, &own);
    // NOLINTEND(bugprone-branch-clone)
}

INLINE void copy_rows(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t rows,
                      int64_t bytes)
{
    enum { AHEAD = 16 };
    for (int64_t row = 0; row < rows; row++, to += to_step, from += from_step) {
        prefetch((uintptr_t)(to_step > from_step ? to : from) +
                 (uintptr_t)(AHEAD * vxm_max(to_step, from_step)));
        if (bytes == VXM_STRIP_LINES * 4)
            memcpy(to, from, VXM_STRIP_LINES * sizeof(uint32_t));
        else
            memcpy(to, from, (size_t)bytes);
    }
}

static void transform_strips(const void *user, int64_t first, int64_t end, int thread)
{
    const distance_job *job = user;
    const vxm_call *call = job->call;
    const vxm_distance_arguments *a = &job->a;
    const int64_t in_item = vxm_item_bytes(call->in.type),
                  out_item = vxm_item_bytes(call->out[0].type), outputs = a->end - a->first;
    char *scratch =
        (char *)call->scratch + thread * vxm_distance_thread_bytes(call->node, call->in.count);
    for (int64_t strip = first; strip < end; strip++) {
        int64_t index[VXM_AXES];
        vxm_unflatten(strip, job->strips, index);
        index[VXM_X] *= VXM_STRIP_LINES;
        const char *from = vxm_view_at(&call->in, index);
        char *to = vxm_view_at(&call->out[0], index);
        if (a->distancing.axis == VXM_X) {
            memset(to, 0, (size_t)(outputs * out_item));
            transform_line(a, (line){from, to, (uint64_t *)scratch, in_item, out_item, 1});
            continue;
        }
        const int64_t lines = vxm_min(VXM_STRIP_LINES, call->in.count[VXM_X] - index[VXM_X]);
        char *inputs = scratch + 8 * (int64_t)a->length, *results = inputs + lines * 8 * a->length;
        copy_rows(inputs, lines * in_item, from, a->in_step, a->length, lines * in_item);
        memset(results, 0, (size_t)(outputs * lines * out_item));
        for (int64_t i = 0; i < lines; i++)
            transform_line(a, (line){inputs + i * in_item, results + i * out_item,
                                     (uint64_t *)scratch, lines * in_item, lines * out_item, 1});
        copy_rows(to, a->out_step, results, lines * out_item, outputs, lines * out_item);
    }
}

static vxm_status transform_on_gpu(const vxm_call *call, vxm_distance_arguments *a,
                                   const int64_t *lines, vxm_error *error)
{
    const vxm_site *site = &call->site;
    const int axis = a->distancing.axis;
    a->left_over = 8 * vxm_view_voxels(&call->in);
    a->reach = (int32_t)vxm_min(vxm_distance_reach(&a->distancing), a->length);
    VXM_TRY(vxm_clear_bytes(site, call->scratch, a->left_over, 4 * vxm_product(lines, VXM_AXES),
                            error));
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(nearby), NULL, a, sizeof *a);
    int64_t items[VXM_AXES];
    memcpy(items, lines, sizeof items);
    if (axis == VXM_X) {
        items[axis] = vxm_ceil_div(a->length, 32);
        VXM_TRY(vxm_run_items(site, &launch, GPU_ITEMS(pack_rows), items, 1, error));
        VXM_TRY(
            vxm_run_segments(site, &launch, GPU_ITEMS(search_rows), call->out[0].count, 1, error));
    } else {
        items[axis] = vxm_ceil_div(a->end - a->first, VXM_NEARBY_OUTPUTS);
        VXM_TRY(vxm_run_items(site, &launch, GPU_ITEMS(search_lines), items, 1, error));
    }
    launch.module = OWN_MODULE(distance);
    return vxm_run_items(site, &launch, GPU_ITEMS(transform_lines), lines, 1, error);
}

vxm_status VXM_SIMD(vxm_transform_distances)(const vxm_call *call, vxm_error *error)
{
    const vxm_distancing *distancing = call->node->table;
    const int axis = distancing->axis;
    const int64_t first = call->first[axis] - call->window[axis].range_start[0];
    distance_job job = {call, .a = {.distancing = *distancing,
                                    .in = call->in.layout,
                                    .out = call->out[0].layout,
                                    .in_step = call->in.layout.stride[axis],
                                    .out_step = call->out[0].layout.stride[axis],
                                    .weight = distancing->weights[distancing->turn],
                                    .length = (int32_t)call->in.count[axis],
                                    .first = (int32_t)first,
                                    .end = (int32_t)(first + call->out[0].count[axis])}};
    memcpy(job.strips, call->in.count, sizeof job.strips);
    job.strips[axis] = 1;
    if (!call->site.device->runs_on_host)
        return transform_on_gpu(call, &job.a, job.strips, error);
    job.strips[VXM_X] = vxm_ceil_div(job.strips[VXM_X], VXM_STRIP_LINES);
    const int64_t strips = vxm_product(job.strips, VXM_AXES);
    return vxm_for_ranges(&call->site, strips, TASK_VOXELS * strips / vxm_view_voxels(&call->in),
                          transform_strips, &job, error);
}
