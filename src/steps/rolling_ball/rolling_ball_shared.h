/* A frame is smoothed and shrunk to the minima of blocks, its cells. Those are opened with the cap
 * of a ball: eroded to the heights of its centres, which may lie outside the frame, and dilated
 * again. The background is then enlarged linearly. All is in float32 and without fused
 * multiply-adds, in the order that gives ImageJ's bits. */
#ifndef VXM_STEPS_ROLLING_BALL_SHARED_H
#define VXM_STEPS_ROLLING_BALL_SHARED_H

#include "kernel/shared.h"

/* Of a GPU's thread. At least that many rows of cells are rolled. */
enum { VXM_BALL_ROWS = 8 };

/* The node's table, which the cap follows: a square that reaches `reach` cells from its middle. */
typedef struct vxm_ball {
    int32_t shrink, reach, is_light, smooths, subtracts, unused;
} vxm_ball;

/* Pairs are for y and x. The scratch buffer has three arrays of the same strides, which start at
 * the cell `first_cell`: the minima, the centres, and the background. */
typedef struct vxm_ball_arguments {
    vxm_items items;
    vxm_ball ball;
    vxm_layout in, out;
    int64_t stride[VXM_AXES], cells, cap, rolled_rows;
    int64_t length[2], first_in[2], held[2], first_out[2], first_cell[2];
    int32_t type, dilates;
} vxm_ball_arguments;

#endif
