/* What GPU kernels share. A thread holds a batch of voxels in registers, so that the choice of
 * type, the same for all threads, is paid once for the batch. */
#ifndef VXM_KERNEL_GPU_H
#define VXM_KERNEL_GPU_H

#include "kernel/scalar.h"

#define EACH(i, count) \
    UNROLL             \
    for (int i = 0; i < (count); i++)
/* A loop of at most 32 turns whose index is a constant in each, though its count is not. NVIDIA's
 * OpenCL compiler does not unroll a loop with a break, and then keeps its arrays in memory. */
#define EACH_BELOW(i, count, body)                                         \
    do {                                                                   \
        SIXTEEN_TURNS(i, 0, count, body) SIXTEEN_TURNS(i, 16, count, body) \
    } while (0)
#define SIXTEEN_TURNS(i, n, count, body) \
    FOUR_TURNS(i, n, count, body)        \
    FOUR_TURNS(i, n + 4, count, body)    \
    FOUR_TURNS(i, n + 8, count, body) FOUR_TURNS(i, n + 12, count, body)
#define FOUR_TURNS(i, n, count, body) \
    TURN(i, n, count, body)           \
    TURN(i, n + 1, count, body) TURN(i, n + 2, count, body) TURN(i, n + 3, count, body)
#define TURN(i, n, count, body) \
    {                           \
        const int i = n;        \
        if (i >= (count))       \
            break;              \
        body                    \
    }
#define VOXEL_AT(address) (*(GLOBAL voxel *)(address))
/* Asks for a warp's whole run, given where the lane's first voxel lies. */
#define PREFETCH_RUN(from, item) PREFETCH((from) + THREAD % VXM_WARP * (VXM_BATCH - 1) * (item))
/* Narrow rows can make more threads than 32 bits count, but never more warps. */
#define GRID_WARP (BLOCK * (VXM_BLOCK_THREADS / VXM_WARP) + THREAD / VXM_WARP)
#define GRID_THREAD (BLOCK * VXM_BLOCK_THREADS + THREAD)

/* Splits a flat index into one for each axis, last fastest; false if it lies past the end. */
INLINE bool unflatten(uint32_t flat, const uint32_t *count, uint32_t *index)
{
    UNROLL
    for (int a = VXM_AXES - 1; a >= 0; a--) {
        index[a] = 0;
        if (count[a] > 1) {
            const uint32_t rest = flat / count[a];
            index[a] = flat - rest * count[a];
            flat = rest;
        }
    }
    return flat == 0;
}

INLINE int64_t offset_at(const vxm_layout *layout, const uint32_t *index)
{
    int64_t offset = layout->offset;
    EACH(a, VXM_AXES)
        offset += layout->stride[a] * index[a];
    return offset;
}

INLINE void spread_four(float *values, float4 four)
{
    values[0] = four.x;
    values[1] = four.y;
    values[2] = four.z;
    values[3] = four.w;
}

INLINE float4 four_of(const float *values)
{
    float4 four;
    four.x = values[0];
    four.y = values[1];
    four.z = values[2];
    four.w = values[3];
    return four;
}

/* Reads `count` voxels that lie `step` bytes apart, and fills the rest of the batch with zeros. */
INLINE void load_batch(real *values, GLOBAL const char *from, int type, int64_t step, int count)
{
    WITH_VOXEL_TYPE(type, EACH(i, VXM_BATCH) values[i] =
                              (real)(i < count ? VOXEL_AT(from + i * step) : (voxel)0))
}

/* Reads a constant count of voxels that lie `step` bytes apart. */
INLINE void load_run_of(real *values, GLOBAL const char *from, int type, int64_t step,
                        const int count)
{
    WITH_VOXEL_TYPE(
        type, EACH(i, count) {
            values[i] = (real)VOXEL_AT(from);
            from += step;
        })
}

/* Reads the voxels at index[0 .. count) times `step`, with zero for an index of -1. The count is a
 * constant multiple of 4 up to two batches, and the indices are aligned to 16 bytes. */
INLINE void gather(real *values, GLOBAL const char *from, int type, int64_t step,
                   GLOBAL const int32_t *index, const int count)
{
    /* Indices rise by at most 1, so this holds just where no border intervenes. */
    if (index[0] >= 0 && index[count - 1] == index[0] + count - 1) {
        load_run_of(values, from + index[0] * step, type, step, count);
        return;
    }
    int32_t at[2 * VXM_BATCH];
    EACH(q, count / 4) {
        const int4 four = ((GLOBAL const int4 *)index)[q];
        at[4 * q] = four.x;
        at[4 * q + 1] = four.y;
        at[4 * q + 2] = four.z;
        at[4 * q + 3] = four.w;
    }
    WITH_VOXEL_TYPE(type,
                    EACH(i, count) values[i] =
                        (real)(at[i] >= 0 ? VOXEL_AT(from + (uint32_t)at[i] * step) : (voxel)0))
}

/* The first `count` of a constant number of values. */
INLINE void store_some(GLOBAL char *to, int type, int64_t step, int count, const real *values,
                       const int size)
{
    WITH_VOXEL_TYPE(type, EACH(i, size) if (i < count) VOXEL_AT(to + i * step) = (voxel)values[i])
}

INLINE void store_batch(GLOBAL char *to, int type, int64_t step, int count, const real *values)
{
    store_some(to, type, step, count, values, VXM_BATCH);
}

#ifndef VXM_NO_FLOAT64
INLINE void store_value(GLOBAL char *to, int type, double value)
{
    WITH_VOXEL_TYPE(type, VOXEL_AT(to) = (voxel)(isnan(value) ? quiet_nan() : value))
}

INLINE void load_doubles(double *values, GLOBAL const char *from, int type, int64_t step, int count)
{
    WITH_ANY_TYPE(type, EACH(i, VXM_BATCH) values[i] =
                            (double)(i < count ? VOXEL_AT(from + i * step) : (voxel)0));
}
#endif

INLINE vxm_op op_at(GLOBAL const char *table, const vxm_epilogue *epilogue, int index)
{
    return ((GLOBAL const vxm_op *)(table + epilogue->program))[index];
}

/* The program has no operands. */
INLINE void apply_epilogue(real *values, const int size, GLOBAL const char *table,
                           const vxm_epilogue *epilogue)
{
    for (int n = 0; n < epilogue->op_count; n++) {
        const vxm_op op = op_at(table, epilogue, n);
        APPLY_OP(op, values, size, low, EACH);
    }
}

INLINE key extremum_flip(const vxm_epilogue *epilogue)
{
    return epilogue->extremum < 0 ? KEY_NAN : 0;
}

INLINE void store_results(GLOBAL char *to, int type, int64_t step, int count, real *values,
                          const int size)
{
    EACH(i, size)
        values[i] = settle_nan(values[i]);
    if (count < size || type != REAL_TYPE) {
        store_some(to, type, step, count, values, size);
        return;
    }
    EACH(i, size) {
        *(GLOBAL real *)to = values[i];
        to += step;
    }
}

/* Hands on a kernel's results as its epilogue says. */
INLINE void emit_batch(GLOBAL char *to, int64_t step, int count, real *values,
                       GLOBAL const char *table, const vxm_epilogue *epilogue)
{
    apply_epilogue(values, VXM_BATCH, table, epilogue);
#if VXM_BITS == 32
    if (epilogue->extremum) {
        const key flip = extremum_flip(epilogue);
        /* A test for each atomic becomes a branch, which would double their cost. */
        if (count >= VXM_BATCH) {
            EACH(i, VXM_BATCH) {
                ATOMIC_MAX((GLOBAL key *)to, key_of_real(values[i], flip));
                to += step;
            }
            return;
        }
        EACH(i, VXM_BATCH)
            if (i < count)
                ATOMIC_MAX((GLOBAL key *)(to + i * step), key_of_real(values[i], flip));
        return;
    }
#endif
    store_results(to, epilogue->type, step, count, values, VXM_BATCH);
}

#endif
