/* The kernels that belong to no one step: per-voxel programs, copies and window indices. */
#include "kernel/gpu.h"

/* A warp takes a run of one row, and its threads interleave, so that any alignment coalesces. */
KERNEL(map, VXM_BLOCK_THREADS, const vxm_map_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_WARP, a.count, index))
        return;
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    const int count = (a.width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
    real values[VXM_BATCH];
    load_batch(values, in + offset_at(&a.in, index), a.in_type, VXM_WARP * size_of_type(a.in_type),
               count);
    for (int n = 0; n < a.epilogue.op_count; n++) {
        const vxm_op op = op_at(table, &a.epilogue, n);
        real operands[VXM_BATCH];
        EACH(i, VXM_BATCH)
            operands[i] = (real)op.a;
        if (op.operand >= 0) {
            const int type = op.operand ? a.operand_type[1] : a.operand_type[0];
            load_batch(operands,
                       op.operand ? operand1 + offset_at(&a.operand[1], index)
                                  : operand0 + offset_at(&a.operand[0], index),
                       type,
                       VXM_WARP *
                           (op.operand ? a.operand[1].stride[VXM_X] : a.operand[0].stride[VXM_X]),
                       count);
        }
        APPLY_OP(op, values, VXM_BATCH, operands[i], EACH);
    }
    store_batch(out + offset_at(&a.out, index), a.epilogue.type,
                VXM_WARP * size_of_type(a.epilogue.type), count, values);
}

#if VXM_BITS == 32

#define COPY_AS(word) \
    *(GLOBAL word *)(out + to) = a.zero ? (word)0 : *(GLOBAL const word *)(in + from)

KERNEL(copy, VXM_BLOCK_THREADS, const vxm_copy_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    const int64_t from = offset_at(&a.in, index), to = offset_at(&a.out, index);
    if (a.item == 1)
        COPY_AS(uint8_t);
    else if (a.item == 2)
        COPY_AS(uint16_t);
    else if (a.item == 4)
        COPY_AS(uint32_t);
    else
        COPY_AS(uint64_t);
}

KERNEL(window_indices, VXM_BLOCK_THREADS, const vxm_index_arguments a)
{
    const int32_t at = (int32_t)GRID_THREAD;
    EACH(w, 3)
        if (at >= a.start[w] && at < a.start[w + 1])
            ((GLOBAL int32_t *)scratch)[at] = vxm_window_index(&a.window[w], at - a.start[w]);
}

#endif
