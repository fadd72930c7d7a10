#include "steps/fft/fft_simd.h"

/* Build only for: 32 bits. */

/* The stages within a piece of at most this many elements stay in the first-level cache. */
enum { CACHED = 16384 / sizeof(fft_value) };

INLINE void run_butterflies(const vxm_complex *twiddles, int stride, fft_value *lines,
                            int64_t count, const int radix, const bool inverts)
{
    for (fft_value *group = lines; group < lines + count; group += (int64_t)radix * stride) {
        for (int64_t j = 0; j < stride; j++) {
            fft_value v[FFT_MAX_RADIX];
            UNROLL
            for (int64_t m = 0; m < radix; m++)
                v[m] = complex_of(group[j + m * stride].re, group[j + m * stride].im);
            twiddled_butterfly(v, radix, inverts, twiddles + j, stride);
            UNROLL
            for (int64_t m = 0; m < radix; m++) {
                group[j + m * stride].re = v[m].re;
                group[j + m * stride].im = v[m].im;
            }
        }
    }
}

INLINE void run_stage(const vxm_fft *fft, int s, fft_value *lines, int64_t count,
                      const bool inverts)
{
    const vxm_fft_stage *stage = &fft->stages[s];
    const vxm_complex *twiddles = vxm_fft_twiddles(fft) + stage->twiddles;
    if (stage->stride == 1)
        run_butterflies(twiddles, 1, lines, count, 8, inverts);
    else if (stage->radix == 8)
        run_butterflies(twiddles, stage->stride, lines, count, 8, inverts);
    else if (stage->radix == 5)
        run_butterflies(twiddles, stage->stride, lines, count, 5, inverts);
    else if (stage->radix == 4)
        run_butterflies(twiddles, stage->stride, lines, count, 4, inverts);
    else if (stage->radix == 3)
        run_butterflies(twiddles, stage->stride, lines, count, 3, inverts);
    else
        run_butterflies(twiddles, stage->stride, lines, count, 2, inverts);
}

/* The stages from `s` on, over `count` elements. After a stage its pieces are independent, so each
 * is finished while it is in a cache. */
static void forward_from(const vxm_fft *fft, int s, fft_value *lines, int64_t count)
{
    run_stage(fft, s, lines, count, false);
    const int64_t piece = count > CACHED ? fft->stages[s].stride : count;
    for (int64_t first = 0; first < count && s + 1 < fft->stage_count; first += piece)
        forward_from(fft, s + 1, lines + first, piece);
}

static void inverse_from(const vxm_fft *fft, int s, fft_value *lines, int64_t count)
{
    const int64_t piece = count > CACHED ? fft->stages[s].stride : count;
    for (int64_t first = 0; first < count && s + 1 < fft->stage_count; first += piece)
        inverse_from(fft, s + 1, lines + first, piece);
    run_stage(fft, s, lines, count, true);
}

void fft_forward(const vxm_fft *fft, fft_value *lines)
{
    forward_from(fft, 0, lines, fft->length);
}

void fft_inverse(const vxm_fft *fft, fft_value *lines)
{
    inverse_from(fft, 0, lines, fft->length);
}
