/* Filtered back-projection, direct or by Fourier transforms, takes a tile's slices in batches that
 * bound its scratch memory. */
#ifndef VXM_STEPS_RECONSTRUCT_BATCH_H
#define VXM_STEPS_RECONSTRUCT_BATCH_H

#include "steps/reconstruct/batch_shared.h"
#include "steps/reconstruct/ramp.h"

typedef struct vxm_batch {
    int axis;           /* of rotation: its number in a sweep, and otherwise 0 */
    vxm_ramp_rows rows; /* with the input's fields and the counts set */
    vxm_slice_box box;
} vxm_batch;

/* How many of `slice_count` slices make a batch, if each takes that much scratch memory. On the CPU
 * it is a multiple of `cpu_multiple`, unless there are fewer. */
int64_t vxm_batch_size(int64_t slice_count, int64_t slice_bytes, int cpu_multiple,
                       int thread_count);

typedef vxm_status vxm_batch_fn(const vxm_call *call, vxm_batch *batch, vxm_error *error);
vxm_status vxm_for_each_batch(const vxm_call *call, int64_t batch_size, vxm_batch_fn *take,
                              vxm_error *error);

/* The call's `thread_count`, as vxm_operator.scratch_bytes gets it. */
static inline int vxm_cpu_threads(const vxm_call *call)
{
    return call->site.device->runs_on_host ? call->site.threads.count : 0;
}

#endif
