#ifndef VXM_STEPS_RECONSTRUCT_FOURIER_H
#define VXM_STEPS_RECONSTRUCT_FOURIER_H

#include "steps/fft/fft.h"
#include "steps/reconstruct/fourier_shared.h"

/* The elements of a CPU thread's line: the grid's, and room for the kernel's reach on both sides.
 */
static inline int64_t vxm_strip_length(const vxm_gridding *gridding)
{
    return 2 * (int64_t)gridding->half_size + 6;
}

typedef vxm_status vxm_fourier_kernel(const vxm_call *call, const vxm_fourier_arguments *arguments,
                                      vxm_error *error);
VXM_SIMD_VERSIONS(vxm_fourier_kernel, vxm_invert_spokes);

#endif
