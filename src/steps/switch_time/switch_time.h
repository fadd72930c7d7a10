#ifndef VXM_STEPS_SWITCH_TIME_H
#define VXM_STEPS_SWITCH_TIME_H

#include "steps/step.h"
#include "steps/switch_time/switch_time_shared.h"

/* Only the 64-bit ones exist. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_switch_scan);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_switch_pick);

/* How many frames the times of `switch-time` count, if the value is those, or comes from them by
 * steps that keep the scale; else 0. */
int64_t vxm_frames_of_switch_times(const vxm_value *value);

#endif
