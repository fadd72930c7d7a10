/* A block takes a patch of two moving axes, whose taps lie close together in the cache. */
#include "kernel/gpu.h"
#include "steps/resample/taps.h"

/* Finds the first voxel of the thread's batch, and returns how many it has. */
INLINE int find_batch(const vxm_warp *a, uint32_t *index)
{
    unflatten(BLOCK, a->blocks, index);
    const uint32_t lanes = 1U << a->lane_bits, rows = VXM_BLOCK_THREADS >> a->lane_bits;
    bool is_inside = true;
    uint32_t left = 0;
    EACH(axis, VXM_AXES) {
        index[axis] *= axis == a->run ? VXM_BATCH : 1;
        if (axis == VXM_X)
            index[axis] = index[axis] * lanes + (THREAD & (lanes - 1));
        else if (axis == a->across)
            index[axis] = index[axis] * rows + (THREAD >> a->lane_bits);
        is_inside &= index[axis] < a->count[axis];
        left = axis == a->run ? a->count[axis] - index[axis] : left;
    }
    return is_inside ? (int)min((left - 1) / (uint32_t)a->run_step + 1, (uint32_t)VXM_BATCH) : 0;
}

INLINE int64_t step_of_batch(const vxm_warp *a, const vxm_layout *layout)
{
    int64_t stride = 0;
    EACH(axis, VXM_AXES)
        stride = axis == a->run ? layout->stride[axis] : stride;
    return stride * a->run_step;
}

INLINE void advance(const vxm_warp *a, uint32_t *index)
{
    EACH(axis, VXM_AXES)
        index[axis] += axis == a->run ? a->run_step : 0;
}

INLINE void find_taps(const vxm_warp *a, GLOBAL const char *table, const uint32_t *index,
                      axis_taps *taps, const int count)
{
    taps[0].weights[0] = taps[0].inside = 1;
    taps[0].offsets[0] = 0;
    taps[0].is_cut = false;
    if (a->moving_count == 3)
        taps[0] = taps_at(a, &a->axes[0], position_at(a, &a->axes[0], table, index), count);
    taps[1] = taps_at(a, &a->axes[1], position_at(a, &a->axes[1], table, index), count);
    taps[2] = taps_at(a, &a->axes[2], position_at(a, &a->axes[2], table, index), count);
}

/* Interpolates `used` of `size` voxels that lie `step` bytes apart and have the same taps. */
INLINE void interpolate(const vxm_warp *a, GLOBAL const char *from, axis_taps *taps, int64_t step,
                        int used, real *values, const int size, const int count)
{
    EACH(i, size)
        values[i] = share_of_fill(a, taps);
    NO_UNROLL
    for (int outer = a->moving_count == 3 ? count : 1; outer > 0; outer--) {
        WITH_VOXEL_TYPE(
            a->in_type, EACH(j, count) EACH(k, count) {
                const real weight = taps[0].weights[0] * taps[1].weights[j] * taps[2].weights[k];
                GLOBAL const char *tap =
                    from + taps[0].offsets[0] + taps[1].offsets[j] + taps[2].offsets[k];
                const int read = weight != 0 ? used : 0;
                EACH(i, size) {
                    const real value = (real)(i < read ? *(GLOBAL const voxel *)tap : (voxel)0);
                    values[i] = fma(weight, value, values[i]);
                    tap += step;
                }
            })
        /* Moving the taps up keeps them in registers, which an index would not. */
        EACH(k, count - 1) {
            taps[0].weights[k] = taps[0].weights[k + 1];
            taps[0].offsets[k] = taps[0].offsets[k + 1];
        }
    }
    /* Whether taps of weight 0 were added changes only the sign of a zero. */
    EACH(i, size)
        values[i] += 0;
}

/* The batch lies along an axis that does not move, so its voxels share their taps. */
KERNEL(warp_linear_runs, VXM_BLOCK_THREADS, const vxm_warp a)
{
    uint32_t index[VXM_AXES];
    const int used = find_batch(&a, index);
    if (!used)
        return;
    axis_taps taps[3];
    real values[VXM_BATCH];
    find_taps(&a, table, index, taps, 2);
    interpolate(&a, in + offset_at(&a.in, index), taps, step_of_batch(&a, &a.in), used, values,
                VXM_BATCH, 2);
    emit_batch(out + offset_at(&a.out, index), step_of_batch(&a, &a.out), used, values, table,
               &a.epilogue);
}

INLINE void warp_voxels(GLOBAL const char *in, GLOBAL char *out, GLOBAL const char *table,
                        const vxm_warp *a, const int count)
{
    uint32_t index[VXM_AXES];
    const int used = find_batch(a, index);
    if (!used)
        return;
    GLOBAL char *to = out + offset_at(&a->out, index);
    GLOBAL const char *from = in + offset_at(&a->in, index);
    const int64_t step = step_of_batch(a, &a->in);
    real values[VXM_BATCH] = {0};
    NO_UNROLL
    for (int turn = 0; turn < VXM_BATCH; turn++, from += step) {
        EACH(i, VXM_BATCH - 1)
            values[i] = values[i + 1];
        if (turn < used) {
            axis_taps taps[3];
            find_taps(a, table, index, taps, count);
            interpolate(a, from, taps, 0, 1, &values[VXM_BATCH - 1], 1, count);
            advance(a, index);
        }
    }
    emit_batch(to, step_of_batch(a, &a->out), used, values, table, &a->epilogue);
}

KERNEL(warp_linear, VXM_BLOCK_THREADS, const vxm_warp a)
{
    warp_voxels(in, out, table, &a, 2);
}

KERNEL(warp_cubic, VXM_BLOCK_THREADS, const vxm_warp a)
{
    warp_voxels(in, out, table, &a, 4);
}

#if VXM_BITS == 32

#define PICK_AS(word) *(GLOBAL word *)to = is_filled ? (word)a.fill_bits : *(GLOBAL const word *)tap

KERNEL(warp_nearest, VXM_BLOCK_THREADS, const vxm_warp a)
{
    uint32_t index[VXM_AXES];
    const int used = find_batch(&a, index), item = size_of_type(a.in_type);
    GLOBAL char *to = out + offset_at(&a.out, index);
    GLOBAL const char *from = in + offset_at(&a.in, index);
    const int64_t in_step = step_of_batch(&a, &a.in), out_step = step_of_batch(&a, &a.out);
    for (int turn = 0; turn < used; turn++, from += in_step, to += out_step) {
        axis_taps taps[3];
        find_taps(&a, table, index, taps, 1);
        const bool is_filled = taps[0].is_cut || taps[1].is_cut || taps[2].is_cut;
        GLOBAL const char *tap =
            from + taps[0].offsets[0] + taps[1].offsets[0] + taps[2].offsets[0];
        if (item == 1)
            PICK_AS(uint8_t);
        else if (item == 2)
            PICK_AS(uint16_t);
        else if (item == 4)
            PICK_AS(uint32_t);
        else
            PICK_AS(uint64_t);
        advance(&a, index);
    }
}

#endif
