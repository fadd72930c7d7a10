#ifndef VXM_STEPS_LOOKUP_SHARED_H
#define VXM_STEPS_LOOKUP_SHARED_H

#include "kernel/shared.h"

typedef struct vxm_lookup_arguments {
    vxm_items items;
    vxm_layout in, out;
    int64_t rows; /* where they start in the table's buffer, in the result's type */
    int32_t row_count, in_type;
} vxm_lookup_arguments;

#ifndef VXM_ON_GPU
/* In brackets, so that it is not pasted into a GPU's source. */
#include <graph/operator.h>

VXM_SIMD_VERSIONS(vxm_kernel, vxm_look_up); /* only the baseline's exist */
#endif

#endif
