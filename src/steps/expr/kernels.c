#include "steps/expr/kernels.h"

#include <stddef.h>
#include <string.h>

VXM_GPU_MODULES(expr);

_Static_assert(VXM_EXPR_IMAGES == 1 + VXM_MAX_OPERANDS, "the kernels take every operand");

static void gather_views(const vxm_call *call, vxm_expr_views *views)
{
    const vxm_expr_program *program = call->node->table;
    *views = (vxm_expr_views){.source[0] = call->in, .out = call->out[0]};
    for (int n = 0; n < call->node->operand_count; n++)
        views->source[1 + n] = call->operand[n];
    for (int n = 0; n < VXM_EXPR_INDICES; n++) {
        const int axis = program->index_axis[n];
        vxm_layout *layout = &views->source[VXM_EXPR_IMAGES + n].layout;
        if (axis >= 0) {
            layout->offset = call->first[axis];
            layout->stride[axis] = 1;
        }
    }
    vxm_view *all[VXM_EXPR_SOURCES + 1] = {[VXM_EXPR_SOURCES] = &views->out};
    for (int n = 0; n < VXM_EXPR_SOURCES; n++)
        all[n] = &views->source[n];
    for (int n = 0; n <= VXM_EXPR_SOURCES; n++)
        memcpy(all[n]->count, call->in.count, sizeof call->in.count);
    vxm_merge_axes(all, VXM_EXPR_SOURCES + 1);
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    vxm_expr_views views;
    gather_views(call, &views);
    return VXM_SIMD_PICK(vxm_expr_run, call->site.isa, call->node->bits)(call, &views, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_node *node = call->node;
    vxm_expr_views views;
    gather_views(call, &views);
    vxm_expr_arguments arguments = {
        .out = views.out.layout,
        .epilogue = call->epilogue,
        .instructions = call->table_offset + (int64_t)offsetof(vxm_expr_program, instructions),
        .instruction_count = (int32_t)((const vxm_expr_program *)node->table)->count,
        .width = (int32_t)views.out.count[VXM_X]};
    for (int n = 0; n < VXM_EXPR_SOURCES; n++)
        arguments.source[n] = views.source[n].layout;
    for (int n = 0; n < VXM_EXPR_IMAGES; n++)
        arguments.type[n] = views.source[n].type;
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(expr, node->bits), "expr", &arguments,
                                        sizeof arguments);
    launch.buffers[VXM_SCRATCH_BUFFER] = views.source[VXM_EXPR_IMAGES - 1].memory;
    views.out.count[VXM_X] =
        vxm_ceil_div(arguments.width, VXM_WARP * VXM_EXPR_BATCH_BYTES * 8 / node->bits);
    return vxm_launch_over(&call->site, &launch, views.out.count, VXM_WARP, arguments.count, error);
}

const vxm_operator vxm_expr_operator = {
    .kind = VXM_MAP, .run = {run_cpu, run_gpu}, .has_epilogue = true};
