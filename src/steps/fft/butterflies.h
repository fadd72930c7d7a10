/* Complex arithmetic and the butterflies, written once so that every back end rounds alike.
 * fft_simd.h and fft_gpu.h first define `fft_real`, which is a vector or a float, `fft_value`,
 * which has two of them, and FFT_SPLAT and FFT_FMA. */
#ifndef VXM_STEPS_FFT_BUTTERFLIES_H
#define VXM_STEPS_FFT_BUTTERFLIES_H

enum { FFT_MAX_RADIX = 8 };

INLINE fft_value complex_of(fft_real re, fft_real im)
{
    fft_value value;
    value.re = re;
    value.im = im;
    return value;
}

INLINE fft_value complex_add(fft_value a, fft_value b)
{
    return complex_of(a.re + b.re, a.im + b.im);
}

INLINE fft_value complex_subtract(fft_value a, fft_value b)
{
    return complex_of(a.re - b.re, a.im - b.im);
}

INLINE fft_value conjugate(fft_value a)
{
    return complex_of(a.re, -a.im);
}

INLINE fft_value complex_scale(fft_value a, float factor)
{
    return complex_of(a.re * factor, a.im * factor);
}

/* a * factor + b */
INLINE fft_value complex_scale_add(fft_value a, float factor, fft_value b)
{
    return complex_of(FFT_FMA(a.re, FFT_SPLAT(factor), b.re),
                      FFT_FMA(a.im, FFT_SPLAT(factor), b.im));
}

INLINE fft_value complex_multiply(fft_value a, vxm_complex b)
{
    return complex_of(FFT_FMA(a.re, FFT_SPLAT(b.re), -(a.im * b.im)),
                      FFT_FMA(a.im, FFT_SPLAT(b.re), a.re * b.im));
}

INLINE fft_value multiply_by_conjugate(fft_value a, vxm_complex b)
{
    return complex_of(FFT_FMA(a.re, FFT_SPLAT(b.re), a.im * b.im),
                      FFT_FMA(a.im, FFT_SPLAT(b.re), -(a.re * b.im)));
}

/* Gives a - ib and a + ib. */
INLINE void quarter_turns(fft_value a, fft_value b, fft_value *back, fft_value *ahead)
{
    *back = complex_of(a.re + b.im, a.im - b.re);
    *ahead = complex_of(a.re - b.im, a.im + b.re);
}

INLINE void butterfly_3(fft_value *v)
{
    const fft_value sum = complex_add(v[1], v[2]), middle = complex_scale_add(sum, -0.5F, v[0]);
    v[0] = complex_add(v[0], sum);
    quarter_turns(middle, complex_scale(complex_subtract(v[1], v[2]), 0.8660254037844386F), &v[1],
                  &v[2]);
}

/* Of a, b, c and d, into every `step`th element of `v`. */
INLINE void butterfly_4(fft_value a, fft_value b, fft_value c, fft_value d, fft_value *v, int step)
{
    const fft_value even = complex_add(a, c), odd = complex_add(b, d);
    v[0] = complex_add(even, odd);
    v[step + step] = complex_subtract(even, odd);
    quarter_turns(complex_subtract(a, c), complex_subtract(b, d), &v[step], &v[step + step + step]);
}

INLINE void butterfly_5(fft_value *v)
{
    const float cos_72 = 0.30901699437494745F, cos_144 = -0.8090169943749475F;
    const float sin_72 = 0.9510565162951535F, sin_144 = 0.5877852522924731F;
    const fft_value outer = complex_add(v[1], v[4]), inner = complex_add(v[2], v[3]);
    const fft_value outer_gap = complex_subtract(v[1], v[4]),
                    inner_gap = complex_subtract(v[2], v[3]);
    quarter_turns(complex_scale_add(inner, cos_144, complex_scale_add(outer, cos_72, v[0])),
                  complex_scale_add(inner_gap, sin_144, complex_scale(outer_gap, sin_72)), &v[1],
                  &v[4]);
    quarter_turns(complex_scale_add(inner, cos_72, complex_scale_add(outer, cos_144, v[0])),
                  complex_scale_add(inner_gap, -sin_72, complex_scale(outer_gap, sin_144)), &v[2],
                  &v[3]);
    v[0] = complex_add(v[0], complex_add(outer, inner));
}

INLINE void butterfly_8(fft_value *v)
{
    const float root_half = 0.7071067811865476F;
    fft_value sums[4], gaps[4];
    UNROLL
    for (int m = 0; m < 4; m++) {
        sums[m] = complex_add(v[m], v[m + 4]);
        gaps[m] = complex_subtract(v[m], v[m + 4]);
    }
    butterfly_4(sums[0], sums[1], sums[2], sums[3], v, 2);
    const fft_value eighth = complex_of(gaps[1].re + gaps[1].im, gaps[1].im - gaps[1].re);
    const fft_value three_eighths = complex_of(gaps[3].im - gaps[3].re, -gaps[3].re - gaps[3].im);
    butterfly_4(gaps[0], complex_scale(eighth, root_half), complex_of(gaps[2].im, -gaps[2].re),
                complex_scale(three_eighths, root_half), v + 1, 2);
}

/* The forward DFT of `radix` values, in place. */
INLINE void butterfly(fft_value *v, const int radix)
{
    if (radix == 2) {
        const fft_value first = v[0];
        v[0] = complex_add(first, v[1]);
        v[1] = complex_subtract(first, v[1]);
    } else if (radix == 3) {
        butterfly_3(v);
    } else if (radix == 4) {
        butterfly_4(v[0], v[1], v[2], v[3], v, 1);
    } else if (radix == 5) {
        butterfly_5(v);
    } else {
        butterfly_8(v);
    }
}

/* Exchanging real and imaginary parts before and after a forward DFT makes it the inverse. */
INLINE void exchange_parts(fft_value *v, const int radix)
{
    UNROLL
    for (int m = 0; m < radix; m++)
        v[m] = complex_of(v[m].im, v[m].re);
}

/* One butterfly of a stage, with its twiddles, which lie `stride` apart. The last stage, whose
 * stride is 1, has none. */
INLINE void twiddled_butterfly(fft_value *v, const int radix, const bool inverts,
                               GLOBAL const vxm_complex *twiddles, int stride)
{
    if (!inverts)
        butterfly(v, radix);
    if (stride > 1) {
        UNROLL
        for (int m = 1; m < radix; m++, twiddles += stride)
            v[m] = inverts ? multiply_by_conjugate(v[m], *twiddles)
                           : complex_multiply(v[m], *twiddles);
    }
    if (inverts) {
        exchange_parts(v, radix);
        butterfly(v, radix);
        exchange_parts(v, radix);
    }
}

/* A real line of length 2n is transformed as n complex numbers. These two functions work in place
 * on the elements k and n - k, and `turn` is vxm_fft_turns[k]. */

/* From that transform to twice the line's spectrum. For k = 0, both start as element 0. */
INLINE void untangle(fft_value *low, fft_value *high, vxm_complex turn)
{
    const fft_value even = complex_add(*low, conjugate(*high));
    const fft_value odd = complex_multiply(complex_subtract(*low, conjugate(*high)), turn);
    *low = complex_add(even, odd);
    *high = conjugate(complex_subtract(even, odd));
}

/* From a spectrum to the numbers whose inverse transform is 2n times the line. */
INLINE void tangle(fft_value *low, fft_value *high, vxm_complex turn)
{
    const fft_value even = complex_add(*low, conjugate(*high));
    const fft_value odd = multiply_by_conjugate(complex_subtract(*low, conjugate(*high)), turn);
    *low = complex_add(even, odd);
    *high = conjugate(complex_subtract(even, odd));
}

/* The same for a forward transform, which gives the line whose spectrum is the conjugate. */
INLINE void tangle_forward(fft_value *low, fft_value *high, vxm_complex turn)
{
    turn.re = -turn.re;
    tangle(low, high, turn);
}

#endif
