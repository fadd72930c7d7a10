/* The wavelet filter of Münch et al. 2009, in a form that needs no Fourier transform.
 *
 * At each level the filter damps the band that is low along the views and high along x, by a
 * Gaussian of the frequency along the views. Only the first few harmonics change. Every operation
 * is linear and works along one axis, so what is removed is a short sum of components, one for each
 * sine or cosine of each level:
 *
 *   1. project: a component's profile along x is the sum of the views, by its analysis weights;
 *   2. the profile goes down to its level's high band along x, and up again;
 *   3. subtract: each view loses each profile, by that component's synthesis weight.
 *
 * With the default sigma and depth there are 44 components. */
#ifndef VXM_STEPS_STRIPES_WAVELET_SHARED_H
#define VXM_STEPS_STRIPES_WAVELET_SHARED_H

#include "kernel/shared.h"

enum {
    VXM_WAVELET_TAPS = 30,
    VXM_DEEPEST_WAVELET = 20,
    /* Weights come in sets of this many: of components for one view, or of views for one component.
     */
    VXM_WEIGHT_SET = 16,
    /* A profile is summed over runs of this many views, and then over the runs. */
    VXM_PROJECTED_RUN = 256,
    /* The columns of one GPU thread, which lie a warp apart. */
    VXM_WAVELET_COLUMNS = 4,
    /* The columns of one CPU task. A profile is padded to whole bands. */
    VXM_WAVELET_BAND = 64
};

/* The start of the node's table. The weights follow it, padded with zeros to whole sets. */
typedef struct vxm_wavelet {
    int32_t flag, depth;
    /* Offsets in the table. Analysis weights are by set of components, view and component; those of
     * synthesis by set of views, component and view. */
    int32_t analysis, synthesis;
    /* Level l has the components from first[l] to first[l + 1]. Level 0 is the finest. */
    int32_t first[VXM_DEEPEST_WAVELET + 1];
    /* A profile is kept with its halvings: number l has width[l] values, from start[l]. */
    int32_t width[VXM_DEEPEST_WAVELET + 1], start[VXM_DEEPEST_WAVELET + 1];
    int32_t components, pitch; /* the values from one profile to the next */
    float low[VXM_WAVELET_TAPS], high[VXM_WAVELET_TAPS];
} vxm_wavelet;

/* The transform is periodic, and an odd length first repeats its last value. Tap t of output i
 * reads this place of that even length, plus t. */
INLINE int vxm_first_tapped(int i, int even)
{
    return ((2 * i + 1 - VXM_WAVELET_TAPS / 2) % even + even) % even;
}

/* In the transpose, value j takes the taps j % 2, j % 2 + 2, ... of this output, and of those
 * before it in turn. */
INLINE int vxm_last_tapping(int j, int outputs)
{
    return (j / 2 + (VXM_WAVELET_TAPS / 2 - 1) / 2) % outputs;
}

typedef struct vxm_wavelet_arguments {
    vxm_layout in, out;
    int64_t wavelet;              /* in the table buffer */
    int64_t runs, profiles;       /* in the scratch buffer */
    uint32_t sinograms[VXM_AXES]; /* 1 along z and x */
    int32_t sinogram_count, views, width;
    int32_t first_view, first_column, view_count, column_count; /* of `out` */
    int32_t level;
} vxm_wavelet_arguments;

#endif
