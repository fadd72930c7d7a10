/* The ways in that tests need and the public header does not offer. */
#ifndef VXM_RUN_TESTING_H
#define VXM_RUN_TESTING_H

#include "device/device.h"

/* A context with one worker for each of these devices, whatever options->devices says. It closes
 * them when it is freed, or when this call fails. */
vxm_status vxm_context_adopt(const vxm_context_options *options, vxm_device *const *devices,
                             size_t count, vxm_context **context, vxm_error *error);

#endif
