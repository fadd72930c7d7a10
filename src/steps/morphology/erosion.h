/* The node that erodes or dilates. */
#ifndef VXM_STEPS_EROSION_H
#define VXM_STEPS_EROSION_H

#include "steps/morphology/morphology_shared.h"
#include "steps/windows.h"

/* Over the voxels inside the image, with NaN left out. */
vxm_status vxm_add_erosion(vxm_value **image, const vxm_window_shape *shape, bool dilates,
                           vxm_error *error);

/* Makes such a node, of integers, give how far its result lies from `other`, saturating. No voxel
 * of `other` may be above an erosion's result, or below a dilation's. */
vxm_status vxm_subtract_in_erosion(vxm_node *node, vxm_value *other, vxm_error *error);

static inline vxm_window_row *vxm_erosion_rows(const vxm_erosion *erosion)
{
    return (vxm_window_row *)((vxm_erosion_turn *)(erosion + 1) + erosion->turn_count);
}

/* The CPU cuts its output into blocks of this size, each of which one thread takes. */
void vxm_erosion_block(const vxm_erosion *erosion, const int64_t *out, int64_t *zyx);
/* The bytes of a row of keys of such a block, and of all that the thread needs. */
int64_t vxm_erosion_pitch(const vxm_erosion *erosion, const int64_t *zyx);
int64_t vxm_erosion_thread_bytes(const vxm_erosion *erosion, const int64_t *zyx);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_erode);

/* Returns how many turns a GPU takes, and lists them unless `turns` is NULL. */
int32_t vxm_list_erosion_turns(const vxm_window_shape *shape, const vxm_erosion *erosion,
                               vxm_erosion_turn *turns);
int64_t vxm_erosion_gpu_bytes(const vxm_erosion *erosion, const int64_t *in);
vxm_kernel vxm_erode_on_gpu;

#endif
