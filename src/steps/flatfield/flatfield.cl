/* A warp takes a run of a row, in which each lane has a batch of voxels. */
#include "kernel/gpu.h"
#include "steps/flatfield/flatfield_shared.h"

#define LANE_STEP(layout) (VXM_WARP * (layout).stride[VXM_X])

/* How many voxels of the row the lane has, which may be more than a batch. */
INLINE int locate(uint32_t *index, const vxm_flatfield_arguments *a)
{
    if (!unflatten(GRID_WARP, a->count, index))
        return 0;
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    return (a->width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
}

INLINE void load_field(double *values, GLOBAL const char *buffer, const uint32_t *index, int count,
                       const vxm_flatfield_arguments *a, const int field)
{
    EACH(i, VXM_BATCH)
        values[i] = a->number[field];
    if (a->field_type[field] >= 0)
        load_doubles(values, buffer + offset_at(&a->field[field], index), a->field_type[field],
                     LANE_STEP(a->field[field]), count);
}

INLINE void load_fields(double *flats, double *darks, GLOBAL const char *operand0,
                        GLOBAL const char *operand1, const uint32_t *index, int count,
                        const vxm_flatfield_arguments *a)
{
    const vxm_layout *dark = &a->field[VXM_DARK_FIELD];
    if (a->field_type[VXM_DARK_FIELD] >= 0 && count >= VXM_BATCH)
        PREFETCH_RUN(operand1 + offset_at(dark, index), dark->stride[VXM_X]);
    load_field(flats, operand0, index, count, a, VXM_FLAT);
    load_field(darks, operand1, index, count, a, VXM_DARK_FIELD);
}

INLINE void load_blended_fields(double *flats, double *darks, GLOBAL const char *operand0,
                                GLOBAL const char *operand1, const uint32_t *index, int count,
                                const vxm_flatfield_arguments *a, vxm_blend blend)
{
    uint32_t at[VXM_AXES] = {index[0],     index[1],    index[2], (uint32_t)blend.before,
                             index[VXM_Y], index[VXM_X]};
    load_field(flats, operand0, at, count, a, VXM_FLAT);
    if (blend.beyond > 0) {
        at[VXM_Z]++;
        load_field(darks, operand0, at, count, a, VXM_FLAT);
        EACH(i, VXM_BATCH)
            flats[i] = vxm_blended(flats[i], darks[i], blend.beyond);
    }
    load_field(darks, operand1, index, count, a, VXM_DARK_FIELD);
}

/* The only word of the table that a kernel writes, and none reads it. */
INLINE void raise_flag(GLOBAL const char *table, const vxm_flatfield_arguments *a)
{
    if (a->field_type[0] >= 0 || a->field_type[1] >= 0)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a->flag), 1U);
}

/* A lane goes through `depth` frames, which share their flat and dark. */
KERNEL(flatfield_correct, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t index[VXM_AXES];
    const int count = locate(index, &a);
    if (count <= 0)
        return;
    index[VXM_Z] *= a.depth;
    GLOBAL const char *from = in + offset_at(&a.in, index);
    if (count >= VXM_BATCH)
        PREFETCH_RUN(from, a.in.stride[VXM_X]);
    double gains[VXM_BATCH], darks[VXM_BATCH];
    if (a.blends)
        load_blended_fields(gains, darks, operand0, operand1, index, count, &a,
                            ((GLOBAL const vxm_blend *)(table + a.blends))[index[VXM_Z]]);
    else
        load_fields(gains, darks, operand0, operand1, index, count, &a);
    bool dim = false;
    EACH(i, VXM_BATCH) {
        dim |= i < count && gains[i] <= darks[i];
        gains[i] = gain_of(gains[i], darks[i]);
    }
    if (dim)
        raise_flag(table, &a);

    GLOBAL char *to = out + offset_at(&a.out, index);
    NO_UNROLL
    for (int left = min(a.depth, a.frames - (int)index[VXM_Z]); left > 0; left--) {
        real values[VXM_BATCH];
        WITH_VOXEL_TYPE(a.in_type, voxel loaded[VXM_BATCH];
                        EACH(i, VXM_BATCH) loaded[i] =
                            i < count ? ((GLOBAL const voxel *)from)[i * VXM_WARP] : (voxel)0;
                        if (left > 1 && count >= VXM_BATCH)
                            PREFETCH_RUN(from + a.in.stride[VXM_Z], sizeof(voxel));
                        EACH(i, VXM_BATCH) values[i] =
                            (real)corrected((double)loaded[i], darks[i], gains[i]))
        if (!a.epilogue.op_count && !a.epilogue.extremum && a.epilogue.type == REAL_TYPE &&
            count >= VXM_BATCH) {
            EACH(i, VXM_BATCH)
                ((GLOBAL real *)to)[i * VXM_WARP] = settle_nan(values[i]);
        } else {
            emit_batch(to, LANE_STEP(a.out), count, values, table, &a.epilogue);
        }
        from += a.in.stride[VXM_Z];
        to += a.out.stride[VXM_Z];
    }
}

#if VXM_BITS == 32
INLINE void load_four_fields(double *values, GLOBAL const char *buffer, const uint32_t *index,
                             const vxm_flatfield_arguments *a, const int field)
{
    EACH(i, 4)
        values[i] = a->number[field];
    if (a->field_type[field] < 0)
        return;
    GLOBAL const char *from = buffer + offset_at(&a->field[field], index);
    WITH_ANY_TYPE(a->field_type[field],
                  EACH(i, 4) values[i] = (double)VOXEL_AT(from + i * a->field[field].stride[VXM_X]))
}

/* For aligned rows of uint16 or float32: a thread moves four voxels at once, of four frames at a
 * time. The grid has z and y swapped, so that the cache still holds a row's flat and dark. */
KERNEL(flatfield_correct_wide, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t place[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, place))
        return;
    const uint32_t index[VXM_AXES] = {
        place[0], place[1], place[2], place[VXM_Y] * a.depth, place[VXM_Z], 4 * place[VXM_X]};
    double gains[4], darks[4];
    load_four_fields(gains, operand0, index, &a, VXM_FLAT);
    load_four_fields(darks, operand1, index, &a, VXM_DARK_FIELD);
    bool dim = false;
    EACH(i, 4) {
        dim |= gains[i] <= darks[i];
        gains[i] = gain_of(gains[i], darks[i]);
    }
    if (dim)
        raise_flag(table, &a);

    GLOBAL const char *from = in + offset_at(&a.in, index);
    GLOBAL char *to = out + offset_at(&a.out, index);
    NO_UNROLL
    for (int left = min(a.depth, a.frames - (int)index[VXM_Z]); left > 0; left -= 4) {
        if (left >= 8) {
            EACH(z, 4)
                PREFETCH(from + (4 + z) * a.in.stride[VXM_Z]);
        }
        float values[16];
        if (a.in_type == VXM_UINT16) {
            EACH(z, 4) {
                const uint2 bits =
                    *(GLOBAL const uint2 *)(from + min(z, left - 1) * a.in.stride[VXM_Z]);
                const uint32_t four[4] = {bits.x & 0xffff, bits.x >> 16, bits.y & 0xffff,
                                          bits.y >> 16};
                EACH(i, 4)
                    values[4 * z + i] = (float)corrected((double)four[i], darks[i], gains[i]);
            }
        } else {
            EACH(z, 4)
                spread_four(values + 4 * z,
                            *(GLOBAL const float4 *)(from + min(z, left - 1) * a.in.stride[VXM_Z]));
            EACH(i, 16)
                values[i] = (float)corrected((double)values[i], darks[i % 4], gains[i % 4]);
        }
        for (int n = 0; n < a.epilogue.op_count; n++) {
            const vxm_op op = op_at(table, &a.epilogue, n);
            APPLY_OP(op, values, 16, low, EACH);
        }
        EACH(i, 16)
            values[i] = settle_nan(values[i]);
        EACH(z, 4)
            if (z < left)
                STORE_ONCE((GLOBAL float4 *)(to + z * a.out.stride[VXM_Z]),
                           four_of(values + 4 * z));
        from += 4 * a.in.stride[VXM_Z];
        to += 4 * a.out.stride[VXM_Z];
    }
}

/* Adds to the uint64 that `out` starts with. */
KERNEL(flatfield_count_dim, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t index[VXM_AXES], dim = 0;
    const int count = locate(index, &a);
    if (count <= 0)
        return;
    double flats[VXM_BATCH], darks[VXM_BATCH];
    load_fields(flats, darks, operand0, operand1, index, count, &a);
    EACH(i, VXM_BATCH)
        dim += i < count && flats[i] <= darks[i];
    if (dim)
        ATOMIC_ADD64((GLOBAL uint64_t *)(out + a.out.offset), dim);
}
#endif
