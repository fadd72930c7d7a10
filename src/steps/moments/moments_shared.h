/* The mean and variance of a window, from the sums of its voxels' differences from the middle one
 * and of their squares. So an offset in the data cancels nothing. Integers of up to 16 bits are
 * summed in int64, and all else in float64, in an order that no tile changes.
 *
 * The voxels are first laid out with their borders. A ball then takes one turn over its rows. A box
 * takes one along each axis, in which the sums of the turn before are moved to the new middle. */
#ifndef VXM_STEPS_MOMENTS_SHARED_H
#define VXM_STEPS_MOMENTS_SHARED_H

#include "kernel/shared.h"

enum { VXM_WINDOW_MEAN, VXM_WINDOW_VARIANCE, VXM_WINDOW_STD };

/* Voxels that lie at equal steps from one at these offsets from the window's middle. */
typedef struct vxm_moment_line {
    int32_t z, y, x, count;
} vxm_moment_line;

typedef struct vxm_moment_arguments {
    vxm_items items;
    int32_t in_type, out_type;
    vxm_layout in, out;
    vxm_window window[3];
    int64_t stride[VXM_AXES];  /* in the scratch buffer's arrays */
    int64_t corner;            /* the place there of the turn's first output */
    int64_t sums, next_sums;   /* offsets of pairs of arrays; the first is -1 in the first turn */
    int64_t cells;             /* of an array */
    int64_t lines, step;       /* their offset in the table buffer; from one voxel to the next */
    int64_t each_count, count; /* the voxels behind each of the earlier sums, and behind the new */
    int32_t line_count, is_last, result, unused;
} vxm_moment_arguments;

#endif
