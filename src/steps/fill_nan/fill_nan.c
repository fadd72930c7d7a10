#include "steps/fill_nan/fill_nan.h"

VXM_GPU_MODULES(fill_nan);

static const char *const value_names[] = {"median", NULL};

static const vxm_parameter parameters[] = {
    {.name = "value",
     .kind = VXM_NUMBER_OR_CHOICE,
     .choices = value_names,
     .default_text = "0",
     .bare = true,
     .help = "With median, the lower median of the finite values among the 3 x 3 neighbours inside "
             "the frame, or 0 if there are none."},
};

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    return vxm_indices_bytes(node, out);
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_fill_with_medians, call->site.isa, call->node->bits)(call, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    vxm_view out = call->out[0];
    vxm_fill_arguments arguments = {.in = call->in.layout,
                                    .out = out.layout,
                                    .indices = {indices.offset[1], indices.offset[2]},
                                    .width = (int32_t)out.count[VXM_X]};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(fill_nan, call->node->bits),
                                        "fill_with_medians", &arguments, sizeof arguments);
    out.count[VXM_X] = vxm_ceil_div(arguments.width, VXM_WARP * VXM_BATCH);
    return vxm_launch_over(&call->site, &launch, out.count, VXM_WARP, arguments.count, error);
}

static const vxm_operator with_medians = {.run = {run_cpu, run_gpu},
                                          .scratch_bytes = scratch_bytes};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    const vxm_type type = node->in.type;
    const double value = values[0].numbers[0];
    node->bits = vxm_fits_float32(type) ? 32 : 64;
    if (type < VXM_FLOAT32)
        return VXM_OK;
    if (values[0].count) {
        node->program[node->op_count++] = (vxm_op){
            .code = VXM_OP_FILL, .a = type == VXM_FLOAT32 ? (float)value : value, .operand = -1};
        return VXM_OK;
    }
    node->op = &with_medians;
    node->footprint[VXM_Y] = node->footprint[VXM_X] =
        (vxm_footprint){-1, 1, 3, .border = VXM_CONSTANT};
    return VXM_OK;
}

static bool for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    int axes[2];
    vxm_image_frame_axes(data, axes);
    return values[0].count || (axes[0] != VXM_Z && axes[1] != VXM_Z);
}

const vxm_step vxm_step_fill_nan = {
    .name = "fill-nan",
    .summary = "Replace NaN and infinite voxels",
    .help = "They become a number, or the median of their neighbours. The type is kept, and "
            "integers have nothing to replace.",
    .example = "fill-nan median",
    VXM_PARAMETERS(parameters),
    .build = build,
    .for_frames = for_frames,
    .filters_frames = true,
    .keeps_scale = vxm_always,
};
