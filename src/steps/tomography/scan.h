/* What the methods of `reconstruct` share: a scan's geometry, and the node that makes its slices.
 *
 * Column j of the detector has its centre at j. Pixel (r, q) of an N x N slice lies at
 * x = q - (N - 1) / 2, y = (N - 1) / 2 - r, and is seen at column center + x cos(a) + y sin(a). */
#ifndef VXM_STEPS_TOMOGRAPHY_SCAN_H
#define VXM_STEPS_TOMOGRAPHY_SCAN_H

#include "steps/tomography/views.h"

typedef enum vxm_ramp_window {
    VXM_RAMP,
    VXM_SHEPP_LOGAN,
    VXM_COSINE,
    VXM_HAMMING,
    VXM_HANN
} vxm_ramp_window;

typedef struct vxm_rotation_axis {
    double center;
    bool is_half; /* of a half acquisition: the axis is near one edge, and the scan a full circle */
} vxm_rotation_axis;

/* Lengths are in the detector's pixels. */
typedef struct vxm_cone_beam {
    double source_distance, detector_distance; /* each from the axis */
    double row;                                /* of the central ray */
} vxm_cone_beam;

typedef struct vxm_scan {
    vxm_views views;
    int64_t width, size; /* of the detector, and of a slice */
    /* One axis of rotation, or those of a sweep, for which the result has a p axis. */
    const vxm_rotation_axis *axes;
    int axis_count;
    bool sweeps;

    vxm_ramp_window window; /* of fourier, direct and fdk */
    bool pads_with_zeros;
    int64_t iterations; /* of sirt and cgls */
    double lowest;      /* of sirt; -INFINITY for no limit */
    vxm_cone_beam cone; /* of fdk */
} vxm_scan;

/* Adds a map from projections to float32 slices. Its z follows the input's y row for row, and any
 * box of it takes all views and columns. In a sweep, call->first[VXM_P] is the first axis to use.
 *
 * The node gets a zeroed table, which starts with an int32 flag. A kernel that reads a NaN, an
 * infinity or a value beyond 1e30, which would overflow, must set that, which fails the job. */
vxm_status vxm_add_slices(const vxm_operator *op, const vxm_scan *scan, int64_t table_bytes,
                          vxm_value **image, vxm_node **made, vxm_error *error);

/* That job's message, for other nodes that refuse the same. */
extern const char vxm_non_finite_refusal[];

/* Replaces float32 projections by their slices, in values per pixel. */
typedef vxm_status vxm_method(const vxm_scan *scan, vxm_value **image, vxm_error *error);
vxm_method vxm_add_fourier, vxm_add_direct, vxm_add_sirt, vxm_add_cgls, vxm_add_fdk;

#endif
