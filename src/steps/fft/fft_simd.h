/* Transforms on the CPU. Each lane of a vector holds another line, so they need no shuffles. */
#ifndef VXM_STEPS_FFT_SIMD_H
#define VXM_STEPS_FFT_SIMD_H

#include "kernel/rows.h"
#include "steps/fft/fft.h"

typedef vector fft_real;
typedef struct fft_value {
    vector re, im;
} fft_value;
#define FFT_SPLAT splat
#define FFT_FMA multiply_add_vector
#define FFT_MAX higher_reals

#include "steps/fft/butterflies.h"

#define fft_forward VXM_SIMD(vxm_fft_forward)
#define fft_inverse VXM_SIMD(vxm_fft_inverse)

/* `lines` has fft->length elements. */
void fft_forward(const vxm_fft *fft, fft_value *lines);
void fft_inverse(const vxm_fft *fft, fft_value *lines);

/* Turns LANES rows into the lanes of LANES elements, or back. */
INLINE void transpose_lanes(vector *square)
{
#ifdef HAS_TRANSPOSE
    transpose(square);
#else
    vector turned[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        UNROLL
        for (int j = 0; j < LANES; j++)
            turned[i][j] = square[j][i];
    }
    memcpy(square, turned, sizeof turned);
#endif
}

/* Stores the first rows and columns of a square, or all if it has no more. */
INLINE void store_square(char *to, int64_t row_stride, const vector *square, int64_t row_count,
                         int64_t column_count)
{
    if (row_count >= LANES && column_count >= LANES) {
        UNROLL
        for (int row = 0; row < LANES; row++)
            memcpy(to + row * row_stride, &square[row], sizeof(vector));
        return;
    }
    EACH(row, vxm_min(row_count, LANES))
        memcpy(to + row * row_stride, &square[row],
               (size_t)vxm_min(column_count, LANES) * sizeof(float));
}

#endif
