/* What the GPU kernels of remove-stripes share. */
#ifndef VXM_STEPS_STRIPES_GPU_H
#define VXM_STEPS_STRIPES_GPU_H

#include "kernel/gpu.h"

/* Loops are unrolled to keep arrays in a GPU's registers. A CPU has too few for that, and its
 * OpenCL driver would take twice as long to compile. */
#if defined(__OPENCL_VERSION__) && (defined(__x86_64__) || defined(__aarch64__))
#undef UNROLL
#define UNROLL NO_UNROLL
#endif

/* `sinograms` are the view's counts, with 1 along z and x. */
INLINE int64_t sinogram_offset(const vxm_layout *layout, const uint32_t *sinograms, uint32_t number)
{
    uint32_t index[VXM_AXES];
    unflatten(number, sinograms, index);
    return offset_at(layout, index);
}

/* The flag is the only word of the table that a kernel writes, and none reads it. */
INLINE void refuse_input(GLOBAL const char *table, int64_t flag)
{
    ATOMIC_MAX((GLOBAL uint32_t *)(table + flag), 1U);
}

#endif
