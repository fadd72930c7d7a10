/* The ramp filter's tables. Offsets are in bytes from the start of the node's table. */
#ifndef VXM_STEPS_RECONSTRUCT_RAMP_SHARED_H
#define VXM_STEPS_RECONSTRUCT_RAMP_SHARED_H

#include "steps/fft/fft_shared.h"

/* Sums of larger values could overflow. */
#define VXM_LARGEST_SAMPLE 1e30F

typedef struct vxm_ramp_view {
    int32_t frame;
    /* The weight of its filtered row. A spectrum's imaginary part gets the second. */
    float weight, imaginary_weight;
} vxm_ramp_view;

typedef struct vxm_ramp {
    int32_t width, padded; /* the lengths of a row before and after padding */
    int32_t left;          /* the index of column 0 in the padded row */
    int32_t pads_with_zeros;
    int32_t fft;            /* of half the padded length */
    int32_t column_weights; /* a float for each column */
    int32_t views;          /* a vxm_ramp_view for each, in the order of the results */
    int32_t response;       /* a vxm_complex for each frequency from 0 to padded / 2 */
} vxm_ramp;

/* Some rows to be filtered: `view_count` views from `first_view` on, of each of several slices. */
typedef struct vxm_ramp_rows {
    vxm_ramp ramp;
    int64_t in, in_view_stride, in_slice_stride; /* of the frame `first_view` */
    int64_t out, out_view_stride, out_slice_stride;
    int32_t first_view, view_count, slice_count;
    /* The indices in the padded row of the results to store. Those beyond its ends are 0. */
    int32_t first_kept, kept_count;
    int32_t unused;
} vxm_ramp_rows;

typedef struct vxm_ramp_arguments {
    vxm_fft_batch batch;
    vxm_ramp_rows rows;
    int64_t table;
} vxm_ramp_arguments;

#endif
