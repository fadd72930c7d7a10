#ifndef VXM_STEPS_FINITE_MEAN_H
#define VXM_STEPS_FINITE_MEAN_H

#include "steps/normalize/finite_mean_shared.h"
#include "steps/step.h"

/* Replaces the image by its float64 mean along mean.axis, and then along those of the axes
 * `further` that it has. Only finite values count; without any, the mean is NaN. */
vxm_status vxm_add_finite_mean(vxm_value **image, vxm_finite_mean mean, const char *further,
                               vxm_error *error);

/* The node's table is a vxm_finite_mean. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_sum_finite);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_divide_by_count);

#endif
