#ifndef VXM_STEPS_PROJECT_H
#define VXM_STEPS_PROJECT_H

#include "steps/project/project_shared.h"
#include "steps/step.h"

/* The node's table is a vxm_projection. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_project_take);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_project_finish);

static inline bool vxm_projection_sums(int op)
{
    return op == VXM_SUM || op == VXM_MEAN || op == VXM_STD;
}

/* The CPU finds the medians of this many bytes of keys side by side. */
enum { VXM_MEDIAN_ROW_BYTES = 256 };

/* How many columns that is for a whole axis of `length`: fewer when they would be very long. */
static inline int64_t vxm_median_columns(int64_t length, int bits)
{
    return vxm_clamp(VXM_MIB / length, bits / 8, VXM_MEDIAN_ROW_BYTES) / (bits / 8);
}

/* The axis along which the CPU's vectors run. */
static inline int vxm_project_row_axis(const vxm_projection *projection)
{
    return projection->axis == VXM_X ? VXM_Y : VXM_X;
}

#endif
