#ifndef VXM_STEPS_SWITCH_TIME_H
#define VXM_STEPS_SWITCH_TIME_H

#include "steps/step.h"
#include "steps/switch_time/switch_time_shared.h"

/* Only the 64-bit ones exist. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_switch_scan);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_switch_pick);

#endif
