/* The node that erodes or dilates. */
#ifndef VXM_STEPS_EROSION_H
#define VXM_STEPS_EROSION_H

#include "steps/morphology/morphology_shared.h"
#include "steps/windows.h"

/* Over the voxels inside the image, with NaN left out. */
vxm_status vxm_add_erosion(vxm_value **image, const vxm_window_shape *shape, bool dilates,
                           vxm_error *error);

/* The CPU cuts its output into blocks of this size, each of which one thread takes. */
void vxm_erosion_block(const vxm_erosion *erosion, const int64_t *out, int64_t *zyx);
/* The bytes of a row of keys of such a block, and of all that the thread needs. */
int64_t vxm_erosion_pitch(const vxm_erosion *erosion, const int64_t *zyx);
int64_t vxm_erosion_thread_bytes(const vxm_erosion *erosion, const int64_t *zyx);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_erode);

#endif
