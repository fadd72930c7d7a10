#ifndef VXM_STEPS_MAP_H
#define VXM_STEPS_MAP_H

#include "steps/step.h"

VXM_SIMD_VERSIONS(vxm_kernel, vxm_map);

#endif
