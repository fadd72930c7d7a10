/* Where a kernel of `reconstruct` puts the slices of one batch. */
#ifndef VXM_STEPS_RECONSTRUCT_BATCH_SHARED_H
#define VXM_STEPS_RECONSTRUCT_BATCH_SHARED_H

#include "kernel/shared.h"

/* The slices that a GPU's thread takes at once, so that they share its weights and indices. */
enum { VXM_SLICES_A_THREAD = 8 };

typedef struct vxm_slice_box {
    int64_t out, slice_stride, row_stride; /* in the output buffer */
    int32_t first_row, first_column;       /* in the whole slice */
    int32_t slice_count, row_count, column_count;
    int32_t unused;
} vxm_slice_box;

#endif
