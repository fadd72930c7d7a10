#ifndef VXM_STEPS_CURVES_FRAME_MEANS_H
#define VXM_STEPS_CURVES_FRAME_MEANS_H

#include "steps/step.h"

// clang-format off
#define VXM_MEANS_MASK_PARAMETER                                   \
    {.name = "mask", .kind = VXM_OPERAND, .is_placed = true,       \
     .help = "Take the means only where this image is true."}
// clang-format on

/* Replaces the image by the float64 mean of the finite voxels of each frame or, if it has both t
 * and z, of each volume. The means are NaN where there are none. `rectangle` is NULL, or two
 * arguments with slices of y and x. */
vxm_status vxm_add_frame_means(vxm_value **image, const vxm_argument *mask,
                               const vxm_argument *rectangle, vxm_error *error);

#endif
