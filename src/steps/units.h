/* Turns arguments that are given in a unit of length into voxels. */
#ifndef VXM_STEPS_UNITS_H
#define VXM_STEPS_UNITS_H

#include "steps/step.h"

/* Converts each of the step's arguments that has a unit with the voxel size of `image`, and then
 * checks them as the parser checks plain numbers. Sizes and sigmas become three numbers. */
vxm_status vxm_convert_lengths(const vxm_step *step, const vxm_value *image, vxm_argument *values,
                               vxm_error *error);
/* For a step that uses the spacing along that axis itself: warns if the file only implies it. */
vxm_status vxm_warn_if_implied(const vxm_value *value, int axis, vxm_error *error);

#endif
