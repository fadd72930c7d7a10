/* A convolution with a PSF that gives the same bits however the image is cut.
 *
 * Frames are cut into overlapping blocks, whose size follows from the PSF and the image's shape.
 * Two neighbours along x are the real and the imaginary part of one transform along x and y. Along
 * z the spectra are summed directly, which costs no more than a transform, and lets a tile be of
 * any depth. */
#ifndef VXM_STEPS_DECONVOLVE_CONVOLUTION_SHARED_H
#define VXM_STEPS_DECONVOLVE_CONVOLUTION_SHARED_H

#include "steps/fft/spectra_shared.h"

/* The planes that an item loads or stores, and the PSF's that it sums in one turn. */
enum { VXM_PLANES_AT_ONCE = 4 };
/* The planes that an item sums for. */
enum { VXM_CPU_SUMMED_PLANES = 4, VXM_GPU_SUMMED_PLANES = 16 };

/* Offsets are in bytes, and triples are along z, y and x. */
typedef struct vxm_convolving {
    vxm_items items;
    /* The spectra of some blocks in all the input's planes, those of the PSF's planes, and some
     * planes of results. */
    vxm_spectra blocks, psf_planes, results;
    int64_t in, in_plane, in_row;
    int64_t levels; /* a float for each plane of results */
    int64_t out, out_plane, out_row;
    int64_t other, other_plane, other_row; /* the data, or the estimate */
    int64_t psf, psf_stride[3];
    int64_t indices[3];
    int32_t positions[3]; /* those of the windows that any output needs */
    int32_t psf_shape[3], radius[3];
    int32_t skipped[3]; /* from the first block's first result to the output's */
    int32_t out_count[3];
    int32_t kept_rows, kept_columns; /* of a block's results */
    int32_t first_block, blocks_across;
    int32_t first_plane, plane_count; /* of the input while it is loaded, and then of the output */
    int32_t divides; /* the data by the convolution; otherwise it multiplies by the correlation */
    float scale;
    int32_t unused;
} vxm_convolving;

typedef struct vxm_data_arguments {
    vxm_items items;
    vxm_layout in, out;
    int64_t flag;
    float background;
    int32_t in_type;
} vxm_data_arguments;

/* The least that the data is divided by. */
#define VXM_LEAST_BLUR 1e-12F
/* And this share of a block's mean. In the dark beside something bright, a fainter blur is only the
 * transform's rounding. Dividing by it would give spikes that spoil the whole block. */
#define VXM_BLUR_NOISE 1e-6F
/* A lower estimate is 0, since subnormal numbers are slow on many CPUs. */
#define VXM_LEAST_ESTIMATE 1e-30F

#endif
