#include "kernel/items.h"
#include "steps/masks/masks_shared.h"

/* A warp takes a run of one row. Returns how many of its voxels are this thread's. */
INLINE int find_run(const vxm_compare_arguments *a, uint32_t *index)
{
    if (!unflatten(GRID_WARP, a->count, index))
        return 0;
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    return (a->width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
}

KERNEL(compare, VXM_BLOCK_THREADS, const vxm_compare_arguments a)
{
    uint32_t index[VXM_AXES];
    const int count = find_run(&a, index);
    if (count <= 0)
        return;
    const vxm_comparison c = a.comparison;
    const real number = AS_REAL(c.number), least = AS_REAL(c.floor);
    real values[VXM_BATCH], others[VXM_BATCH];
    load_batch(values, in + offset_at(&a.in, index), a.in_type, VXM_WARP * a.in.stride[VXM_X],
               count);
    uint32_t holds = 0xffffU;
    if (!c.has_image) {
        EACH(i, VXM_BATCH)
            holds ^= (uint32_t)!VXM_RELATION_HOLDS(c.relation, values[i], number) << i;
    }
    NO_UNROLL
    for (int n = 0; n < c.has_image + c.has_mask; n++) {
        const vxm_layout layout = n ? a.operand[1] : a.operand[0];
        load_batch(others, (n ? operand1 : operand0) + offset_at(&layout, index),
                   n ? a.operand_type[1] : a.operand_type[0], VXM_WARP * layout.stride[VXM_X],
                   count);
        EACH(i, VXM_BATCH) {
            const bool is_true = n < c.has_image
                                     ? VXM_RELATION_HOLDS(c.relation, values[i], others[i] + number)
                                     : VXM_RELATION_HOLDS(VXM_UNEQUAL, others[i], (real)0);
            holds &= ~((uint32_t)!is_true << i);
        }
    }
    GLOBAL uint8_t *to = (GLOBAL uint8_t *)(out + offset_at(&a.out, index));
    EACH(i, VXM_BATCH)
        if (i < count)
            to[i * VXM_WARP] = (holds >> i & 1) && !(values[i] <= least);
}

#if VXM_BITS == 32

/* `scratch` is the table buffer, so that the flag can be written. */
KERNEL(convert_labels, VXM_BLOCK_THREADS, const vxm_compare_arguments a)
{
    uint32_t index[VXM_AXES];
    const int count = min(find_run(&a, index), (int)VXM_BATCH);
    if (count <= 0)
        return;
    GLOBAL const char *from = in + offset_at(&a.in, index);
    GLOBAL uint32_t *to = (GLOBAL uint32_t *)(out + offset_at(&a.out, index));
    bool is_faulty = false;
    for (int i = 0; i < count; i++)
        to[i * VXM_WARP] =
            label_at(from + i * VXM_WARP * a.in.stride[VXM_X], a.in_type, &is_faulty);
    if (is_faulty)
        STORE_LATEST(int32_t, scratch + a.flag, 1);
}

#endif
