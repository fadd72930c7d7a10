/* The arithmetic of gridding that all back ends share. It follows fft_simd.h or fft_gpu.h. */
#ifndef VXM_STEPS_RECONSTRUCT_GRIDDING_H
#define VXM_STEPS_RECONSTRUCT_GRIDDING_H

#include "steps/reconstruct/fourier_shared.h"

/* 0 from a distance of 2 on. */
INLINE fft_real kernel_weight(fft_real distance)
{
    const fft_real t = FFT_MAX(FFT_FMA(-distance, distance, FFT_SPLAT(4.0F)), FFT_SPLAT(0.0F));
    fft_real sum = FFT_FMA(FFT_SPLAT(VXM_KERNEL_5), t, FFT_SPLAT(VXM_KERNEL_4));
    sum = FFT_FMA(sum, t, FFT_SPLAT(VXM_KERNEL_3));
    sum = FFT_FMA(sum, t, FFT_SPLAT(VXM_KERNEL_2));
    return FFT_FMA(sum, t, FFT_SPLAT(VXM_KERNEL_1)) * t;
}

/* Element `i` of a line's transform, from the line's points, which start at v = -H - 1. */
INLINE fft_value folded_point(GLOBAL const fft_value *points, GLOBAL const vxm_complex *phases,
                              int half_size, int i)
{
    const fft_value own = complex_multiply(points[i + 1], phases[i + 1]);
    const int other = i < 2 ? i + 1 + 2 * half_size : i == 2 * half_size - 1 ? 0 : -1;
    return other < 0 ? own : complex_add(own, complex_multiply(points[other], phases[other]));
}

/* Frequency `u` of a row, from its values in the transformed lines, which start at u = -1 and lie
 * `pitch` apart. The row is real, so what lies at -u, or at 2H - u, adds its conjugate. */
INLINE fft_value folded_frequency(GLOBAL const fft_value *values, int64_t pitch,
                                  GLOBAL const vxm_complex *phases, int half_size, int u)
{
    phases += half_size + 1;
    const fft_value own = complex_multiply(values[(u + 1) * pitch], phases[u]);
    if (u > 1 && u < half_size - 1)
        return own;
    const int other = u <= 1 ? -u : 2 * half_size - u;
    return complex_add(own,
                       conjugate(complex_multiply(values[(other + 1) * pitch], phases[other])));
}

#endif
