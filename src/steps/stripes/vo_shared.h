/* The filters of Vo et al. 2018: their settings, and the arithmetic that every back end shares.
 * No product is fused with a sum, so SSE2 too gets the same bits. */
#ifndef VXM_STEPS_STRIPES_VO_SHARED_H
#define VXM_STEPS_STRIPES_VO_SHARED_H

#include "kernel/shared.h"

/* The node's table. The filters that are chosen run in the order of their members. */
typedef struct vxm_vo {
    int32_t flag;
    int32_t fills_dead, levels_large, smooths_sorted;
    int32_t size, large;
    double snr;
} vxm_vo;

enum {
    /* Roughness compares a view with those from 5 before it to 4 after it. */
    VXM_ROUGH_BEFORE = 5,
    VXM_ROUGH_WINDOW = 10,
    /* It is summed in float32 over runs of this many views, and the runs in float64. */
    VXM_ROUGH_RUN = 64,
    /* Other sums have this many parts. Term i goes to part i % VXM_SUM_PARTS. */
    VXM_SUM_PARTS = 32,
    /* The bits of a view's or a column's number in a sort. */
    VXM_ORDER_BITS = 20,
    /* A sort holds 16 items in registers. */
    VXM_SORT_GROUP_BITS = 4
};

#define VXM_HIGHEST_FLOAT 0x1.fffffep127F

/* An index that goes back and forth along an axis, as the border `reflect` does. */
typedef struct vxm_walk {
    int index, step;
} vxm_walk;

INLINE vxm_walk vxm_walk_from(int position, int length)
{
    const int period = 2 * length, phase = (position % period + period) % period;
    const vxm_walk walk = {phase < length ? phase : period - 1 - phase, phase < length ? 1 : -1};
    return walk;
}

/* Returns the index, and moves on. */
INLINE int vxm_walk_on(vxm_walk *walk, int length)
{
    const int index = walk->index, next = index + walk->step;
    const bool turns = (uint32_t)next >= (uint32_t)length;
    walk->index = turns ? index : next;
    walk->step = turns ? -walk->step : walk->step;
    return index;
}

/* Sets `sum` to ten times a view's distance from the mean of its window. Differences, unlike a
 * mean, give exactly 0 in a constant column. */
#define VXM_DEVIATION(sum, window)                                 \
    do {                                                           \
        (sum) = (window)[VXM_ROUGH_BEFORE] - (window)[0];          \
        UNROLL                                                     \
        for (int k = 1; k < VXM_ROUGH_WINDOW; k++)                 \
            if (k != VXM_ROUGH_BEFORE)                             \
                (sum) += (window)[VXM_ROUGH_BEFORE] - (window)[k]; \
    } while (0)

/* Keeps what has overflowed out of the medians and the sorts. NaN becomes the highest float. */
INLINE float vxm_saturate(double value)
{
    return value < -VXM_HIGHEST_FLOAT  ? -VXM_HIGHEST_FLOAT
           : value < VXM_HIGHEST_FLOAT ? (float)value
                                       : VXM_HIGHEST_FLOAT;
}

/* Of a column's roughness or mean to that of its neighbours. */
INLINE float vxm_column_ratio(double own, double smoothed)
{
    return smoothed != 0 ? vxm_saturate(own / smoothed) : 1;
}

/* The means of `large` leave out this many of a column's lowest values, and of its highest. */
INLINE int vxm_trimmed_ranks(int views)
{
    return views / 20;
}

/* A line is fitted to this many of the sorted ratios, from number width / 4. */
INLINE int vxm_fitted_ratios(int width)
{
    return width - 2 * (width / 4) - 1;
}

/* A column is a stripe if its ratio is above `high`, or at most `low`. */
typedef struct vxm_limits {
    double low, high;
} vxm_limits;

/* `moment` weighs each of the fitted ratios by its place, counted from their middle. */
INLINE vxm_limits vxm_fit_limits(double sum, double moment, float lowest, float highest, int width,
                                 double snr)
{
    vxm_limits limits = {-(double)INFINITY, (double)INFINITY};
    const int first = width / 4;
    const double count = vxm_fitted_ratios(width);
    if (count < 2)
        return limits;
    const double slope = moment / (count * (count * count - 1) / 12);
    const double low = sum / count - slope * (first + (count - 1) / 2);
    const double high = low + slope * (width - 1);
    const double margin = snr * fmax(high - low, 1e-6);
    if (fabs(low - lowest) >= margin)
        limits.low = low - margin / 2;
    if (fabs(highest - high) >= margin)
        limits.high = high + margin / 2;
    return limits;
}

/* Whether the column or one beside it is a stripe. */
INLINE bool vxm_is_flagged(GLOBAL const float *ratios, int x, int width, vxm_limits limits)
{
    bool found = false;
    for (int at = x > 0 ? x - 1 : 0; at <= x + 1 && at < width; at++)
        found |= ratios[at] > limits.high || ratios[at] <= limits.low;
    return found;
}

/* Two columns at each edge never count, so that every dead one lies between live ones. */
INLINE bool vxm_is_dead(GLOBAL const float *ratios, int x, int width, vxm_limits limits)
{
    return x >= 2 && x < width - 2 && vxm_is_flagged(ratios, x, width, limits);
}

/* The live columns that a dead one is interpolated from. For a live one, both are itself. */
typedef struct vxm_gap {
    int32_t left, right;
    double share; /* of the right one */
} vxm_gap;

/* If a third of the columns seem dead, the test has failed, and all are left as they are. */
INLINE vxm_gap vxm_gap_at(GLOBAL const float *ratios, int x, int width, vxm_limits limits,
                          int dead_count)
{
    vxm_gap gap = {x, x, 0};
    if (dead_count >= width / 3 || !vxm_is_dead(ratios, x, width, limits))
        return gap;
    while (vxm_is_dead(ratios, gap.left, width, limits))
        gap.left--;
    while (vxm_is_dead(ratios, gap.right, width, limits))
        gap.right++;
    gap.share = (double)(x - gap.left) / (gap.right - gap.left);
    return gap;
}

INLINE float vxm_interpolate(float left, float right, double share)
{
    return (float)(left + ((double)right - left) * share);
}

/* What `large` divides a column by, or 0 if it takes the column's smoothed values instead. */
INLINE float vxm_divisor_at(GLOBAL const float *ratios, int x, int width, vxm_limits limits)
{
    return vxm_is_flagged(ratios, x, width, limits) ? 0 : ratios[x] != 0 ? ratios[x] : 1;
}

/* The levels of a bitonic sort of that many items. */
INLINE int vxm_sort_levels(int count)
{
    int levels = VXM_SORT_GROUP_BITS;
    while (1 << levels < count)
        levels++;
    return levels;
}

/* ---- The GPU's kernels. Members that name an array are its offset in the scratch buffer. ---- */

enum {
    VXM_TURNED_TILE = 64, /* the side of a square that is transposed */
    VXM_SORT_BLOCK_BITS = 12,
    VXM_UNSORTED_VIEWS = 4096, /* by one block */
    VXM_SLIDING_THREADS = 128
};

/* The sizes of the windows that are kept in registers. A smaller window is padded to the next. */
#define VXM_WINDOW_SLOTS(X) X(12) X(22) X(32) X(42) X(52) X(64) X(82) X(112) X(160) X(202)

/* A plane holds the columns of all sinograms, `pitch` values apart. */
typedef struct vxm_vo_arguments {
    vxm_layout in, out;
    int64_t flag;                  /* in the table buffer */
    int64_t values, smooth, order; /* planes */
    int64_t result;                /* the plane that goes to `out` */
    int64_t runs;                  /* of roughness: by sinogram, run and column */
    int64_t rough, smooth_rough, ratios, sorted_ratios, gaps, divisors; /* one for each column */
    double snr;
    uint32_t sinograms[VXM_AXES]; /* 1 along z and x */
    int32_t sinogram_count, views, width, pitch;
    int32_t first_view, first_column, view_count, column_count; /* of `out` */
    int32_t fills_dead, unused;
} vxm_vo_arguments;

typedef struct vxm_sort_arguments {
    int64_t values, order;
    int32_t columns, length, pitch, levels;
    int32_t is_numbered; /* `order` already holds each value's number; else that is its place */
    /* The round to take, or to start from; with no stages, the start of the sort. */
    int32_t shift, stages, mirrors;
} vxm_sort_arguments;

/* Medians across the columns of a plane. A thread takes one rank through one segment. */
typedef struct vxm_sliding_arguments {
    int64_t from, to, windows;
    int32_t sinogram_count, ranks, pitch, width, size;
    int32_t segments, segment_length, unused;
} vxm_sliding_arguments;

#endif
