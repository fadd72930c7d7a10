#include "kernel/gpu.h"
#include "steps/reconstruct/mask_shared.h"

/* Build only for: 32 bits. */

KERNEL(mask_circle, VXM_BLOCK_THREADS, const vxm_mask_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    const int64_t circle = ((GLOBAL const int64_t *)(table + a.circles))[index[VXM_P]];
    *(GLOBAL float *)(out + offset_at(&a.out, index)) =
        vxm_is_in_circle(&a, circle, index[VXM_Y], index[VXM_X])
            ? *(GLOBAL const float *)(in + offset_at(&a.in, index))
            : a.outside;
}
