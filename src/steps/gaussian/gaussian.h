#ifndef VXM_STEPS_GAUSSIAN_H
#define VXM_STEPS_GAUSSIAN_H

#include "steps/step.h"

/* The node's table starts with this, for z, y and x. The weights have the node's precision. */
typedef struct vxm_blur {
    int64_t radius[3];
    int64_t weights[3]; /* offsets in the table */
    bool subtracts;
} vxm_blur;

enum { VXM_USUAL_TRUNCATE = 4 };

/* The weights along one axis: all `even` if that is not 0, and otherwise those of a Gaussian's
 * derivative of that order. With a sigma of 0, a derivative is a central difference. */
typedef struct vxm_taps {
    int64_t radius;
    double even, sigma;
    int order;
} vxm_taps;

vxm_taps vxm_taps_of_sigma(double sigma, int order, double truncate);
/* Filters along z, y and x. `type` is float32 or float64. */
vxm_status vxm_add_separable(vxm_value **image, const vxm_taps *taps, int border, vxm_type type,
                             vxm_error *error);

/* The unfiltered voxels at the positions of the call's output. */
vxm_view vxm_blur_original(const vxm_call *call);

vxm_kernel vxm_blur_gpu;
int64_t vxm_blur_gpu_scratch(const vxm_node *node, const int64_t *in, const int64_t *out);

/* How the CPU cuts a frame into blocks, and the scratch memory of one thread, in bytes. */
typedef struct vxm_blur_scratch {
    int64_t frames, block_width, pitch, ring_rows, line_bytes;
    int64_t zeros, lines, spare, ring, results, pointers, bytes;
} vxm_blur_scratch;

enum { VXM_BLUR_ROWS_AT_ONCE = 4 };

vxm_blur_scratch vxm_blur_lay_out_scratch(const vxm_node *node, const int64_t *out);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_blur);

#endif
