/* What the ramp filter does to the frequencies k and n - k of a row that was transformed as n
 * complex numbers. It follows fft_simd.h or fft_gpu.h. */
#ifndef VXM_STEPS_RECONSTRUCT_RAMP_SPECTRUM_H
#define VXM_STEPS_RECONSTRUCT_RAMP_SPECTRUM_H

#include "steps/reconstruct/ramp_shared.h"

/* Folding these three steps into one pair of factors would round away the low frequencies. */
INLINE void filter_pair(fft_value *low, fft_value *high, GLOBAL const vxm_fft *fft,
                        GLOBAL const vxm_complex *response, int k)
{
    const vxm_complex turn = vxm_fft_turns(fft)[k];
    untangle(low, high, turn);
    *low = complex_scale(*low, response[k].re);
    *high = complex_scale(*high, response[fft->length - k].re);
    tangle(low, high, turn);
}

INLINE fft_value weighted(fft_value value, vxm_complex response, fft_value weights)
{
    value = complex_multiply(value, response);
    return complex_of(value.re * weights.re, value.im * weights.im);
}

INLINE void transform_pair(fft_value *low, fft_value *high, GLOBAL const vxm_fft *fft,
                           GLOBAL const vxm_complex *response, int k, fft_value weights)
{
    untangle(low, high, vxm_fft_turns(fft)[k]);
    *low = weighted(*low, response[k], weights);
    *high = weighted(*high, response[fft->length - k], weights);
}

#endif
