/* The size of an object as users give it: in voxels, or as an area or a volume with its unit. */
#ifndef VXM_STEPS_OBJECT_SIZES_H
#define VXM_STEPS_OBJECT_SIZES_H

#include "steps/volumes.h"

#define VXM_SIZE_HELP "in voxels, or with a unit as in 50um3 or, in a frame, 12um2."

/* Both do nothing if the argument is not given. A size named "min" is rounded up to whole voxels,
 * and any other down. */
vxm_status vxm_check_object_size(const char *name, const vxm_argument *size, vxm_error *error);
vxm_status vxm_count_object_size(const char *name, const vxm_argument *size, const vxm_value *image,
                                 const vxm_volume_axes *volume, uint64_t *voxels, vxm_error *error);

#endif
