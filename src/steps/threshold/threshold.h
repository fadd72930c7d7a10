#ifndef VXM_STEPS_THRESHOLD_H
#define VXM_STEPS_THRESHOLD_H

#include "steps/step.h"

/* Replaces `*image` by the mask above Otsu's threshold. `per` is as the step's parameter. */
vxm_status vxm_threshold_by_otsu(vxm_value **image, const char *per, vxm_error *error);

#endif
