/* The nodes of remove-stripes. Each takes float32 sinograms whole, with views along z, and gives
 * any box of them. Its table starts with the flag that a NaN or an infinity sets. */
#ifndef VXM_STEPS_STRIPES_H
#define VXM_STEPS_STRIPES_H

#include <string.h>

#include "steps/step.h"

vxm_kernel vxm_vo_on_gpu;
int64_t vxm_vo_gpu_scratch(const vxm_node *node, const int64_t *in);

static inline int64_t vxm_count_sinograms(const int64_t *count)
{
    return vxm_product(count, VXM_Z) * count[VXM_Y];
}

/* The address of the first voxel of a sinogram, in a view in host memory. */
static inline char *vxm_sinogram_at(const vxm_view *view, int64_t number)
{
    int64_t count[VXM_AXES], index[VXM_AXES];
    memcpy(count, view->count, sizeof count);
    count[VXM_Z] = count[VXM_X] = 1;
    vxm_unflatten(number, count, index);
    return vxm_view_at(view, index);
}

/* The counts by which a GPU kernel finds a sinogram. */
static inline void vxm_list_sinograms(const vxm_view *view, uint32_t *sinograms)
{
    for (int a = 0; a < VXM_AXES; a++)
        sinograms[a] = a == VXM_Z || a == VXM_X ? 1 : (uint32_t)view->count[a];
}

/* Reserves an array at the end of some scratch memory, and returns its offset. */
static inline int64_t vxm_reserve(int64_t *end, int64_t count, int64_t item_bytes)
{
    const int64_t start = *end;
    *end = vxm_size_add(start, vxm_round_up(vxm_size_mul(count, item_bytes), 128));
    return start;
}

/* The CPU takes as few sinograms at a time as give each thread 2^18 pixels or more in
 * each phase, so that they stay in its caches and scratch memory does not grow with the tile. */
static inline int64_t vxm_sinograms_at_once(const int64_t *in, int thread_count)
{
    const int64_t pixels = vxm_round_up(in[VXM_Z], 16) * vxm_round_up(in[VXM_X], 16);
    return vxm_min(vxm_count_sinograms(in), vxm_ceil_div((int64_t)thread_count << 18, pixels));
}

#endif
