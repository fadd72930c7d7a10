/* The node for a list of channels that is no slice, such as 2,0,1. */
#ifndef VXM_STEPS_CROP_GATHER_H
#define VXM_STEPS_CROP_GATHER_H

#include "steps/step.h"

/* Replaces `*image` by these of its channels, in this order. */
vxm_status vxm_gather_channels(vxm_value **image, const int64_t *channels, int count,
                               vxm_error *error);

#endif
