/* The two nodes of a mean of finite values: a reduction to a sum and a count, and their quotient.
 */
#include "steps/normalize/finite_mean.h"

VXM_GPU_MODULES(finite_mean);

static vxm_status launch_kernel(const vxm_call *call, const char *kernel, const vxm_view *out,
                                vxm_error *error)
{
    const vxm_finite_mean *mean = call->node->table;
    vxm_finite_mean_arguments arguments = {.mean = *mean,
                                           .in = call->in.layout,
                                           .out = out->layout,
                                           .in_step = call->in.layout.stride[mean->axis],
                                           .out_step = out->layout.stride[mean->axis],
                                           .depth = (int32_t)call->in.count[mean->axis],
                                           .in_type = call->in.type};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(finite_mean, 64), kernel, &arguments,
                                        sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = out->memory;
    vxm_view grid = *out;
    grid.count[mean->axis] = 1;
    return vxm_launch_over(&call->site, &launch, grid.count, 1, arguments.count, error);
}

static vxm_status sum(const vxm_call *call, vxm_error *error)
{
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_sum_finite, call->site.isa, 64)(call, error)
               : launch_kernel(call, "sum_finite", &call->state, error);
}

static vxm_status copy_state(const vxm_call *call, vxm_error *error)
{
    return vxm_copy_view(&call->site, &call->out[0], &call->state, error);
}

static vxm_status divide(const vxm_call *call, vxm_error *error)
{
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_divide_by_count, call->site.isa, 64)(call, error)
               : launch_kernel(call, "divide_by_count", &call->out[0], error);
}

/* `value` holds a vxm_finite_mean: the axis as its choice, and the rest as numbers. */
static vxm_status bind(vxm_node *node, const vxm_argument *value, vxm_strings *warnings,
                       vxm_error *error)
{
    const int axis = value->choice;
    node->bits = 64;
    node->out.type = VXM_FLOAT64;
    node->footprint[axis] =
        (vxm_footprint){.step = 0, .width = node->in.shape[axis], .border = VXM_NO_BORDER};
    if (node->step->finish.cpu) {
        node->reduction = (vxm_reduction){.axis = axis, .planes = 1, .type = VXM_FLOAT64};
        node->out.shape[axis] = 2;
    } else {
        vxm_image_drop_axis(&node->out, axis);
    }
    VXM_TRY(vxm_node_table(node, sizeof(vxm_finite_mean), error));
    *(vxm_finite_mean *)node->table =
        (vxm_finite_mean){value->numbers[0], axis, value->numbers[1] != 0};
    return VXM_OK;
}

vxm_status vxm_derive_finite_mean(const vxm_node *node, vxm_operand *side, vxm_finite_mean mean,
                                  bool also_x, vxm_error *error)
{
    static const vxm_step summing = {.name = "sum and count",
                                     .parameter_count = 1,
                                     .bind = bind,
                                     .run = {sum, sum},
                                     .finish = {copy_state, copy_state}};
    static const vxm_step dividing = {
        .name = "mean", .parameter_count = 1, .bind = bind, .run = {divide, divide}};
    vxm_binder *binder = node->binder;
    const vxm_argument value = {.choice = mean.axis, .numbers = {mean.scale, mean.zero_is_none}};
    VXM_TRY(binder->extend_by(binder, side, &summing, &value, error));
    if (also_x && side->image.letter[VXM_X])
        VXM_TRY(binder->extend(binder, side, "project sum axis=x", error));
    return binder->extend_by(binder, side, &dividing, &value, error);
}
