/* The nodes of a distance transform. */
#ifndef VXM_STEPS_DISTANCE_TRANSFORM_H
#define VXM_STEPS_DISTANCE_TRANSFORM_H

#include "steps/distance/distance_shared.h"
#include "steps/volumes.h"

/* Takes a uint8 mask to float32 distances of at most `farthest`, or uint32 labels to the nearest
 * label within that. `sides` has a voxel's length along each axis of the volume. */
vxm_status vxm_add_distances(vxm_value **image, const vxm_volume_axes *volume, const double *sides,
                             int target, double farthest, vxm_error *error);
/* The image's own sides if they are known, and otherwise 1. */
vxm_status vxm_find_sides(const vxm_value *image, const vxm_volume_axes *volume, double *sides,
                          vxm_error *error);

enum { VXM_STRIP_LINES = 16 };

int64_t vxm_distance_thread_bytes(const vxm_node *node, const int64_t *in);
/* How many voxels along the axis of its turn lie within the limit. */
int64_t vxm_distance_reach(const vxm_distancing *distancing);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_transform_distances);

#endif
