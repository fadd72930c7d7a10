#ifndef VXM_STEPS_STRIPES_WAVELET_H
#define VXM_STEPS_STRIPES_WAVELET_H

#include "steps/stripes/stripes.h"
#include "steps/stripes/wavelet_shared.h"

/* Gives a node of vxm_wavelet_operator its table. */
vxm_status vxm_set_up_wavelet(vxm_node *node, double sigma, int depth, vxm_error *error);
extern const vxm_operator vxm_wavelet_operator;

/* On the CPU, scratch memory holds the profiles of the sinograms that are taken at once, and then a
 * row of this many values for each thread. */
static inline int64_t vxm_wavelet_room(const vxm_wavelet *wavelet)
{
    return vxm_round_up(2 * (wavelet->width[0] + VXM_WAVELET_TAPS), 16);
}

VXM_SIMD_VERSIONS(vxm_kernel, vxm_wavelet_on_cpu); /* only the 32-bit ones exist */

#endif
