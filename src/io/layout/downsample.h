/* Making the voxels of a pyramid's level from those of the level before. */
#ifndef VXM_IO_LAYOUT_DOWNSAMPLE_H
#define VXM_IO_LAYOUT_DOWNSAMPLE_H

#include "base/image.h"

typedef struct vxm_halving {
    bool along[VXM_MAX_AXES]; /* y and x if the image has them, and perhaps z */
    bool takes_first;         /* voxel of each block, as labels do, instead of the mean */
} vxm_halving;

/* `info` gives the type and axes, and `count` the extents of `from`. Where one is odd, the last
 * blocks are partial. Both arrays are dense along x. Means of integers are rounded half to even. */
void vxm_downsample(const vxm_image_info *info, const vxm_halving *halving, const int64_t *count,
                    char *to, const int64_t *to_strides, const char *from,
                    const int64_t *from_strides);

#endif
