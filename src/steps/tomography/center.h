/* Finding the axis of rotation for a step that needs it. */
#ifndef VXM_STEPS_TOMOGRAPHY_CENTER_H
#define VXM_STEPS_TOMOGRAPHY_CENTER_H

#include "steps/tomography/views.h"

typedef struct vxm_found_center {
    double center;
    /* Whether the sample reaches past the detector's first and last column. */
    bool overflows[2];
} vxm_found_center;

/* Searches the projections as they were before any remove-stripes. It reports the found number
 * `center`, warns of a poor score and refuses a bad one. `decides_shape` says whether the shape of
 * the caller's result depends on the answer. Until the job has run the search (see graph/search.h),
 * it gives the detector's middle. */
vxm_status vxm_find_center(vxm_value *projections, const vxm_views *views, bool decides_shape,
                           vxm_found_center *found, vxm_error *error);

/* Only the `overflows` of that search, for a caller that knows the centre. They are false if the
 * views show no sample. */
vxm_status vxm_find_overflow(vxm_value *projections, const vxm_views *views, bool decides_shape,
                             bool *overflows, vxm_error *error);

#endif
