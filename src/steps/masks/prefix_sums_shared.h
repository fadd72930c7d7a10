#ifndef VXM_STEPS_PREFIX_SUMS_SHARED_H
#define VXM_STEPS_PREFIX_SUMS_SHARED_H

#include "kernel/shared.h"

enum { VXM_SUMMED_AT_ONCE = 32 };

typedef struct vxm_prefix_arguments {
    vxm_items items;
    int64_t summed, sums; /* offsets of one level of the sums, and of the next, or -1 */
    uint32_t count, start;
} vxm_prefix_arguments;

#endif
