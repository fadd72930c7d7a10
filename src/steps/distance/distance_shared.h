/* The exact distance transform, one axis at a time: along each line, the lower envelope of the
 * parabolas of its voxels, after Meijster, Roerdink and Hesselink.
 *
 * Squared distances are integers, with a weight for each axis, so no rounding depends on where a
 * line was cut. Between the axes a voxel is a cell: that squared distance or, if labels are
 * carried, a label in the low half. Above the label is the squared distance if that is small
 * enough, and otherwise 16 bits for its offset along each of two axes. */
#ifndef VXM_STEPS_DISTANCE_SHARED_H
#define VXM_STEPS_DISTANCE_SHARED_H

#include "kernel/shared.h"

enum { VXM_LONGEST_LABEL_REACH = 65535 };
/* Of a thread of search_lines, which keeps them in registers. */
#define VXM_NEARBY_OUTPUTS (256 / VXM_BITS)

/* What the distances are measured to. */
enum { VXM_TO_FALSE, VXM_TO_TRUE, VXM_TO_LABELS };

typedef struct vxm_distancing {
    uint64_t weights[3]; /* in the order in which the axes are taken */
    uint64_t limit;      /* larger squared distances count as infinite */
    double unit;         /* the length that has a squared distance of 1 */
    float farthest;      /* the result where the distance is infinite */
    int32_t target, axis, turn, is_last, has_offsets;
} vxm_distancing;

typedef struct vxm_distance_arguments {
    vxm_items items;
    vxm_distancing distancing;
    vxm_layout in, out;
    int64_t in_step, out_step;
    uint64_t weight;
    int64_t left_over;          /* the offset in a GPU's scratch buffer of a flag for each line */
    int32_t length, first, end; /* of a line, and the positions in it of the outputs */
    int32_t reach;              /* voxels further along it are beyond the limit */
} vxm_distance_arguments;

#endif
