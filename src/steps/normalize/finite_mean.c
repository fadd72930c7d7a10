/* The two nodes of a mean of finite values: a reduction to a sum and a count, and their quotient.
 */
#include "steps/normalize/finite_mean.h"

#include <string.h>

#include "steps/compose.h"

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

static vxm_status add_node(const vxm_operator *op, vxm_value **image, vxm_finite_mean mean,
                           vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(op, image, &node, error));
    node->bits = 64;
    node->out.type = VXM_FLOAT64;
    node->footprint[mean.axis] = vxm_whole_axis(node->in.shape[mean.axis]);
    if (op->kind == VXM_ORDERED_REDUCTION) {
        node->reduction = (vxm_reduction){.axis = mean.axis, .planes = 1, .type = VXM_FLOAT64};
        node->out.shape[mean.axis] = 2;
    } else {
        vxm_image_drop_axis(&node->out, mean.axis);
    }
    VXM_TRY(vxm_node_table(node, sizeof mean, error));
    *(vxm_finite_mean *)node->table = mean;
    return VXM_OK;
}

vxm_status vxm_add_finite_mean(vxm_value **image, vxm_finite_mean mean, const char *further,
                               vxm_error *error)
{
    static const vxm_operator summing = {
        .kind = VXM_ORDERED_REDUCTION, .run = {sum, sum}, .finish = {copy_state, copy_state}};
    static const vxm_operator dividing = {.run = {divide, divide}, .needs_float64 = true};
    VXM_TRY(add_node(&summing, image, mean, error));
    (*image)->node->name = "sum and count";
    for (; *further; further++)
        if (memchr((*image)->image->letter, *further, VXM_AXES))
            VXM_TRY(vxm_project(image, VXM_SUM, *further, error));
    VXM_TRY(add_node(&dividing, image, mean, error));
    (*image)->node->name = "mean";
    return VXM_OK;
}
