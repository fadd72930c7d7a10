/* Channels by name. */
#ifndef VXM_STEPS_CHANNELS_H
#define VXM_STEPS_CHANNELS_H

#include "steps/step.h"

/* Turns the names in an argument of the kind VXM_CHANNELS into indices of `image`. Afterwards it is
 * a slice or, if its `count` is not 0, a list of indices that are within the axis. */
vxm_status vxm_resolve_channels(const vxm_value *image, vxm_argument *value, vxm_error *error);

#endif
