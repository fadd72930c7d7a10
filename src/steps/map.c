/* Running the program of one or more per-voxel steps. */
#include "steps/map.h"

#include "steps/step.h"

VXM_GPU_MODULES(common);

static vxm_call with_long_rows(const vxm_call *call)
{
    vxm_call merged = *call;
    vxm_merge_axes(
        (vxm_view *[]){&merged.in, &merged.out[0], &merged.operand[0], &merged.operand[1]},
        2 + call->node->operand_count);
    return merged;
}

vxm_status vxm_map_cpu(const vxm_call *call, vxm_error *error)
{
    const vxm_call merged = with_long_rows(call);
    return VXM_SIMD_PICK(vxm_map, call->site.isa, call->node->bits)(&merged, error);
}

vxm_status vxm_map_gpu(const vxm_call *call, vxm_error *error)
{
    vxm_call merged = with_long_rows(call);
    vxm_map_arguments arguments = {.in = merged.in.layout,
                                   .out = merged.out[0].layout,
                                   .operand = {merged.operand[0].layout, merged.operand[1].layout},
                                   .epilogue = call->epilogue,
                                   .width = (int32_t)merged.in.count[VXM_X],
                                   .in_type = call->in.type,
                                   .operand_type = {call->operand[0].type, call->operand[1].type}};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(common, call->node->bits), "map",
                                        &arguments, sizeof arguments);
    merged.in.count[VXM_X] = vxm_ceil_div(arguments.width, VXM_WARP * VXM_BATCH);
    return vxm_launch_over(&call->site, &launch, merged.in.count, VXM_WARP, arguments.count, error);
}

const vxm_operator vxm_per_voxel = {.run = {vxm_map_cpu, vxm_map_gpu}, .per_voxel = true};
