#ifndef VXM_STEPS_RECONSTRUCT_MASK_H
#define VXM_STEPS_RECONSTRUCT_MASK_H

#include "steps/tomography/scan.h"

/* Sets the pixels of the slices that some view does not see to `outside`. */
vxm_status vxm_add_mask(const vxm_scan *scan, float outside, vxm_value **slices, vxm_error *error);

#endif
