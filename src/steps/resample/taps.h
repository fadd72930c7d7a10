/* The taps of one output voxel. Its value is the fill's share, plus each tap whose weight is not 0,
 * by a fused multiply-add in raster order. */
#ifndef VXM_STEPS_RESAMPLE_TAPS_H
#define VXM_STEPS_RESAMPLE_TAPS_H

#include "kernel/scalar.h"
#include "steps/resample/warp_shared.h"

enum { MAX_TAPS = 4 };

/* Along one axis. A tap outside the input has the weight 0, unless edges are repeated. */
typedef struct axis_taps {
    real weights[MAX_TAPS];
    int64_t offsets[MAX_TAPS];
    real inside; /* the sum of the weights */
    bool is_cut; /* a tap that had a weight lies outside */
} axis_taps;

/* `index` counts from the view's first voxel. */
INLINE int64_t position_at(const vxm_warp *a, const vxm_warp_axis *axis, GLOBAL const char *table,
                           const uint32_t *index)
{
    int64_t position = axis->offset, shift = a->shifts.offset;
    UNROLL
    for (int w = 0; w < 3; w++)
        position += vxm_term(axis->slopes[w], a->first[w] + index[VXM_Z + w]);
    if (shift < 0 || axis->place < 0)
        return position;
    UNROLL
    for (int outer = 0; outer <= VXM_Z; outer++)
        shift += a->shifts.stride[outer] * index[outer];
    return position + ((GLOBAL const int64_t *)(table + shift))[axis->place];
}

/* It has 24 bits, so that 1 less it is exact too. */
INLINE real fraction_of(int64_t position)
{
    return (real)(int32_t)((uint32_t)position >> 8) * (real)0x1p-24;
}

INLINE int32_t first_tap(int64_t position, const int count)
{
    return (int32_t)(position >> 32) - (count == 4);
}

/* Tap k of one, two or four. The last are Catmull and Rom's. */
INLINE real tap_weight(real t, const int k, const int count)
{
    if (count < 4)
        return count == 1 ? 1 : k ? t : 1 - t;
    const real near = k < 2 ? t : 1 - t, far = 1 - near;
    return k == 0 || k == 3 ? (real)-0.5 * near * far * far
                            : 1 + near * near * ((real)1.5 * near - (real)2.5);
}

INLINE axis_taps taps_at(const vxm_warp *a, const vxm_warp_axis *axis, int64_t position,
                         const int count)
{
    axis_taps taps = {{0}, {0}, 0, false};
    UNROLL
    for (int k = 0; k < count; k++) {
        const int32_t index = first_tap(position, count) + k;
        const int32_t nearest = index < 0 ? 0 : index < axis->length ? index : axis->length - 1;
        const real weight = tap_weight(fraction_of(position), k, count);
        const bool is_filled = nearest != index && !a->repeats_edges;
        taps.is_cut |= is_filled && weight != 0;
        taps.weights[k] = is_filled ? 0 : weight;
        taps.inside += taps.weights[k];
        taps.offsets[k] = (nearest - axis->first_held) * axis->stride;
    }
    return taps;
}

INLINE real share_of_fill(const vxm_warp *a, const axis_taps *taps)
{
    return taps[0].is_cut || taps[1].is_cut || taps[2].is_cut
               ? AS_REAL(a->fill) * (1 - taps[0].inside * taps[1].inside * taps[2].inside)
               : 0;
}

#endif
