/* Finding the shift between two regions, a moving one and its reference.
 *
 * The reference is the real part of one transform, and the moving region, backwards, its imaginary
 * part. The square of that spectrum is then, in its imaginary part, twice their cross-correlation,
 * with the shift s at the index s - 1.
 *
 * The window pulls the peak towards 0. So each round takes only what the two regions share under
 * the whole shift so far, and finds the rest. The last one refines it by a direct DFT. */
#ifndef VXM_STEPS_REGISTER_CORRELATION_SHARED_H
#define VXM_STEPS_REGISTER_CORRELATION_SHARED_H

#include "steps/fft/spectra_shared.h"

enum {
    VXM_CORRELATION_ROUNDS = 3,
    /* A result is the shift along z, y and x in steps of 1 / upsample, and the score. */
    VXM_SHIFT_FIGURES = 4,
    /* What one item takes. */
    VXM_SUMMED_ROWS = 32,
    VXM_ROWS_AT_ONCE = 8,
    VXM_CANDIDATES_AT_ONCE = 8
};

typedef struct __attribute__((aligned(16))) vxm_summary {
    float sum, count, lowest, highest;
} vxm_summary;

typedef struct vxm_frame_state {
    uint64_t peak; /* its ordered height, and below that its nearness to 0 */
    int32_t whole[3], unused;
} vxm_frame_state;

/* Offsets are in bytes from the start of the node's table. */
typedef struct vxm_correlation_axis {
    int64_t plan;
    int64_t taper; /* the window's floats from an edge inwards, half the region's length of them */
    int64_t weights;  /* a float for each place of a frequency */
    int64_t opposite; /* an int32 for each: the place of its negative */
    int64_t twiddles; /* for each place, a complex number for each candidate */
    int32_t length, padded, limit;
    int32_t reach;      /* the candidates run from -reach to reach steps */
    int32_t candidates; /* their number, rounded up to VXM_CANDIDATES_AT_ONCE unless it is 1 */
    int32_t unused;
} vxm_correlation_axis;

typedef struct vxm_correlating {
    vxm_items items;
    vxm_correlation_axis axes[3];
    vxm_spectra spectra, from, to; /* the last two are those of a direct DFT along `axis` */
    vxm_layout regions[2], out;    /* the reference and the moving one */
    int64_t table, states;
    /* For each frame and each of its two regions, `summary_count` summaries are merged into
     * `merged_count`. `totals` has one. */
    int64_t summaries, merged, totals;
    uint32_t frames[VXM_AXES], first_frame; /* the call's, with 1 along the axes of a region */
    int32_t summary_count, merged_count;
    int32_t types[2];
    int32_t upsample, axis, first_figure, figure_count, unused;
} vxm_correlating;

#endif
