#ifndef VXM_STEPS_MOMENTS_H
#define VXM_STEPS_MOMENTS_H

#include "steps/moments/moments_shared.h"
#include "steps/step.h"

/* `result` is VXM_WINDOW_MEAN or the like. The border reflects. */
vxm_status vxm_add_box_moment(vxm_value **image, int result, const vxm_argument *size,
                              vxm_error *error);

/* The node's table, which the lines follow: a ball's rows, or one for each turn of a box. */
typedef struct vxm_moments {
    int32_t result, is_ball, turns, line_count;
    int32_t axes[4]; /* of a box's turns */
} vxm_moments;

/* Gives the counts of the voxels that these outputs need, and returns their product. */
int64_t vxm_count_with_borders(const vxm_node *node, const int64_t *out, int64_t *count);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_take_moments);

#endif
