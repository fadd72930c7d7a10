/* Cone-beam back-projection on the CPU, and the weights that come before the ramp filter. */
#ifndef VXM_STEPS_FDK_H
#define VXM_STEPS_FDK_H

#include "steps/fdk/fdk_shared.h"
#include "steps/tomography/scan.h"

/* The CPU takes at most this many views at a time, and turns them so that columns are adjacent. */
enum { VXM_TURNED_VIEWS = 32 };

/* The floats of such a column. Two of the widest vectors can be read from its last row on. */
static inline int64_t vxm_turned_pitch(int64_t rows)
{
    return rows + 33;
}

/* Adds the views to the sums in call->state. */
typedef vxm_status vxm_cone_kernel(const vxm_call *call, const vxm_cone_arguments *cone,
                                   vxm_error *error);
VXM_SIMD_VERSIONS(vxm_cone_kernel, vxm_back_project_cone);

/* Multiplies each ray by the cosine of its angle to the central one, for each axis of a sweep. A
 * half acquisition is also tapered, and widened by zeros on its short side: `zeros` gets the number
 * of columns that come before the detector's first. */
vxm_status vxm_weigh_cone(const vxm_scan *scan, vxm_value **image, int64_t *zeros,
                          vxm_error *error);

#endif
