#include "kernel/rows.h"
#include "steps/map.h"

enum { TASK_VOXELS = 64 * STRETCH };

static void map_stretch(const vxm_call *call, const int64_t *index, int64_t count)
{
    _Alignas(64) real values[STRETCH], operands[STRETCH];
    load_reals(values, vxm_view_at(&call->in, index), call->in.type, size_of_type(call->in.type),
               count);
    for (int n = 0; n < call->node->op_count; n++) {
        const vxm_op *op = &call->node->program[n];
        const vxm_view *side = op->operand >= 0 ? &call->operand[op->operand] : NULL;
        if (side)
            load_reals(operands, vxm_view_at(side, index), side->type, side->layout.stride[VXM_X],
                       count);
        apply_op(op, values, side ? operands : NULL, count);
    }
    store_reals(vxm_view_at(&call->out[0], index), call->out[0].type, values, count);
}

static vxm_status map_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const vxm_call *call = user;
    const int64_t end = vxm_min((task + 1) * TASK_VOXELS, vxm_view_voxels(&call->in));
    for (int64_t at = task * TASK_VOXELS; at < end;) {
        int64_t index[VXM_AXES];
        vxm_unflatten(at, call->in.count, index);
        const int64_t count =
            vxm_min(vxm_min(STRETCH, end - at), call->in.count[VXM_X] - index[VXM_X]);
        map_stretch(call, index, count);
        at += count;
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_map)(const vxm_call *call, vxm_error *error)
{
    return vxm_parallel(&call->site.threads, vxm_ceil_div(vxm_view_voxels(&call->in), TASK_VOXELS),
                        map_task, (void *)call, error);
}
