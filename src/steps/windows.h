/* Windows that are a box, given by its size, or a ball, given by its radius. */
#ifndef VXM_STEPS_WINDOWS_H
#define VXM_STEPS_WINDOWS_H

#include "steps/step.h"

enum { VXM_LARGEST_BALL_RADIUS = 511 };

/* A step's first two parameters. */
enum { VXM_BOX_SIZE, VXM_BALL_RADIUS };
// clang-format off
#define VXM_WINDOW_PARAMETERS                                                                    \
    {.name = "size", .kind = VXM_SIZES, .length = VXM_ODD_LENGTH, .lowest = 1, .highest = 65535, \
     .bare = true,                                                                               \
     .help = "The odd width of a box: one number for y and x, or y,x, or z,y,x. With a unit, as " \
             "in 2um, one number is for z too."},                                                \
    {.name = "radius", .kind = VXM_SIGMAS, .length = VXM_EXACT_LENGTH,                           \
     .highest = VXM_LARGEST_BALL_RADIUS,                                                         \
     .help = "Instead of a box, a ball: the voxels with sum((d / r)^2) <= 1. One number is a "   \
             "disc in each frame, and 1,1,1 or 2um a ball."}
// clang-format on

typedef struct vxm_window_shape {
    bool is_ball;
    double radius[3]; /* along z, y and x; whole numbers for a box */
} vxm_window_shape;

/* Checks that just one of the two parameters is given, and that a size is odd. */
vxm_status vxm_check_window(const vxm_argument *values, vxm_error *error);
vxm_status vxm_window_shape_of(const vxm_value *image, const vxm_argument *values,
                               vxm_window_shape *shape, vxm_error *error);
/* How far the window extends along one of its three axes. */
int32_t vxm_window_reach(const vxm_window_shape *shape, int w);
/* How far its row at these distances from the middle extends along x; -1 if there is no such row.
 */
int32_t vxm_row_reach(const vxm_window_shape *shape, int32_t z, int32_t y);

#endif
