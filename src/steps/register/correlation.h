/* The node that finds each frame's shift from its reference. */
#ifndef VXM_STEPS_REGISTER_CORRELATION_H
#define VXM_STEPS_REGISTER_CORRELATION_H

#include "steps/register/correlation_shared.h"
#include "steps/step.h"

typedef struct vxm_correlation_settings {
    int frame_axis;
    int64_t limits[3]; /* of the shifts along z, y and x, at most half a region */
    double smooth;
    int upsample;
} vxm_correlation_settings;

/* Replaces regions by VXM_SHIFT_FIGURES float64 along x for each. `references` has one for each,
 * or one for all. */
vxm_status vxm_add_correlation(vxm_value **regions, vxm_value *references,
                               const vxm_correlation_settings *settings, vxm_error *error);

vxm_correlation_places vxm_place_correlation(const vxm_node *node, const int64_t *out,
                                             int thread_count);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_correlate); /* only the 32-bit ones exist */

#endif
