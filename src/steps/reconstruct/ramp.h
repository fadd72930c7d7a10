/* The ramp filter, with which every method but the iterative ones starts. */
#ifndef VXM_STEPS_RECONSTRUCT_RAMP_H
#define VXM_STEPS_RECONSTRUCT_RAMP_H

#include "steps/reconstruct/ramp_shared.h"
#include "steps/tomography/scan.h"

/* Takes room for that many bytes at the end of a table that is being laid out, and returns its
 * offset. */
int32_t vxm_reserve(int64_t *table_bytes, int64_t bytes);

/* Lays out the tables of the filter for one axis of rotation. */
vxm_ramp vxm_lay_out_ramp(const vxm_scan *scan, const vxm_rotation_axis *axis,
                          int64_t *table_bytes);
/* Fills them for filtering rows, with the views in the order of their frames. They are weighed on a
 * circle of `period` degrees. */
vxm_status vxm_fill_ramp(const vxm_scan *scan, const vxm_rotation_axis *axis, double period,
                         const vxm_ramp *ramp, char *table, vxm_error *error);

/* For that many rows, with that many CPU threads, or 0 on a GPU. */
int64_t vxm_ramp_scratch_bytes(const vxm_ramp *ramp, int64_t row_count, int thread_count);
/* For each input voxel. */
double vxm_ramp_operations(const vxm_ramp *ramp);

/* Filters rows of call->in into `out`, a buffer on the call's device. It uses the start of the
 * call's scratch memory. */
vxm_status vxm_filter_rows(const vxm_call *call, const vxm_ramp_rows *rows, void *out,
                           vxm_error *error);
/* The same, but it stores each row's spectrum times the response. On a GPU that is padded / 2 + 1
 * vxm_complex for each view. On the CPU it is that many fft_value for each LANES views, which start
 * LANES times the view's stride apart. */
vxm_status vxm_transform_rows(const vxm_call *call, const vxm_ramp_rows *rows, void *out,
                              vxm_error *error);

/* Adds a node that filters each row of float32 projections, and keeps the detector's columns. It
 * multiplies each view by its weight in radians, on a circle of `period` degrees. */
vxm_status vxm_add_ramp_filter(const vxm_scan *scan, double period, vxm_value **image,
                               vxm_error *error);

typedef vxm_status vxm_ramp_kernel(const vxm_call *call, const vxm_ramp_rows *rows, char *out,
                                   bool keeps_spectrum, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_ramp_kernel, vxm_ramp);

#endif
