#ifndef VXM_STEPS_MEDIAN_OUTLIERS_H
#define VXM_STEPS_MEDIAN_OUTLIERS_H

#include "steps/median/median.h"
#include "steps/median/outliers_shared.h"

/* The node's table. The median's kernels read just its start. */
typedef struct vxm_outliers {
    vxm_median median;
    vxm_comparison comparison;
    uint64_t tally[VXM_OUTLIER_COUNTS];
} vxm_outliers;

/* The input's voxel for each of the call's outputs. */
vxm_view vxm_window_centres(const vxm_call *call);
/* The sum of the indices of the call's first row in the whole image, modulo the period. */
int32_t vxm_comparison_phase(const vxm_call *call);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_compare_outliers); /* only the 32-bit ones exist */

#endif
