#ifndef VXM_STEPS_BILATERAL_H
#define VXM_STEPS_BILATERAL_H

#include "steps/bilateral/bilateral_shared.h"
#include "steps/step.h"

/* Beyond that radius, float32 sums could pass the accuracy promised. */
enum { VXM_BILATERAL_STRIP = 512, VXM_LARGEST_FLOAT32_RADIUS = 40 };

/* The bytes of one of the lines that a CPU lane keeps, one for each row of the window. */
static inline int64_t vxm_bilateral_pitch(const vxm_bilateral *filter, const int64_t *out)
{
    return vxm_round_up((vxm_min(out[VXM_X], VXM_BILATERAL_STRIP) + 2 * filter->radius[1]) * 4,
                        128) +
           320;
}

/* Every output, as if the border were not `flip`. Only the 32-bit ones exist. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_bilateral_frames);

typedef vxm_status vxm_bilateral_part_fn(const vxm_call *call, const vxm_bilateral_part *part,
                                         const vxm_indices *indices, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_bilateral_part_fn, vxm_bilateral_pixels);

#endif
