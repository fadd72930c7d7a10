/* Every back end sums a block in float64, column by column, and so gets the same bits. */
#ifndef VXM_STEPS_BIN_SHARED_H
#define VXM_STEPS_BIN_SHARED_H

#include "kernel/shared.h"

typedef struct vxm_bin_arguments {
    vxm_layout in, out;
    double divisor;
    uint32_t count[VXM_AXES];
    int32_t factor[3], in_type, out_type, unused;
} vxm_bin_arguments;

typedef struct vxm_pick_arguments {
    vxm_items items;
    vxm_layout in, out;
    int32_t factor[3], width[3]; /* of a block, and of the part of it to pick from */
    int32_t type, takes_lowest;
} vxm_pick_arguments;

#endif
