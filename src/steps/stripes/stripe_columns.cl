/* The kernels of Vo's filters, besides the sort and the medians. They work on planes, in which each
 * column of a sinogram is contiguous. */
#include "steps/stripes/stripes_gpu.h"
#include "steps/stripes/vo_shared.h"

/* Build only for: 32 bits. */

#define FLOATS(array) ((GLOBAL float *)(scratch + (array)))

enum {
    TILE = VXM_TURNED_TILE,
    TILE_STEP = VXM_BLOCK_THREADS / TILE,
    WARPS = VXM_BLOCK_THREADS / VXM_WARP
};

INLINE float pixel_at(GLOBAL const char *sinogram, const vxm_vo_arguments *a, int view, int x)
{
    return ((GLOBAL const float *)(sinogram + view * a->in.stride[VXM_Z]))[x];
}

/* A thread takes one run of one column. */
KERNEL(measure_roughness, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    const int run_count = (a.views + VXM_ROUGH_RUN - 1) / VXM_ROUGH_RUN;
    const int x = GRID_THREAD % a.width, run = GRID_THREAD / a.width % run_count;
    const int number = GRID_THREAD / a.width / run_count;
    if (number >= a.sinogram_count)
        return;
    GLOBAL const char *sinogram = in + sinogram_offset(&a.in, a.sinograms, number);
    const int first = run * VXM_ROUGH_RUN, count = min((int)VXM_ROUGH_RUN, a.views - first);
    vxm_walk walk = vxm_walk_from(first - VXM_ROUGH_BEFORE, a.views);
    float window[VXM_ROUGH_WINDOW - 1 + VXM_BATCH], sum = 0;
    EACH(i, VXM_ROUGH_WINDOW - 1)
        window[i] = pixel_at(sinogram, &a, vxm_walk_on(&walk, a.views), x);
    NO_UNROLL
    for (int done = 0; done < count; done += VXM_BATCH) {
        EACH(i, VXM_BATCH)
            window[VXM_ROUGH_WINDOW - 1 + i] =
                pixel_at(sinogram, &a, vxm_walk_on(&walk, a.views), x);
        EACH(i, VXM_BATCH) {
            float deviation;
            VXM_DEVIATION(deviation, window + i);
            sum += done + i < count ? fabs(deviation) : 0;
        }
        EACH(i, VXM_ROUGH_WINDOW - 1)
            window[i] = window[VXM_BATCH + i];
    }
    FLOATS(a.runs)[GRID_THREAD] = sum;
}

KERNEL(sum_roughness, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    const int run_count = (a.views + VXM_ROUGH_RUN - 1) / VXM_ROUGH_RUN;
    const int x = GRID_THREAD % a.width, number = GRID_THREAD / a.width;
    if (number >= a.sinogram_count)
        return;
    double sum = 0;
    for (int run = 0; run < run_count; run++)
        sum += FLOATS(a.runs)[(number * run_count + run) * a.width + x];
    FLOATS(a.rough)[GRID_THREAD] = vxm_saturate(sum);
}

KERNEL(compare_roughness, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    const uint32_t column = GRID_THREAD;
    if (column < (uint32_t)(a.sinogram_count * a.width))
        FLOATS(a.ratios)
    [column] = FLOATS(a.sorted_ratios)[column] =
        vxm_column_ratio(FLOATS(a.rough)[column], FLOATS(a.smooth_rough)[column]);
}

INLINE double sum_of_parts(IN_SHARED const double *parts)
{
    double sum = 0;
    NO_UNROLL
    for (int part = 0; part < VXM_SUM_PARTS; part++)
        sum += parts[part];
    return sum;
}

/* A warp takes a column. */
KERNEL(compare_means, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    SHARED double own[VXM_BLOCK_THREADS], smoothed[VXM_BLOCK_THREADS];
    const uint32_t column = GRID_WARP;
    const bool is_there = column < (uint32_t)(a.sinogram_count * a.width);
    const int trimmed = vxm_trimmed_ranks(a.views), end = is_there ? a.views - trimmed : 0;
    GLOBAL const float *values = FLOATS(a.values) + (int64_t)column * a.pitch;
    GLOBAL const float *smooth = FLOATS(a.smooth) + (int64_t)column * a.pitch;
    double own_part = 0, smoothed_part = 0;
    UNROLL_BY_4
    for (int rank = trimmed + THREAD % VXM_SUM_PARTS; rank < end; rank += VXM_SUM_PARTS) {
        own_part += values[rank];
        smoothed_part += smooth[rank];
    }
    own[THREAD] = own_part;
    smoothed[THREAD] = smoothed_part;
    BARRIER();
    if (is_there && THREAD % VXM_SUM_PARTS == 0)
        FLOATS(a.ratios)
    [column] = FLOATS(a.sorted_ratios)[column] =
        vxm_column_ratio(sum_of_parts(own + THREAD), sum_of_parts(smoothed + THREAD));
}

/* A block takes a sinogram. It gives the gaps for `dead`, or else the divisors for `large`. */
KERNEL(find_stripes, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    SHARED double sums[VXM_SUM_PARTS], moments[VXM_SUM_PARTS];
    SHARED int dead_count;
    const int start = (int)BLOCK * a.width, fitted = vxm_fitted_ratios(a.width);
    GLOBAL const float *ratios = FLOATS(a.ratios) + start,
                       *sorted = FLOATS(a.sorted_ratios) + start;
    if (THREAD < VXM_SUM_PARTS) {
        double sum = 0, moment = 0;
        for (int i = THREAD; i < fitted; i += VXM_SUM_PARTS) {
            sum += sorted[a.width / 4 + i];
            moment += sorted[a.width / 4 + i] * (i - (fitted - 1) * 0.5);
        }
        sums[THREAD] = sum;
        moments[THREAD] = moment;
    }
    if (THREAD == 0)
        dead_count = 0;
    BARRIER();
    const vxm_limits limits = vxm_fit_limits(sum_of_parts(sums), sum_of_parts(moments), sorted[0],
                                             sorted[a.width - 1], a.width, a.snr);
    for (int x = THREAD; x < a.width && a.fills_dead; x += VXM_BLOCK_THREADS)
        if (vxm_is_dead(ratios, x, a.width, limits))
            ATOMIC_ADD(&dead_count, 1);
    BARRIER();
    for (int x = THREAD; x < a.width; x += VXM_BLOCK_THREADS) {
        if (a.fills_dead)
            ((GLOBAL vxm_gap *)(scratch + a.gaps))[start + x] =
                vxm_gap_at(ratios, x, a.width, limits, dead_count);
        else
            FLOATS(a.divisors)[start + x] = vxm_divisor_at(ratios, x, a.width, limits);
    }
}

/* A warp takes a column. Adding 0 turns -0 into 0, as a sort does. */
KERNEL(level_columns, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    const uint32_t column = GRID_WARP;
    if (column >= (uint32_t)(a.sinogram_count * a.width))
        return;
    const float divisor = FLOATS(a.divisors)[column];
    GLOBAL float *values = FLOATS(a.values) + (int64_t)column * a.pitch;
    GLOBAL const float *from = divisor != 0 ? values : FLOATS(a.smooth) + (int64_t)column * a.pitch;
    for (int first = THREAD % VXM_WARP; first < a.views; first += VXM_BATCH * VXM_WARP) {
        float batch[VXM_BATCH];
        EACH(i, VXM_BATCH)
            batch[i] = first + i * VXM_WARP < a.views ? from[first + i * VXM_WARP] : 1;
        EACH(i, VXM_BATCH)
            if (first + i * VXM_WARP < a.views)
                values[first + i * VXM_WARP] = batch[i] / (divisor != 0 ? divisor : 1) + 0.0F;
    }
}

/* The tile of a block, among those that cover so many views and columns of each sinogram. */
typedef struct tile_place {
    int sinogram, view, x;
} tile_place;

INLINE tile_place place_of_tile(int views, int columns)
{
    const uint32_t across = (columns + TILE - 1) / TILE, down = (views + TILE - 1) / TILE;
    const tile_place place = {(int)(BLOCK / across / down), (int)(BLOCK / across % down) * TILE,
                              (int)(BLOCK % across) * TILE};
    return place;
}

/* From the input to the plane of values. It interpolates dead columns on the way. */
KERNEL(read_columns, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    SHARED float tile[TILE][TILE + 1];
    const tile_place at = place_of_tile(a.views, a.width);
    const int lane = THREAD % TILE, line = THREAD / TILE, x = min(at.x + lane, a.width - 1);
    GLOBAL const char *sinogram = in + sinogram_offset(&a.in, a.sinograms, at.sinogram);
    vxm_gap gap = {x, x, 0};
    if (a.fills_dead)
        gap = ((GLOBAL const vxm_gap *)(scratch + a.gaps))[at.sinogram * a.width + x];
    float values[TILE / TILE_STEP];
    EACH(i, TILE / TILE_STEP)
        values[i] = pixel_at(sinogram, &a, min(at.view + line + i * TILE_STEP, a.views - 1), x);
    bool are_finite = true;
    EACH(i, TILE / TILE_STEP)
        are_finite &= is_finite(values[i]);
    if (!are_finite)
        refuse_input(table, a.flag);
    if (gap.left != x) {
        EACH(i, TILE / TILE_STEP) {
            const int view = min(at.view + line + i * TILE_STEP, a.views - 1);
            values[i] = vxm_interpolate(pixel_at(sinogram, &a, view, gap.left),
                                        pixel_at(sinogram, &a, view, gap.right), gap.share);
        }
    }
    EACH(i, TILE / TILE_STEP)
        tile[line + i * TILE_STEP][lane] = values[i];
    BARRIER();
    GLOBAL float *to = FLOATS(a.values) + (int64_t)(at.sinogram * a.width + at.x + line) * a.pitch +
                       at.view + lane;
    EACH(i, TILE / TILE_STEP)
        if (at.view + lane < a.views && at.x + line + i * TILE_STEP < a.width)
            to[i * TILE_STEP * a.pitch] = tile[lane][line + i * TILE_STEP];
}

/* Puts the values of one of the planes `values` and `smooth` back in the order of their views, in
 * the other, which is `result`. A block makes a part of a column. */
KERNEL(unsort_columns, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    enum { AT_ONCE = 8 };
    SHARED float part[VXM_UNSORTED_VIEWS];
    const uint32_t parts = (a.views + VXM_UNSORTED_VIEWS - 1) / VXM_UNSORTED_VIEWS;
    const int64_t start = (int64_t)(BLOCK / parts) * a.pitch;
    const int first_view = (int)(BLOCK % parts) * VXM_UNSORTED_VIEWS;
    GLOBAL const float *from = FLOATS(a.result == a.values ? a.smooth : a.values) + start;
    GLOBAL const uint32_t *order = (GLOBAL const uint32_t *)(scratch + a.order) + start;
    for (int first = THREAD; first < a.views; first += AT_ONCE * VXM_BLOCK_THREADS) {
        float values[AT_ONCE];
        uint32_t views[AT_ONCE];
        EACH(i, AT_ONCE) {
            const int rank = first + i * VXM_BLOCK_THREADS;
            values[i] = rank < a.views ? from[rank] : 0;
            views[i] = rank < a.views ? order[rank] : ~0U;
        }
        EACH(i, AT_ONCE)
            if (views[i] - first_view < VXM_UNSORTED_VIEWS)
                part[views[i] - first_view] = values[i];
    }
    BARRIER();
    const int count = min((int)VXM_UNSORTED_VIEWS, a.views - first_view);
    for (int i = THREAD; i < count; i += VXM_BLOCK_THREADS)
        FLOATS(a.result)[start + first_view + i] = part[i];
}

/* From the plane `result` to the output. */
KERNEL(write_columns, VXM_BLOCK_THREADS, const vxm_vo_arguments a)
{
    SHARED float tile[TILE][TILE + 1];
    const tile_place at = place_of_tile(a.view_count, a.column_count);
    const int lane = THREAD % TILE, line = THREAD / TILE;
    GLOBAL const float *from =
        FLOATS(a.result) +
        (int64_t)(at.sinogram * a.width + a.first_column + at.x + line) * a.pitch + a.first_view +
        at.view + lane;
    float values[TILE / TILE_STEP];
    EACH(i, TILE / TILE_STEP)
        values[i] = at.view + lane < a.view_count && at.x + line + i * TILE_STEP < a.column_count
                        ? from[i * TILE_STEP * a.pitch]
                        : 0;
    EACH(i, TILE / TILE_STEP)
        tile[line + i * TILE_STEP][lane] = values[i];
    BARRIER();
    GLOBAL char *to = out + sinogram_offset(&a.out, a.sinograms, at.sinogram) +
                      (at.view + line) * a.out.stride[VXM_Z];
    EACH(i, TILE / TILE_STEP)
        if (at.x + lane < a.column_count && at.view + line + i * TILE_STEP < a.view_count)
            ((GLOBAL float *)(to + i * TILE_STEP * a.out.stride[VXM_Z]))[at.x + lane] =
                tile[lane][line + i * TILE_STEP];
}
