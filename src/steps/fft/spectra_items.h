/* For item kernels on the volumes of spectra_shared.h. An fft_value is a group of columns. */
#ifndef VXM_STEPS_FFT_SPECTRA_ITEMS_H
#define VXM_STEPS_FFT_SPECTRA_ITEMS_H

#include "kernel/items.h"
#include "steps/fft/spectra_shared.h"

#ifdef VXM_ON_GPU
#include "steps/fft/fft_gpu.h"
#define LANE(group, i) (group)
#define FLOAT_GROUP(floats) (*(floats))
#else
/* In brackets, so that they are not pasted into a GPU's source. */
#include <steps/fft/fft_simd.h>
#include <steps/fft/spectra.h>
#define LANE(group, i) (group)[i]
#define FLOAT_GROUP(floats) load_vector((const char *)(floats), VXM_FLOAT32)
#endif

INLINE GLOBAL fft_value *spectra_row(GLOBAL char *scratch, const vxm_spectra *spectra,
                                     int64_t volume, int64_t plane, int64_t row)
{
    return (GLOBAL fft_value *)(scratch + spectra->offset +
                                (volume * spectra->stride[0] + plane * spectra->stride[1] +
                                 row * spectra->stride[2]) *
                                    (int64_t)sizeof(vxm_complex));
}

/* One number of a row. */
INLINE vxm_complex column_of(GLOBAL const fft_value *row, uint32_t column)
{
    vxm_complex value;
    value.re = LANE(row[column / GROUP].re, column % GROUP);
    value.im = LANE(row[column / GROUP].im, column % GROUP);
    return value;
}

INLINE fft_value complex_zero(void)
{
    return complex_of(FFT_SPLAT(0.0F), FFT_SPLAT(0.0F));
}

/* sum + a * conjugate(b) */
INLINE fft_value add_conjugate_product(fft_value sum, fft_value a, fft_value b)
{
    return complex_of(FFT_FMA(a.im, b.im, FFT_FMA(a.re, b.re, sum.re)),
                      FFT_FMA(-a.re, b.im, FFT_FMA(a.im, b.re, sum.im)));
}

#endif
