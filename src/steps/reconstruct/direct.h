#ifndef VXM_STEPS_RECONSTRUCT_DIRECT_H
#define VXM_STEPS_RECONSTRUCT_DIRECT_H

#include "graph/operator.h"
#include "steps/reconstruct/direct_shared.h"

enum {
    VXM_DIRECT_CPU_SLICES = 4, /* that share a vector of weights */
    VXM_DIRECT_CPU_TILES = 4   /* along each side of a task */
};

/* A thread's scratch memory, for the sums of one task. */
static inline int64_t vxm_direct_task_bytes(void)
{
    const int64_t side = (int64_t)VXM_DIRECT_CPU_TILES * VXM_DIRECT_TILE;
    return side * side * VXM_DIRECT_CPU_SLICES * (int64_t)sizeof(float);
}

typedef vxm_status vxm_direct_kernel(const vxm_call *call, const vxm_direct_arguments *arguments,
                                     vxm_error *error);
VXM_SIMD_VERSIONS(vxm_direct_kernel, vxm_back_project);

#endif
