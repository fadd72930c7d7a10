/* The weights of a cone beam's rays, as a generated image that the projections are multiplied by.
 */
#include "steps/compose.h"
#include "steps/fdk/fdk.h"

static bool is_short_at_left(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    return 2 * axis->center < (double)(scan->width - 1);
}

static double short_side(const vxm_scan *scan, const vxm_rotation_axis *axis)
{
    return fmin(axis->center, (double)(scan->width - 1) - axis->center);
}

static double weight_of(const vxm_scan *scan, const vxm_rotation_axis *axis, int64_t row,
                        int64_t column)
{
    const double distance = scan->cone.source_distance + scan->cone.detector_distance;
    const double u = (double)column - axis->center, v = (double)row - scan->cone.row;
    const double cosine = distance / sqrt(distance * distance + u * u + v * v);
    if (!axis->is_half)
        return cosine;
    /* A ray and its mirror image add up to 2, as they do on a whole detector. */
    const double outwards = (is_short_at_left(scan, axis) ? u : -u) / short_side(scan, axis);
    return cosine * (1 + sin(M_PI / 2 * fmin(fmax(outwards, -1), 1)));
}

static int generate(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    const vxm_scan *scan = user;
    float *weights = data;
    for (int64_t p = 0; p < box->count[0]; p++)
        for (int64_t y = 0; y < box->count[1]; y++)
            for (int64_t x = 0; x < box->count[2]; x++)
                *weights++ = (float)weight_of(scan, &scan->axes[box->start[0] + p * box->step[0]],
                                              box->start[1] + y * box->step[1],
                                              box->start[2] + x * box->step[2]);
    return 0;
}

/* The table holds the number of zeros at the left. The ramp filter asks for whole rows. */
static vxm_status widen(const vxm_call *call, vxm_error *error)
{
    vxm_view detector = call->out[0];
    vxm_view_narrow(&detector, VXM_X, *(const int64_t *)call->node->table, call->in.count[VXM_X]);
    VXM_TRY(vxm_copy_view(&call->site, &call->out[0], NULL, error));
    return vxm_copy_view(&call->site, &detector, &call->in, error);
}

static vxm_status add_zeros(const vxm_scan *scan, vxm_value **image, int64_t *at_left,
                            vxm_error *error)
{
    static const vxm_operator widening = {.run = {widen, widen}};
    int64_t zeros[2] = {0, 0};
    for (const vxm_rotation_axis *axis = scan->axes; axis < scan->axes + scan->axis_count; axis++) {
        int64_t *side = &zeros[!is_short_at_left(scan, axis)];
        if (axis->is_half)
            *side = vxm_max(*side,
                            (int64_t)ceil((double)(scan->width - 1) - 2 * short_side(scan, axis)));
    }
    *at_left = zeros[0];
    if (!zeros[0] && !zeros[1])
        return VXM_OK;
    vxm_node *node;
    VXM_TRY(vxm_add_node(&widening, image, &node, error));
    node->footprint[VXM_X] = vxm_whole_axis(scan->width);
    node->out.shape[VXM_X] += zeros[0] + zeros[1];
    VXM_TRY(vxm_node_table(node, sizeof zeros[0], error));
    *(int64_t *)node->table = zeros[0];
    return VXM_OK;
}

vxm_status vxm_weigh_cone(const vxm_scan *scan, vxm_value **image, int64_t *zeros, vxm_error *error)
{
    vxm_graph *graph = (*image)->node->graph;
    const vxm_image *in = (*image)->image;
    vxm_scan *kept = vxm_graph_allocate(graph, sizeof *kept);
    if (!kept)
        return VXM_FAIL_MEMORY(error);
    *kept = *scan;
    const vxm_image_info info = {sizeof info, VXM_FLOAT32, 3, .axes = "pyx",
                                 .shape = {scan->axis_count, in->shape[VXM_Y], scan->width}};
    vxm_argument operand = {.text = "of the cone's weights"};
    VXM_TRY(vxm_add_generated(graph, &info, generate, kept, &operand.image, error));
    VXM_TRY(vxm_combine(image, VXM_OP_MULTIPLY, &operand, error));
    return add_zeros(scan, image, zeros, error);
}
