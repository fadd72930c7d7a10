/* Finding the shift between two regions, a moving one and its reference.
 *
 * The reference is the real part of one transform, and the moving region, backwards, its imaginary
 * part. The square of that spectrum is then, in its imaginary part, twice their cross-correlation,
 * with the shift s at the index s - 1.
 *
 * What the camera and the lamp add stays in place, and would hold the peak at 0:
 * - A hot or dead pixel stands out at the same place in both regions, and is levelled.
 * - Smooth shading is fitted by a parabola in y and x, and subtracted.
 * - The pixels' own gains and offsets give a floor under the whole spectrum. It is measured in the
 *   corners, where optics leave little, and subtracted.
 *
 * The window pulls the peak towards 0. So each round takes only what the two regions share under
 * the whole shift so far, and finds the rest. The last one refines it by a direct DFT.
 *
 * A stack may be too thin for a window. So there is no transform along z: for each lag, the
 * products of the planes that meet are summed, and divided by the energy of just those planes. */
#ifndef VXM_STEPS_REGISTER_CORRELATION_SHARED_H
#define VXM_STEPS_REGISTER_CORRELATION_SHARED_H

#include "steps/fft/spectra_shared.h"

enum {
    VXM_CORRELATION_ROUNDS = 3,
    VXM_SUMS = 8,
    /* What one item takes. */
    VXM_SUMMED_ROWS = 32,
    VXM_ROWS_AT_ONCE = 8,
    VXM_CANDIDATES_AT_ONCE = 8
};

/* A result starts with the shift along z, y and x in steps of 1 / upsample. */
enum { VXM_SCORE_FIGURE = 3, VXM_DOUBT_FIGURE, VXM_SHIFT_FIGURES };
/* Of a peak near 0: it is as sharp as a camera's pattern, or something fainter has moved. */
enum { VXM_NO_DOUBT, VXM_LOOKS_FIXED, VXM_HAS_RIVAL };

typedef struct __attribute__((aligned(16))) vxm_summary {
    float sums[VXM_SUMS];
} vxm_summary;

typedef struct vxm_frame_state {
    uint64_t peak, rival; /* their ordered heights, and below that their nearness to 0 */
    int32_t whole[3];
    int32_t is_held; /* at 0 along y and x, since no other peak stands out */
    float rival_height, unused;
} vxm_frame_state;

typedef struct vxm_lag {
    float floor, scale;
    float taken_share, left_share; /* of the energy: the floor's, and the rest */
} vxm_lag;

/* What belongs to a place in a spectrum along y or x. */
typedef struct vxm_frequency {
    vxm_complex even, odd; /* probes of the corners at a shift of 0 */
    uint32_t number, unused;
} vxm_frequency;

/* Offsets are in bytes from the start of the node's table. Along z there are no tables. */
typedef struct vxm_correlation_axis {
    int64_t plan;
    int64_t taper; /* the window's floats from an edge inwards, half the region's length of them */
    int64_t weights;     /* a float for each place of a frequency */
    int64_t opposite;    /* an int32 for each: the place of its negative */
    int64_t frequencies; /* a vxm_frequency for each */
    int64_t twiddles;    /* for each place, a complex number for each candidate */
    int64_t circle;      /* `padded` complex numbers, once round */
    int32_t length, padded, limit;
    int32_t reach;      /* the candidates run from -reach to reach steps */
    int32_t candidates; /* their number, rounded up to VXM_CANDIDATES_AT_ONCE unless it is 1 */
    int32_t unused;
} vxm_correlation_axis;

/* The start of the node's table. */
typedef struct vxm_correlation {
    vxm_correlation_axis axes[3];
    int32_t upsample;
    int32_t most_lag;   /* one beyond the limit along z, so that any peak has two neighbours */
    float floor_energy; /* of a floor of 1 */
    float deviation, volume_deviation; /* of the scores of noise, for one plane and for all */
    int32_t unused;
} vxm_correlation;

/* Where the parts of the scratch memory start. */
typedef struct vxm_correlation_places {
    int64_t frame_count; /* that it takes together */
    int64_t levelled;    /* the two regions of each frame, as floats */
    int64_t spectra, products, along_y, states, lags;
    int64_t summaries, by_column, by_lane;
    int64_t contrasts, energies, corners; /* a summary for each frame, plane and lag */
    int64_t fits;                         /* one for each region, frame and plane */
    int64_t spare, end;
} vxm_correlation_places;

typedef struct vxm_correlating {
    vxm_items items;
    vxm_correlation is;
    vxm_correlation_places places;
    vxm_spectra spectra, products, along_y;
    vxm_layout regions[2], out; /* the reference and the moving one */
    int64_t table;
    /* For each total, `summary_count` summaries are merged into `merged_count`. */
    int64_t summaries, merged;
    uint32_t frames[VXM_AXES], first_frame; /* the call's, with 1 along the axes of a region */
    int32_t summary_count, merged_count;
    int32_t types[2];
    int32_t round, fitted, first_figure, figure_count;
} vxm_correlating;

#endif
