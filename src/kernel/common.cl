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
            operands[i] = AS_REAL(op.a);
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

#define WITH_WORD(item, body)  \
    if ((item) == 1) {         \
        typedef uint8_t word;  \
        body                   \
    } else if ((item) == 2) {  \
        typedef uint16_t word; \
        body                   \
    } else {                   \
        typedef uint32_t word; \
        body                   \
    }

/* A square goes through shared memory, so that both its reads and its writes coalesce. */
KERNEL(transpose, VXM_BLOCK_THREADS, const vxm_transpose_arguments a)
{
    enum { SIDE = VXM_TRANSPOSED_SIDE, ROWS = VXM_BLOCK_THREADS / SIDE, TURNS = SIDE / ROWS };
    SHARED uint32_t square[SIDE][SIDE + 1];
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, a.count, index);
    index[VXM_Y] *= SIDE;
    index[VXM_X] *= SIDE;
    const int height = a.height - (int)index[VXM_Y], width = a.width - (int)index[VXM_X];
    const int row = THREAD / SIDE, column = THREAD % SIDE;
    const int64_t in_row = a.in.stride[VXM_Y], out_row = a.out.stride[VXM_X];
    GLOBAL const char *from =
        in + offset_at(&a.in, index) + row * in_row + column * a.in.stride[VXM_X];
    GLOBAL char *to = out + offset_at(&a.out, index) + row * out_row + column * a.out.stride[VXM_Y];
    const int read = column < width ? height - row : 0, written = column < height ? width - row : 0;
    uint32_t words[TURNS];
    WITH_WORD(
        a.item, EACH(i, TURNS) {
            words[i] = i * ROWS < read ? *(GLOBAL const word *)from : 0;
            from += ROWS * in_row;
        })
    EACH(i, TURNS)
        square[row + i * ROWS][column] = words[i];
    BARRIER();
    EACH(i, TURNS)
        words[i] = square[column][row + i * ROWS];
    WITH_WORD(
        a.item, EACH(i, TURNS) {
            if (i * ROWS < written)
                *(GLOBAL word *)to = (word)words[i];
            to += ROWS * out_row;
        })
}

KERNEL(window_indices, VXM_BLOCK_THREADS, const vxm_index_arguments a)
{
    const int32_t at = (int32_t)GRID_THREAD;
    EACH(w, 3)
        if (at >= a.start[w] && at < a.start[w + 1])
            ((GLOBAL int32_t *)scratch)[at] = vxm_window_index(&a.window[w], at - a.start[w]);
}

#endif
