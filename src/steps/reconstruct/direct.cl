/* A block back-projects one tile of eight slices, and a thread 2 x 2 of its pixels. Those lie
 * within four samples of each other in any view, which halves the reads of shared memory that bound
 * the speed. The taps that a pixel takes beyond its own two have the weight 0, and change no bit.
 */
#include "kernel/gpu.h"
#include "steps/reconstruct/direct_shared.h"

/* Build only for: 32 bits. */

enum {
    VIEWS = 16,                      /* in shared memory at a time */
    QUADS = VXM_SLICES_A_THREAD / 4, /* float4 for each sample */
    TAPS = 4
};

INLINE float positive_part(float value)
{
    return fmax(value, 0.0F);
}

/* For a position from 0 up to 2 among three samples. */
INLINE void add_three(float *sums, float position, const float *samples)
{
    const float beyond = position - 1;
    const float first = positive_part(-beyond), second = 1 - fabs(beyond),
                third = positive_part(beyond);
    EACH(s, VXM_SLICES_A_THREAD) {
        sums[s] = fma(first, samples[s], sums[s]);
        sums[s] = fma(second, samples[VXM_SLICES_A_THREAD + s], sums[s]);
        sums[s] = fma(third, samples[2 * VXM_SLICES_A_THREAD + s], sums[s]);
    }
}

/* `lowest` numbers the pixel that the view sees furthest left, at `fraction` from the first sample.
 * Its neighbours lie steps.x and steps.y further, which add up to at least 1. */
INLINE void add_view(float *sums, const int lowest, float fraction, float2 steps,
                     const float *samples)
{
    float *own = sums + lowest * VXM_SLICES_A_THREAD;
    EACH(s, VXM_SLICES_A_THREAD) {
        own[s] = fma(1 - fraction, samples[s], own[s]);
        own[s] = fma(fraction, samples[VXM_SLICES_A_THREAD + s], own[s]);
    }
    add_three(sums + (lowest ^ 1) * VXM_SLICES_A_THREAD, fraction + steps.x, samples);
    add_three(sums + (lowest ^ 2) * VXM_SLICES_A_THREAD, fraction + steps.y, samples);
    add_three(sums + (lowest ^ 3) * VXM_SLICES_A_THREAD, fraction + steps.x + steps.y - 1,
              samples + VXM_SLICES_A_THREAD);
}

CROWDED_KERNEL(back_project, VXM_BLOCK_THREADS, 2, const vxm_direct_arguments a)
{
    SHARED float4 spans[VIEWS * QUADS * VXM_DIRECT_SPAN];
    /* The position of thread 0's lowest pixel, its steps from thread to thread, and its number. */
    SHARED int4 walks[VIEWS];
    SHARED float2 steps[VIEWS];
    const float unit = 1.0F / VXM_POSITION_ONE;
    const uint32_t block = a.first_block + BLOCK, tiles = a.tile_rows * a.tile_columns;
    const int first_slice = (int)(block / tiles) * VXM_SLICES_A_THREAD, tile = (int)(block % tiles);
    const int top = (a.box.first_row / VXM_DIRECT_TILE + tile / a.tile_columns) * VXM_DIRECT_TILE;
    const int left =
        (a.box.first_column / VXM_DIRECT_TILE + tile % a.tile_columns) * VXM_DIRECT_TILE;
    /* Eight threads read shared memory together. As 4 x 2 they stay within eight samples, and so in
     * different banks. */
    const int across = (THREAD & 3) | (THREAD >> 1 & 12),
              down = (THREAD >> 2 & 1) | (THREAD >> 4 & 14);
    GLOBAL const vxm_ray *rays = (GLOBAL const vxm_ray *)(table + a.rays);
    const int64_t slice_pitch = (int64_t)a.view_count * a.kept_count;
    GLOBAL const float *filtered =
        (GLOBAL const float *)(scratch + a.filtered) + first_slice * slice_pitch;
    const int slice_count = a.box.slice_count - first_slice;

    float sums[4 * VXM_SLICES_A_THREAD];
    EACH(i, 4 * VXM_SLICES_A_THREAD)
        sums[i] = 0;
    for (int first_view = 0; first_view < a.view_count; first_view += VIEWS) {
        /* Sixteen threads load each view. */
        const int loaded = THREAD / (VXM_BLOCK_THREADS / VIEWS),
                  lane = THREAD % (VXM_BLOCK_THREADS / VIEWS);
        const int view = min(first_view + loaded, a.view_count - 1);
        const vxm_ray ray = rays[view];
        const vxm_tile_span span = vxm_span_of_tile(&a, ray, top, left);
        GLOBAL const float *from = filtered + (int64_t)view * a.kept_count + span.first + lane;
        EACH(i, VXM_DIRECT_SPAN * VIEWS / VXM_BLOCK_THREADS) {
            const int at = i * (VXM_BLOCK_THREADS / VIEWS);
            float values[VXM_SLICES_A_THREAD];
            EACH(s, VXM_SLICES_A_THREAD)
                values[s] = s < slice_count ? LOAD_FLOAT(from + s * slice_pitch + at) : 0;
            EACH(q, QUADS)
                spans[(loaded * QUADS + q) * VXM_DIRECT_SPAN + at + lane] = four_of(values + 4 * q);
        }
        if (lane == 0) {
            walks[loaded].x = span.corner + min(ray.cos, 0) - max(ray.sin, 0);
            walks[loaded].y = 2 * ray.cos;
            walks[loaded].z = -2 * ray.sin;
            walks[loaded].w = (ray.cos < 0 ? 1 : 0) + (ray.sin > 0 ? 2 : 0);
            steps[loaded].x = fabs((float)ray.cos) * unit;
            steps[loaded].y = fabs((float)ray.sin) * unit;
        }
        BARRIER();
        const int count = min((int)VIEWS, a.view_count - first_view);
        NO_UNROLL
        for (int v = 0; v < count; v++) {
            const int4 walk = walks[v];
            const int position = walk.x + across * walk.y + down * walk.z;
            const float fraction = (float)(position & (VXM_POSITION_ONE - 1)) * unit;
            const int first = v * QUADS * VXM_DIRECT_SPAN + (position >> VXM_POSITION_BITS);
            float samples[TAPS * VXM_SLICES_A_THREAD];
            EACH(tap, TAPS)
                EACH(q, QUADS)
                    spread_four(samples + tap * VXM_SLICES_A_THREAD + 4 * q,
                                spans[first + q * VXM_DIRECT_SPAN + tap]);
            EACH(lowest, 4)
                if (walk.w == lowest)
                    add_view(sums, lowest, fraction, steps[v], samples);
        }
        BARRIER();
    }

    EACH(pixel, 4) {
        const int row = top + 2 * down + pixel / 2 - a.box.first_row;
        const int column = left + 2 * across + pixel % 2 - a.box.first_column;
        if (row < 0 || row >= a.box.row_count || column < 0 || column >= a.box.column_count)
            continue;
        GLOBAL char *to = out + a.box.out + first_slice * a.box.slice_stride +
                          row * a.box.row_stride + column * (int64_t)sizeof(float);
        /* Adding 0 settles the sign of a zero, which the extra taps can change. */
        EACH(s, VXM_SLICES_A_THREAD)
            if (s < slice_count)
                *(GLOBAL float *)(to + s * a.box.slice_stride) =
                    sums[pixel * VXM_SLICES_A_THREAD + s] + 0.0F;
    }
}
