#include "steps/reconstruct/mask.h"

#include <string.h>

#include "steps/reconstruct/mask_shared.h"

VXM_GPU_MODULES(mask);

typedef struct mask_table {
    float outside;
    int64_t circles[];
} mask_table;

static vxm_mask_arguments arguments_of(const vxm_call *call)
{
    return (vxm_mask_arguments){.in = call->in.layout,
                                .out = call->out[0].layout,
                                .circles = call->table_offset +
                                           (int64_t)offsetof(mask_table, circles) +
                                           call->first[VXM_P] * (int64_t)sizeof(int64_t),
                                .first_row = (int32_t)call->first[VXM_Y],
                                .first_column = (int32_t)call->first[VXM_X],
                                .size = (int32_t)call->node->out.shape[VXM_X],
                                .outside = ((const mask_table *)call->node->table)->outside};
}

static vxm_status mask_slice(void *user, int64_t task, int thread, vxm_error *error)
{
    const vxm_call *call = user;
    const vxm_mask_arguments a = arguments_of(call);
    const int64_t *count = call->out[0].count;
    int64_t index[VXM_AXES];
    vxm_unflatten(task, (int64_t[]){count[VXM_P], count[VXM_T], count[VXM_C], count[VXM_Z], 1, 1},
                  index);
    const int64_t circle = ((const int64_t *)((const char *)call->table + a.circles))[index[VXM_P]];
    for (; index[VXM_Y] < count[VXM_Y]; index[VXM_Y]++) {
        char *to = vxm_view_at(&call->out[0], index);
        memmove(to, vxm_view_at(&call->in, index), (size_t)count[VXM_X] * sizeof(float));
        int64_t left = 0, right = count[VXM_X] - 1;
        for (; left <= right && !vxm_is_in_circle(&a, circle, index[VXM_Y], left); left++)
            memcpy(to + left * 4, &a.outside, sizeof a.outside);
        for (; left <= right && !vxm_is_in_circle(&a, circle, index[VXM_Y], right); right--)
            memcpy(to + right * 4, &a.outside, sizeof a.outside);
    }
    return VXM_OK;
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return vxm_parallel(&call->site.threads, vxm_product(call->out[0].count, VXM_Y), mask_slice,
                        (void *)call, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    vxm_mask_arguments arguments = arguments_of(call);
    vxm_launch launch =
        vxm_call_launch(call, &vxm_module_mask_32, "mask_circle", &arguments, sizeof arguments);
    return vxm_launch_over(&call->site, &launch, call->out[0].count, 1, arguments.count, error);
}

/* Of the circle that stays between the detector's outermost columns. In a half acquisition, either
 * of two opposite views will do. */
static double radius_of(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    const double right = (double)scan->width - 1 - axis->center;
    const double reach = axis->is_half ? fmax(axis->center, right) : fmin(axis->center, right);
    const vxm_cone_beam *cone = &scan->cone;
    /* In voxels, the source lies as far from the axis as it does from the detector in pixels. */
    const double source = cone->source_distance + cone->detector_distance;
    /* A fan's outermost ray passes nearer to the axis than a parallel one. */
    return source > 0 ? reach * source / sqrt(source * source + reach * reach) : reach;
}

vxm_status vxm_add_mask(const vxm_scan *scan, float outside, vxm_value **slices, vxm_error *error)
{
    static const vxm_operator masking = {.run = {run_cpu, run_gpu}};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&masking, slices, &node, error));
    const int64_t count = node->out.shape[VXM_P];
    VXM_TRY(vxm_node_table(node, (int64_t)sizeof(mask_table) + count * 8, error));
    mask_table *table = node->table;
    table->outside = outside;
    for (int64_t p = 0; p < count; p++) {
        const double radius = radius_of(scan, &scan->axes[scan->sweeps ? p : 0]);
        table->circles[p] = (int64_t)(4 * radius * radius);
    }
    return VXM_OK;
}
