#ifndef VXM_STEPS_BILATERAL_H
#define VXM_STEPS_BILATERAL_H

#include "steps/bilateral/bilateral_shared.h"
#include "steps/step.h"

enum {
    VXM_BILATERAL_STRIP = 512,
    /* Beyond it, float32 sums could pass the accuracy promised. */
    VXM_LARGEST_FLOAT32_RADIUS = 40,
    /* A CPU thread's lines grow with the square of the radius, and take 5 MiB at this one. */
    VXM_LARGEST_LINED_RADIUS = 128
};

/* A CPU thread's lines: three for each row of the window's upper half, and one for each column. */
static inline int64_t vxm_bilateral_lines(const vxm_bilateral *filter)
{
    return 3 * (filter->radius[0] + 1) + 2 * filter->radius[1] + 1;
}

/* The values before a line's first window position. */
static inline int64_t vxm_bilateral_margin(const vxm_bilateral *filter)
{
    return vxm_round_up(filter->radius[1], 16);
}

/* The bytes of a line, with both margins and a last vector. */
static inline int64_t vxm_bilateral_pitch(const vxm_node *node, const int64_t *out)
{
    const vxm_bilateral *filter = node->table;
    const int64_t positions = vxm_min(out[VXM_X], VXM_BILATERAL_STRIP) + 2 * filter->radius[1];
    return vxm_round_up((positions + 2 * vxm_bilateral_margin(filter)) * node->bits / 8, 128) + 64;
}

/* Every output, as if the border were not `flip`. Up to VXM_LARGEST_LINED_RADIUS. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_bilateral_frames);

typedef vxm_status vxm_bilateral_part_fn(const vxm_call *call, const vxm_bilateral_part *part,
                                         const vxm_indices *indices, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_bilateral_part_fn, vxm_bilateral_pixels);

#endif
