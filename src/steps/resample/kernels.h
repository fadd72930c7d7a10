/* The operators of a node that resamples, and its table. */
#ifndef VXM_STEPS_RESAMPLE_KERNELS_H
#define VXM_STEPS_RESAMPLE_KERNELS_H

#include "graph/operator.h"
#include "steps/resample/warp_shared.h"

typedef struct vxm_warp_table {
    vxm_mapping mapping;
    vxm_affine_access accesses[3];
    double fill;
    int interpolation;
    bool repeats_edges;
    bool moves[3]; /* z, y and x */
    /* From a frame's shifts to those of the next along each axis, in bytes. */
    int64_t shift_strides[VXM_AXES];
    int64_t frame_count; /* 0 unless each has its own shifts */
    int64_t shifts[][3];
} vxm_warp_table;

extern const vxm_operator vxm_interpolating, vxm_picking_nearest;

/* A number of voxels as a position. */
static inline int64_t vxm_fixed_position(double voxels)
{
    return llround(voxels * 0x1p32);
}

typedef vxm_status vxm_warp_fn(const vxm_call *call, const vxm_warp *warp, int tap_count,
                               vxm_error *error);
VXM_SIMD_VERSIONS(vxm_warp_fn, vxm_warp_on_cpu);

#endif
