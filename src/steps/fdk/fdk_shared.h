/* What the host and the kernels of fdk share. Lengths are in voxels. */
#ifndef VXM_STEPS_FDK_SHARED_H
#define VXM_STEPS_FDK_SHARED_H

#include "kernel/shared.h"

/* A voxel's row on the detector is in fixed point. It can then be stepped from slice to slice, and
 * is the same wherever a tile starts. */
enum { VXM_ROW_BITS = 23, VXM_ONE_ROW = 1 << VXM_ROW_BITS };

/* A GPU's block makes a square of pixels in so many slices, from at most so many views a launch. */
enum { VXM_CONE_SIDE = 16, VXM_CONE_SLICES = 32, VXM_CONE_VIEWS = 128 };

typedef struct vxm_cone_view {
    float cosine, sine;
} vxm_cone_view;

/* Some views of one scan, and a box of its volume. Offsets and strides are in bytes. */
typedef struct vxm_cone_arguments {
    int64_t flag, views; /* in the table; the latter is of the first view to take */
    int64_t in, in_view, in_row;
    int64_t sums, sums_slice, sums_row;
    int64_t central_row; /* in fixed point */
    int32_t view_count, height, width;
    int32_t first_held, held_rows; /* the detector's rows that `in` has */
    int32_t first_slice, slices, rows, columns;
    float left, top; /* the x and y of the box's first pixel */
    float center, source_distance;
    float least_gain, most_gain; /* the limits of the magnification, which the planner relies on */
    int32_t unused;
} vxm_cone_arguments;

#endif
