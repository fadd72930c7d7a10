/* For CPU filters whose task is one block of one frame. */
#ifndef VXM_STEPS_BLOCKS_H
#define VXM_STEPS_BLOCKS_H

#include "steps/step.h"

typedef struct vxm_filter_block {
    const vxm_call *call;
    const void *user;
    int64_t height, width;
    /* The input's indices for the window positions from the block's first on; -1 stands for zero.
     */
    const int32_t *frames, *rows, *columns;
    /* Positions [run_start, run_end) along x lie side by side in the input. */
    int64_t run_start, run_end;
    const char *volume; /* the input's frame 0 */
    char *out;          /* the block's first output */
    char *memory;       /* the thread's */
} vxm_filter_block;

typedef void vxm_filter_block_fn(const vxm_filter_block *block);

/* The scratch memory holds vxm_indices_bytes, and then `thread_bytes` for each thread. */
vxm_status vxm_filter_blocks(const vxm_call *call, int64_t height, int64_t width,
                             int64_t thread_bytes, vxm_filter_block_fn *filter, const void *user,
                             vxm_error *error);

/* The input's row at a window position, or NULL if it is all zeros. */
static inline const char *vxm_block_row(const vxm_filter_block *block, int64_t z, int64_t y)
{
    const int64_t *stride = block->call->in.layout.stride;
    const int32_t frame = block->frames[z], row = block->rows[y];
    return frame < 0 || row < 0 ? NULL
                                : block->volume + frame * stride[VXM_Z] + row * stride[VXM_Y];
}

/* A long block gives up when this turns true; the job then fails. */
static inline bool vxm_block_cancelled(const vxm_filter_block *block)
{
    return atomic_load(block->call->site.threads.cancel);
}

#endif
