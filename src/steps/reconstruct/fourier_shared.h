/* Fourier inversion by gridding. A filtered view's spectrum is a spoke of plane waves through the
 * origin. Each wave is spread over 4 x 4 points of a grid of twice the slice's size; transforming
 * the grid sums the waves; and dividing by the kernel's own transform undoes the spreading.
 *
 * A slice is real, so spokes are turned to point into the half plane u >= 0. With H half the grid's
 * size, it has a line for each u from -1 to H + 1, with a point for each v from -H - 1 to H + 1.
 * The outermost ones belong to the opposite edge, and are folded in as the transforms load them.
 *
 * A GPU gathers at each point, and the CPU scatters each wave. Both add up a point's waves in the
 * order of the spokes and then outwards, and so get the same bits. */
#ifndef VXM_STEPS_RECONSTRUCT_FOURIER_SHARED_H
#define VXM_STEPS_RECONSTRUCT_FOURIER_SHARED_H

#include "steps/fft/fft_shared.h"
#include "steps/reconstruct/batch_shared.h"

/* The kernel at a distance s below 2 is the polynomial in t = 4 - s^2 with these coefficients, from
 * the first power on. They were fitted to make the aliases least, which stay below 0.0008. */
#define VXM_KERNEL_1 0.0141792F
#define VXM_KERNEL_2 (-0.01043032F)
#define VXM_KERNEL_3 0.01740837F
#define VXM_KERNEL_4 (-0.00433531F)
#define VXM_KERNEL_5 0.00107995F

/* A little more than the kernel's reach, for bounds that must hold despite rounding. */
#define VXM_KERNEL_REACH 2.02F

enum { VXM_GRID_TILE = 16 }; /* the points along each side of a GPU's block */

/* A unit vector and its components' reciprocals, which are huge for 0. */
typedef struct __attribute__((aligned(16))) vxm_spoke {
    float u, v, inverse_u, inverse_v;
} vxm_spoke;

/* Offsets are in bytes from the start of the node's table. */
typedef struct vxm_gridding {
    int32_t half_size; /* H */
    /* Sorted by slope, v / (u + |v|), which rises with the angle from -1 to 1. */
    int32_t spokes, spoke_count;
    /* For each of `bin_count` equal ranges of that slope, and one more: the spokes below it. */
    int32_t bins, bin_count;
    int32_t line_fft, row_fft; /* of lengths 2H and H */
    /* A vxm_complex for each u or v from -H - 1 on, which moves the origin to the first pixel. */
    int32_t phases;
    int32_t row_factors, column_factors; /* a float for each, which undoes the spreading */
} vxm_gridding;

typedef struct vxm_fourier_arguments {
    vxm_fft_batch batch;
    vxm_slice_box box;
    vxm_gridding gridding;
    int64_t table;
    int64_t waves, grid;      /* their offsets in the scratch buffer */
    int32_t wave_count;       /* on each spoke */
    int32_t line_pitch;       /* of the grid on a GPU, in points */
    float step, inverse_step; /* between waves, in points */
} vxm_fourier_arguments;

#endif
