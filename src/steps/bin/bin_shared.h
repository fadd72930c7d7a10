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

#endif
