/* The endpoints of a job: an image laid out as a source or sink that notices any misuse. */
#ifndef SUPPORT_ENDPOINTS_H
#define SUPPORT_ENDPOINTS_H

#include <stdatomic.h>

#include "support/image.h"

typedef enum layout {
    LAYOUT_DENSE,
    LAYOUT_SHIFTED,   /* dense, and aligned to a voxel but no more */
    LAYOUT_UNALIGNED, /* dense, at an odd address */
    LAYOUT_PADDED,    /* gaps after the rows and frames */
    LAYOUT_SPARSE,    /* gaps of an odd size between voxels too */
    LAYOUT_REVERSED,  /* negative strides */
    LAYOUT_TRANSPOSED,
    LAYOUT_CALLBACK,
    LAYOUT_CUDA_DENSE,
    LAYOUT_CUDA_SHIFTED,
    LAYOUT_CUDA_PADDED,
    LAYOUT_CUDA_REVERSED,
    LAYOUT_CUDA_TRANSPOSED,
    LAYOUT_COUNT
} layout;

extern const char *const layout_names[LAYOUT_COUNT];

layout random_host_layout(dice *d);
/* Mostly in CUDA memory. */
layout random_cuda_layout(dice *d);

typedef struct endpoint {
    /* Set by the caller; the rest starts as zero. */
    const char *label;
    layout layout;
    int cuda_ordinal;
    int64_t failing_call; /* the callback fails on this call, counted from 1 */

    vxm_image_info info;
    int64_t strides[VXM_MAX_AXES];
    char *allocation; /* guard, voxels and gaps, guard */
    int64_t allocation_bytes;
    int64_t origin;
    unsigned char poison;
    char *cuda_allocation;
    unsigned char *deliveries; /* for a callback sink, how often each voxel came */
    int64_t calls;
    atomic_bool in_call;
} endpoint;

#define CALLBACK_COMPLAINT "the callback gave up"

vxm_source *end_open_source(endpoint *e, const image *content);
/* Notes a failure if the source's memory was changed. */
void end_close_source(endpoint *e, vxm_source *source, const image *content);
vxm_sink *end_open_sink(endpoint *e, vxm_image_info info);
/* Returns what was written. Notes a failure for a write outside the image and, if the job was
 * `complete`, for a voxel that a callback did not get exactly once. */
image end_close_sink(endpoint *e, vxm_sink *sink, bool complete);

#endif
