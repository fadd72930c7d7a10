/* What is known of the detector whose projections have come through the steps before. */
#ifndef VXM_STEPS_RECONSTRUCT_DETECTOR_H
#define VXM_STEPS_RECONSTRUCT_DETECTOR_H

#include "steps/step.h"

typedef struct vxm_detector {
    double pixel;      /* its width in micrometres; 0 if unknown */
    bool is_at_sample; /* that width is already divided by the magnification */
    double aspect;     /* a pixel's height over its width */
    double middle_row; /* of the whole detector, counted among the rows that are left */
} vxm_detector;

vxm_detector vxm_detector_of(const vxm_value *projections);

/* Whether the projections come from flatfield with nothing between that could be a logarithm. */
bool vxm_is_transmission(const vxm_value *projections);

#endif
