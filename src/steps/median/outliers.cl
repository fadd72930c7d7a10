/* A warp takes a run of a row, in which each lane has a batch of voxels. */
#include "kernel/gpu.h"
#include "steps/median/outliers_shared.h"

/* Build only for: 32 bits. */

/* The lane's voxels that were replaced. It sets `count` to the number that it has. */
INLINE uint32_t compare_batch(GLOBAL const char *in, GLOBAL char *out, int *count,
                              const vxm_comparison_arguments *a)
{
    const vxm_comparison *comparison = &a->comparison;
    uint32_t index[VXM_AXES], replaced = 0;
    if (!unflatten(GRID_WARP, a->count, index))
        return 0;
    const uint32_t sum = a->phase + index[VXM_P] + index[VXM_T] + index[VXM_C] + index[VXM_Z];
    index[VXM_Y] =
        index[VXM_Y] * comparison->period + vxm_first_compared_row(sum, comparison->period);
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    if ((int)index[VXM_Y] >= a->height || (int)index[VXM_X] >= a->width)
        return 0;
    *count = min((a->width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP, (int)VXM_BATCH);
    WITH_ANY_TYPE(a->type, {
        GLOBAL const voxel *centres = (GLOBAL const voxel *)(in + offset_at(&a->centres, index));
        GLOBAL voxel *results = (GLOBAL voxel *)(out + offset_at(&a->out, index));
        voxel centre[VXM_BATCH];
        voxel result[VXM_BATCH];
        EACH(i, VXM_BATCH) {
            centre[i] = centres[min(i, *count - 1) * VXM_WARP];
            result[i] = results[min(i, *count - 1) * VXM_WARP];
        }
        if (comparison->is_relative) {
            EACH(i, VXM_BATCH) {
                if (!vxm_is_relative_outlier((double)centre[i], (double)result[i], comparison))
                    result[i] = centre[i];
                if (i < *count)
                    results[i * VXM_WARP] = result[i];
            }
        }
        EACH(i, VXM_BATCH)
            replaced += i < *count && (centre[i] < result[i] || centre[i] > result[i]);
    })
    return replaced;
}

KERNEL(compare_outliers, VXM_BLOCK_THREADS, const vxm_comparison_arguments a)
{
    /* Both of a block's counts, of up to 4096, in one word. */
    SHARED uint32_t both;
    if (THREAD == 0)
        both = 0;
    BARRIER();
    int count = 0;
    const uint32_t replaced = compare_batch(in, out, &count, &a);
    ATOMIC_ADD(&both, replaced << 16 | (uint32_t)count);
    BARRIER();
    const uint32_t own = THREAD == VXM_REPLACED ? both >> 16 : both & 0xffff;
    if (THREAD < VXM_OUTLIER_COUNTS && own)
        ATOMIC_ADD64((GLOBAL uint64_t *)(table + a.counts) + THREAD, own);
}
