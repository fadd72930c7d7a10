#ifndef VXM_STEPS_MAP_H
#define VXM_STEPS_MAP_H

#include "graph/operator.h"

vxm_kernel vxm_map_cpu, vxm_map_gpu;
VXM_SIMD_VERSIONS(vxm_kernel, vxm_map);

#endif
