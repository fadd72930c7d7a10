#ifndef VXM_STEPS_FILL_NAN_H
#define VXM_STEPS_FILL_NAN_H

#include "steps/fill_nan/fill_nan_shared.h"
#include "steps/step.h"

VXM_SIMD_VERSIONS(vxm_kernel, vxm_fill_with_medians);

#endif
