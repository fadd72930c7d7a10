#include "kernel/gpu.h"
#include "steps/bilateral/bilateral_shared.h"

KERNEL(bilateral_pixels, VXM_BLOCK_THREADS, const vxm_bilateral_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    const uint32_t frame[VXM_AXES] = {index[0], index[1], index[2], index[3], 0, 0};
    real value = filter_pixel(in + offset_at(&a.in, frame), a.in.stride[VXM_Y],
                              (GLOBAL const int32_t *)(scratch + a.indices[0]),
                              (GLOBAL const int32_t *)(scratch + a.indices[1]), (int)index[VXM_Y],
                              (int)index[VXM_X], &a.bilateral, &a.part);
    index[VXM_Y] += a.part.first[0];
    index[VXM_X] += a.part.first[1];
    store_results(out + offset_at(&a.out, index), a.out_type, 0, 1, &value, 1);
}

#if VXM_BITS == 32

enum { BATCH = VXM_TILED_BATCH, PITCH = 64 };

INLINE void take_tap(float *sums, float *totals, const float *centres, const float *window,
                     float spatial, float range)
{
    EACH(o, BATCH) {
        const float difference = window[o] - centres[o], scaled = difference * range;
        const float weight = ROUGH_EXP2(fma(-scaled, scaled, spatial));
        sums[o] = fma(weight, difference, sums[o]);
        totals[o] += weight;
    }
}

/* A thread makes a column of outputs, so that each value it loads serves all of them. The unit that
 * does the exponentials is then the limit. */
KERNEL(bilateral_tiles, VXM_BLOCK_THREADS, const vxm_bilateral_arguments a)
{
    SHARED float tile[(VXM_TILED_ROWS + 2 * VXM_TILED_RADIUS) * PITCH];
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, a.count, index);
    const int top = (int)index[VXM_Y] * VXM_TILED_ROWS,
              left = (int)index[VXM_X] * VXM_TILED_COLUMNS;
    const int y_radius = a.bilateral.radius[0], x_radius = a.bilateral.radius[1];
    index[VXM_Y] = index[VXM_X] = 0;
    if (THREAD % PITCH < VXM_TILED_COLUMNS + 2 * x_radius) {
        GLOBAL const char *frame = in + offset_at(&a.in, index);
        GLOBAL const int32_t *rows = (GLOBAL const int32_t *)(scratch + a.indices[0]) + top;
        const int32_t column =
            ((GLOBAL const int32_t *)(scratch + a.indices[1]))[left + THREAD % PITCH];
        WITH_VOXEL_TYPE(
            a.bilateral.in_type,
            UNROLL_BY_4 for (int y = THREAD / PITCH; y < VXM_TILED_ROWS + 2 * y_radius;
                             y += VXM_BLOCK_THREADS / PITCH) tile[y * PITCH + THREAD % PITCH] =
                rows[y] < 0 || column < 0
                    ? 0
                    : (float)((GLOBAL const voxel *)(frame +
                                                     rows[y] * a.in.stride[VXM_Y]))[column] /
                          2)
    }
    BARRIER();
    const int row = THREAD / VXM_WARP * BATCH, column = THREAD % VXM_WARP,
              rows_left = a.part.count[0] - top - row;
    if (rows_left <= 0 || left + column >= a.part.count[1])
        return;
    const float spatial = AS_REAL(a.bilateral.spatial), range = AS_REAL(a.bilateral.range);
    IN_SHARED const float *corner = tile + row * PITCH + column;
    float centres[BATCH], sums[BATCH], totals[BATCH];
    EACH(o, BATCH) {
        centres[o] = corner[(y_radius + o) * PITCH + x_radius];
        sums[o] = totals[o] = 0;
    }
    NO_UNROLL
    for (int j = -x_radius; j <= x_radius; j++, corner++) {
        float window[BATCH + 2 * VXM_TILED_RADIUS + 2], column_sums[BATCH], column_totals[BATCH];
        float offset = (float)-y_radius;
        const float across = (float)(j * j);
        EACH(o, BATCH) {
            window[o] = corner[o * PITCH];
            column_sums[o] = column_totals[o] = 0;
        }
        take_tap(column_sums, column_totals, centres, window, spatial * fma(offset, offset, across),
                 range);
        EACH_BELOW(two, y_radius, {
            EACH(i, 2 * (two < VXM_TILED_RADIUS)) {
                const int tap = 2 * two + i + 1;
                window[tap + BATCH - 1] = corner[(tap + BATCH - 1) * PITCH];
                offset += 1;
                take_tap(column_sums, column_totals, centres, window + tap, spatial * fma(offset, offset, across), range);
    }
});
EACH(o, BATCH) {
    sums[o] += column_sums[o];
    totals[o] += column_totals[o];
}
}
index[VXM_Y] = top + row;
index[VXM_X] = left + column;
EACH(o, BATCH)
    if (o < rows_left)
        *(GLOBAL float *)(out + offset_at(&a.out, index) +
                          o * a.out.stride[VXM_Y]) = settle_nan(2 *
                                                                (centres[o] + sums[o] / totals[o]));
}

#endif
