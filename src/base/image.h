/* Image descriptions, and moving voxels between strided arrays in host memory. */
#ifndef VXM_BASE_IMAGE_H
#define VXM_BASE_IMAGE_H

#include <stdbool.h>

#include "base/pool.h"
#include "base/sizes.h"

/* NULL-terminated, in the order of vxm_type. */
extern const char *const vxm_type_names[];

/* The position of an axis letter, or -1. */
int vxm_axis_position(const vxm_image_info *info, char letter);
/* Checks the type, extents and axis letters, and names the axes where they have no names. */
vxm_status vxm_check_info(vxm_image_info *info, vxm_error *error);
/* Gives the axes the names in `axes`, of any case. A spacing is kept unless its axis changes
 * between time and space. */
vxm_status vxm_rename_axes(vxm_image_info *info, const char *axes, vxm_error *error);
/* The extent of an axis; 1 if the image lacks it. */
int64_t vxm_length_along(const vxm_image_info *info, char letter);
int64_t vxm_image_bytes(const vxm_image_info *info);
/* "41 x 139 x 139 (zyx)" */
vxm_string vxm_shape_string(const vxm_image_info *info);

/* The strides of a C-ordered array whose last axis has the stride `item`. */
void vxm_dense_strides(int ndim, const int64_t *count, int64_t item, int64_t *strides);
/* Steps `index` to the next position below `count`, last axis fastest; false after the last. */
bool vxm_next_index(int ndim, const int64_t *count, int64_t *index);

/* The position that is number `flat` in that order. */
void vxm_unravel(int64_t flat, int ndim, const int64_t *count, int64_t *index);
/* The box of all the voxels. */
vxm_box vxm_whole_box(const vxm_image_info *info);

/* Walks a box in blocks of a limited size, last axis fastest. */
typedef struct vxm_block_walk {
    int ndim;
    int64_t whole[VXM_MAX_AXES], shape[VXM_MAX_AXES];
    int64_t first[VXM_MAX_AXES], count[VXM_MAX_AXES]; /* of the present block */
} vxm_block_walk;

/* Starts at the first block. Blocks are whole multiples of `grain`, which may be NULL, if they can.
 */
vxm_block_walk vxm_cut_blocks(int ndim, const int64_t *whole, const int64_t *grain,
                              int64_t most_items);
bool vxm_next_block(vxm_block_walk *blocks);
/* The present block, and the strides of a dense buffer of items that holds it. */
vxm_box vxm_box_of_block(const vxm_block_walk *blocks, int64_t item, int64_t *strides);

/* Copies count[] items of `item` bytes, with byte strides of any sign and no need of alignment.
 * Without `threads` the calling thread does it all. Fails only when cancelled. */
vxm_status vxm_copy_strided(const vxm_threads *threads, int ndim, const int64_t *count, size_t item,
                            void *to, const int64_t *to_strides, const void *from,
                            const int64_t *from_strides, vxm_error *error);

#endif
