/* The plan of a fast Fourier transform, as the host and the kernels read it.
 *
 * Lines are transformed in place. The forward transform decimates in frequency, and leaves
 * frequency k at places[k]; the inverse decimates in time, and takes that order back. So a filter
 * needs no reordering, a line needs no second buffer, and a stage needs just one barrier. Neither
 * direction divides by the length. */
#ifndef VXM_STEPS_FFT_SHARED_H
#define VXM_STEPS_FFT_SHARED_H

#include "kernel/shared.h"

enum {
    /* Every length is a multiple of this, and has no prime factor above 5. */
    VXM_FFT_MULTIPLE = 16,
    VXM_FFT_MAX_LENGTH = 1 << 20,
    VXM_FFT_MAX_STAGES = 16,
    /* The complex numbers that a GPU's block holds in shared memory. */
    VXM_FFT_SHARED = 4096
};

typedef struct __attribute__((aligned(8))) vxm_complex {
    float re, im;
} vxm_complex;

/* Each butterfly takes `radix` elements that lie `stride` apart. */
typedef struct vxm_fft_stage {
    int32_t radix, stride;
    int32_t twiddles; /* the index of its first; those of output m start at (m - 1) * stride */
    float inverse_stride;
} vxm_fft_stage;

/* Three arrays follow it: see the functions below. */
typedef struct vxm_fft {
    int32_t length, stage_count, unused[2];
    vxm_fft_stage stages[VXM_FFT_MAX_STAGES];
} vxm_fft;

INLINE GLOBAL const vxm_complex *vxm_fft_twiddles(GLOBAL const vxm_fft *fft)
{
    return (GLOBAL const vxm_complex *)(fft + 1);
}

/* For k from 0 to the length: -i exp(-i pi k / length). They turn the transform of a real line of
 * twice the length, whose even and odd samples were taken as complex numbers, into its spectrum. */
INLINE GLOBAL const vxm_complex *vxm_fft_turns(GLOBAL const vxm_fft *fft)
{
    return vxm_fft_twiddles(fft) + fft->length;
}

/* For k from 0 to the length, which stands for 0 again. */
INLINE GLOBAL const int32_t *vxm_fft_places(GLOBAL const vxm_fft *fft)
{
    return (GLOBAL const int32_t *)(vxm_fft_turns(fft) + fft->length + 2);
}

/* The part of a kernel's arguments that says which lines its blocks take. */
typedef struct vxm_fft_batch {
    int64_t fft;   /* the plan's offset in the table buffer */
    int64_t spill; /* the offset in the scratch buffer of lines too long for shared memory */
    int32_t first_line, line_count;
    int32_t lines_per_block, unused;
} vxm_fft_batch;

#endif
