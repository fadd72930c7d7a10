/* Where an output voxel lies in the input, and the weights of its taps, for every back end.
 *
 * Positions are integers with 32 bits of fraction. Each output index adds a term that depends on it
 * alone, so no tile's corner enters a position, and none is off by more than 2^-24 at any size. */
#ifndef VXM_STEPS_RESAMPLE_WARP_SHARED_H
#define VXM_STEPS_RESAMPLE_WARP_SHARED_H

#include "kernel/shared.h"

enum { VXM_LINEAR_TAPS, VXM_NEAREST_TAP, VXM_CUBIC_TAPS };

/* An entry of the matrix, with 32 more bits of fraction in `low`. */
typedef struct vxm_slope {
    int64_t high;
    uint32_t low, unused;
} vxm_slope;

/* One of the input's axes along which the taps lie. Any other just follows the output. */
typedef struct vxm_warp_axis {
    vxm_slope slopes[3]; /* by the output's z, y and x */
    int64_t offset;
    int64_t stride;
    int32_t length, first_held, held;
    int32_t place; /* among a frame's three shifts; -1 for an axis that only fills up the list */
} vxm_warp_axis;

typedef struct vxm_warp {
    /* The moving axes come last, and the others have one voxel, at position 0. */
    vxm_warp_axis axes[3];
    vxm_layout in, out; /* `in` has no strides along the moving axes */
    /* From the table's buffer to the three int64 that a frame adds to its positions. Its offset is
     * negative if there are none. */
    vxm_layout shifts;
    vxm_epilogue epilogue;
    double fill;
    uint64_t fill_bits; /* as a voxel of the input's type */
    uint32_t first[3];  /* of the output, along z, y and x */
    uint32_t count[VXM_AXES];
    int32_t moving_count, repeats_edges, in_type;
    /* A GPU's block is 2^lane_bits threads along x, and the others along the axis `across`. Each
     * takes a batch of voxels that lie `run_step` apart along the axis `run`. */
    uint32_t blocks[VXM_AXES];
    int32_t lane_bits, across, run, run_step;
} vxm_warp;

INLINE int64_t vxm_term(vxm_slope slope, uint32_t index)
{
    return slope.high * index + (int64_t)((uint64_t)slope.low * index >> 32);
}

#endif
