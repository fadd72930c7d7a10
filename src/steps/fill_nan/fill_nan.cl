#include "kernel/gpu.h"
#include "steps/fill_nan/fill_nan_shared.h"

/* A copy, after which the few voxels that need it are written again. */
KERNEL(fill_with_medians, VXM_BLOCK_THREADS, const vxm_fill_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_WARP, a.count, index))
        return;
    const int x = (int)index[VXM_X] * (VXM_WARP * VXM_BATCH) + THREAD % VXM_WARP;
    const int count = (a.width - x + VXM_WARP - 1) / VXM_WARP, step = VXM_WARP * sizeof(real);
    GLOBAL const int32_t *rows = (GLOBAL const int32_t *)(scratch + a.indices[0]) + index[VXM_Y];
    GLOBAL const int32_t *columns = (GLOBAL const int32_t *)(scratch + a.indices[1]) + x;
    index[VXM_X] = x;
    GLOBAL char *to = out + offset_at(&a.out, index);
    index[VXM_Y] = index[VXM_X] = 0;
    GLOBAL const char *frame = in + offset_at(&a.in, index);
    real values[VXM_BATCH];
    load_batch(values, frame + rows[1] * a.in.stride[VXM_Y] + columns[1] * (int64_t)sizeof(real),
               REAL_TYPE, step, count);
    store_batch(to, REAL_TYPE, step, count, values);
    uint32_t wanting = 0;
    EACH(i, VXM_BATCH)
        wanting |= (uint32_t)!is_finite(values[i]) << i;
    for (int i = 0; wanting >> i; i++)
        if (wanting >> i & 1)
            *(GLOBAL real *)(to + i * step) =
                median_of_finite(frame, a.in.stride[VXM_Y], rows, columns + i * VXM_WARP);
}
