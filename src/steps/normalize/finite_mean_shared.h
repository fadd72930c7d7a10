/* What the back ends of the mean of finite values share. A reduction leaves two float64 in place of
 * its axis: the sum of the finite values, taken in order, and their count. */
#ifndef VXM_STEPS_FINITE_MEAN_SHARED_H
#define VXM_STEPS_FINITE_MEAN_SHARED_H

#include "kernel/shared.h"

typedef struct vxm_finite_mean {
    double scale; /* the mean is multiplied by this */
    int32_t axis;
    int32_t zero_is_none; /* a mean of 0 becomes NaN, like that of no values */
} vxm_finite_mean;

typedef struct vxm_finite_mean_arguments {
    vxm_finite_mean mean;
    vxm_layout in, out;
    int64_t in_step, out_step;
    uint32_t count[VXM_AXES];
    int32_t depth, in_type;
} vxm_finite_mean_arguments;

#ifdef VXM_BITS
#include "kernel/scalar.h"

/* With a scale of as many as were summed, this is the sum itself, with no rounding. */
INLINE double scaled_mean(const vxm_finite_mean *mean, double sum, double count)
{
    const double value = count == mean->scale ? sum : sum / count * mean->scale;
    return !is_finite(value) || (mean->zero_is_none && value == 0) ? quiet_nan() : value;
}

#endif
#endif
