/* The nodes that an iteration of Richardson-Lucy is made of. */
#ifndef VXM_STEPS_DECONVOLVE_CONVOLUTION_H
#define VXM_STEPS_DECONVOLVE_CONVOLUTION_H

#include "steps/deconvolve/convolution_shared.h"
#include "steps/step.h"

/* Replaces the image by max(image - background, 0) in float32, and refuses what is not finite. */
vxm_status vxm_add_data(vxm_value **image, double background, vxm_error *error);
/* With `divides`, replaces the image by other / its convolution, and otherwise by other x its
 * correlation. All are float32, and the PSF's axes lie at the image's places. */
vxm_status vxm_add_convolution(vxm_value **image, vxm_value *other, vxm_value *psf, int border,
                               bool divides, vxm_error *error);

/* The start of such a node's table, and the plans of its transforms follow. */
typedef struct vxm_convolution {
    int64_t row_plan, column_plan;
    int32_t radius[3];
    int32_t height, width; /* of a block */
    int32_t divides;
} vxm_convolution;

/* The scratch memory: how many blocks it holds, how many planes are transformed at a time, and
 * where its parts start. The indices of the windows come first. */
typedef struct vxm_convolution_places {
    int64_t block_count, plane_count, psf_plane_count;
    int64_t psf_planes, blocks, results, levels, spare, end;
} vxm_convolution_places;

vxm_convolution_places vxm_place_convolution(const vxm_node *node, const int64_t *in,
                                             const int64_t *out, int thread_count);

/* Only the 32-bit ones exist. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_convolve);
typedef vxm_status vxm_background_fn(const vxm_call *call, float background, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_background_fn, vxm_subtract_background);

#endif
