/* What `outliers` does after the median's kernel: it compares that kernel's results with the input,
 * to count the voxels that were replaced and, for a relative threshold, to choose them. */
#ifndef VXM_STEPS_MEDIAN_OUTLIERS_SHARED_H
#define VXM_STEPS_MEDIAN_OUTLIERS_SHARED_H

#include "steps/median/median_shared.h"

enum { VXM_REPLACED, VXM_COMPARED, VXM_OUTLIER_COUNTS };

typedef struct vxm_comparison {
    /* The shares of the median by which a voxel may lie above and below it; infinite for a side on
     * which none is replaced. Without `is_relative` the median's kernel has chosen already. */
    double above, below;
    int32_t is_relative;
    /* Only rows whose indices add up to a multiple of this are compared. 1 with `is_relative`. */
    int32_t period;
} vxm_comparison;

typedef struct vxm_comparison_arguments {
    vxm_comparison comparison;
    vxm_layout centres, out;
    int64_t counts;           /* where the tally lies in the table */
    uint32_t count[VXM_AXES]; /* with y in compared rows, and x in warps */
    int32_t phase;            /* the sum of the first row's indices, modulo the period */
    int32_t type, height, width;
} vxm_comparison_arguments;

INLINE bool vxm_is_relative_outlier(double centre, double middle, const vxm_comparison *comparison)
{
    const double excess = centre - middle, scale = fabs(middle);
    return (excess > comparison->above * scale) | (-excess > comparison->below * scale);
}

/* The first row of a frame that is compared, given the sum of the indices of its row 0. */
INLINE int32_t vxm_first_compared_row(uint32_t sum, int32_t period)
{
    return (period - (int32_t)(sum % (uint32_t)period)) % period;
}

#endif
