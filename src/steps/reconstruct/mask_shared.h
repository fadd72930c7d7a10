#ifndef VXM_STEPS_RECONSTRUCT_MASK_SHARED_H
#define VXM_STEPS_RECONSTRUCT_MASK_SHARED_H

#include "kernel/shared.h"

/* The node's table has an int64 for each index of p: the square of the circle's diameter, rounded
 * down. */
typedef struct vxm_mask_arguments {
    vxm_layout in, out;
    int64_t circles; /* the offset in the table buffer of the view's first */
    uint32_t count[VXM_AXES];
    int32_t first_row, first_column, size;
    float outside;
} vxm_mask_arguments;

INLINE bool vxm_is_in_circle(const vxm_mask_arguments *a, int64_t circle, int64_t row,
                             int64_t column)
{
    const int64_t twice_y = 2 * (a->first_row + row) - (a->size - 1),
                  twice_x = 2 * (a->first_column + column) - (a->size - 1);
    return twice_x * twice_x + twice_y * twice_y <= circle;
}

#endif
