#include "kernel/gpu.h"
#include "steps/flatfield/flatfield_shared.h"

INLINE double field_at(GLOBAL const char *from, int64_t i, const vxm_flatfield_arguments *a,
                       const int field)
{
    double value = a->number[field];
    if (a->field_type[field] >= 0) {
        WITH_ANY_TYPE(a->field_type[field],
                      value = (double)VOXEL_AT(from + i * a->field_step[field]))
    }
    return value;
}

INLINE void field_batch(double *values, GLOBAL const char *from, int done, int count,
                        const vxm_flatfield_arguments *a, const int field)
{
    EACH(i, VXM_BATCH)
        values[i] = a->number[field];
    if (a->field_type[field] >= 0)
        load_doubles(values, from + done * a->field_step[field], a->field_type[field],
                     a->field_step[field], count);
}

/* How many voxels the thread has; the layouts step past all of a thread's at once. */
INLINE int locate(uint32_t *index, const vxm_flatfield_arguments *a)
{
    if (!unflatten(GRID_THREAD, a->count, index))
        return 0;
    const int before = (int)(a->axis == VXM_Z ? index[VXM_Z] : index[VXM_Y]) * VXM_FLATFIELD_DEPTH;
    return min(a->length - before, (int)VXM_FLATFIELD_DEPTH);
}

/* For a flat and a dark that are the same along the thread's axis. */
KERNEL(flatfield_frames, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t index[VXM_AXES];
    const int depth = locate(index, &a);
    if (!depth)
        return;
    GLOBAL const char *from = in + offset_at(&a.in, index);
    GLOBAL char *to = out + offset_at(&a.out, index);
    const double dark = field_at(side1 + offset_at(&a.field[1], index), 0, &a, VXM_DARK_FIELD);
    const double gain =
        gain_of(field_at(side0 + offset_at(&a.field[0], index), 0, &a, VXM_FLAT), dark);
    NO_UNROLL
    for (int done = 0; done < depth; done += VXM_BATCH) {
        real values[VXM_BATCH];
        WITH_VOXEL_TYPE(
            a.in_type, voxel loaded[VXM_BATCH]; EACH(i, VXM_BATCH) {
                loaded[i] = done + i < depth ? VOXEL_AT(from) : (voxel)0;
                from += a.in_step;
            } EACH(i, VXM_BATCH) values[i] = (real)corrected((double)loaded[i], dark, gain))
        emit_batch(to + done * a.out_step, a.out_step, depth - done, values, table, &a.tail);
    }
}

KERNEL(flatfield_voxels, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t index[VXM_AXES];
    const int depth = locate(index, &a);
    NO_UNROLL
    for (int done = 0; done < depth; done += VXM_BATCH) {
        double data[VXM_BATCH], flats[VXM_BATCH], darks[VXM_BATCH];
        real values[VXM_BATCH];
        load_doubles(data, in + offset_at(&a.in, index) + done * a.in_step, a.in_type, a.in_step,
                     depth - done);
        field_batch(flats, side0 + offset_at(&a.field[0], index), done, depth - done, &a, VXM_FLAT);
        field_batch(darks, side1 + offset_at(&a.field[1], index), done, depth - done, &a,
                    VXM_DARK_FIELD);
        EACH(i, VXM_BATCH)
            values[i] = (real)corrected(data[i], darks[i], gain_of(flats[i], darks[i]));
        emit_batch(out + offset_at(&a.out, index) + done * a.out_step, a.out_step, depth - done,
                   values, table, &a.tail);
    }
}

#if VXM_BITS == 32
/* Adds to the uint64 that `out` starts with. */
KERNEL(flatfield_count_dim, VXM_BLOCK_THREADS, const vxm_flatfield_arguments a)
{
    uint32_t index[VXM_AXES], dim = 0;
    const int depth = locate(index, &a);
    NO_UNROLL
    for (int done = 0; done < depth; done += VXM_BATCH) {
        double flats[VXM_BATCH], darks[VXM_BATCH];
        field_batch(flats, side0 + offset_at(&a.field[0], index), done, depth - done, &a, VXM_FLAT);
        field_batch(darks, side1 + offset_at(&a.field[1], index), done, depth - done, &a,
                    VXM_DARK_FIELD);
        EACH(i, VXM_BATCH)
            dim += done + i < depth && flats[i] <= darks[i];
    }
    if (dim)
        ATOMIC_ADD64((GLOBAL uint64_t *)(out + a.out.offset), dim);
}
#endif
