/* The wavelet filter. Its two large kernels are matrix products, in which a thread takes one set of
 * weights and VXM_WAVELET_COLUMNS columns. */
#include "steps/stripes/stripes_gpu.h"
#include "steps/stripes/wavelet_shared.h"

/* Build only for: 32 bits. */

enum { SET = VXM_WEIGHT_SET, COLUMNS = VXM_WAVELET_COLUMNS, WARP_COLUMNS = VXM_WARP * COLUMNS };

#define UNROLL_BY_2 _Pragma("unroll 2")
#define WAVELET ((GLOBAL const vxm_wavelet *)(table + a.wavelet))
#define FLOATS(array) ((GLOBAL float *)(scratch + (array)))

/* Takes the fastest index off a flat one, for `length` things in parts of `part`. */
INLINE int take_part(uint32_t *flat, int length, int part)
{
    const uint32_t count = (length + part - 1) / part, index = *flat % count;
    *flat /= count;
    return (int)index;
}

/* Sums `count` rows, `pitch` bytes apart, by each weight of their sets. The thread's columns start
 * at `x`, and those from `end` on repeat the last. Returns whether all that it read is finite. */
INLINE bool weigh_rows(float sums[SET][COLUMNS], GLOBAL const char *row, int64_t pitch, int count,
                       int x, int end, GLOBAL const float4 *weights)
{
    enum { AHEAD = 2 };
    int columns[COLUMNS];
    EACH(c, COLUMNS) {
        columns[c] = min(x + c * VXM_WARP, end - 1);
        EACH(i, SET)
            sums[i][c] = 0;
    }
    /* Rows are loaded some turns ahead. Past the last one, that is loaded again. */
    float coming[AHEAD][COLUMNS], zero_if_finite = 0;
    EACH(n, AHEAD) {
        EACH(c, COLUMNS)
            coming[n][c] = ((GLOBAL const float *)row)[columns[c]];
        row += n + 1 < count ? pitch : 0;
    }
    UNROLL_BY_2
    for (int r = 0; r < count; r++) {
        float values[COLUMNS], set[SET];
        EACH(c, COLUMNS) {
            values[c] = coming[0][c];
            EACH(n, AHEAD - 1)
                coming[n][c] = coming[n + 1][c];
            coming[AHEAD - 1][c] = ((GLOBAL const float *)row)[columns[c]];
            zero_if_finite = fma(values[c], 0.0F, zero_if_finite);
        }
        row += r + AHEAD + 1 < count ? pitch : 0;
        EACH(q, SET / 4)
            spread_four(set + 4 * q, weights[r * (SET / 4) + q]);
        EACH(i, SET)
            EACH(c, COLUMNS)
                sums[i][c] = fma(set[i], values[c], sums[i][c]);
    }
    return zero_if_finite == 0;
}

/* Neighbouring warps take the same pixels for different sets, so memory is read once. */
CROWDED_KERNEL(project_views, VXM_BLOCK_THREADS, 2, const vxm_wavelet_arguments a)
{
    const int components = WAVELET->components;
    const int run_count = (a.views + VXM_PROJECTED_RUN - 1) / VXM_PROJECTED_RUN;
    uint32_t sinogram = GRID_WARP;
    const int set = take_part(&sinogram, components, SET);
    const int x = take_part(&sinogram, a.width, WARP_COLUMNS) * WARP_COLUMNS + THREAD % VXM_WARP;
    const int run = take_part(&sinogram, run_count, 1), first = run * VXM_PROJECTED_RUN;
    if (sinogram >= (uint32_t)a.sinogram_count)
        return;
    float sums[SET][COLUMNS];
    if (!weigh_rows(sums,
                    in + sinogram_offset(&a.in, a.sinograms, sinogram) + first * a.in.stride[VXM_Z],
                    a.in.stride[VXM_Z], min((int)VXM_PROJECTED_RUN, a.views - first), x, a.width,
                    (GLOBAL const float4 *)(table + a.wavelet + WAVELET->analysis) +
                        (set * a.views + first) * (SET / 4)))
        refuse_input(table, a.wavelet);
    GLOBAL float *to =
        FLOATS(a.runs) + (((int64_t)sinogram * run_count + run) * components + set * SET) * a.width;
    EACH(i, SET)
        EACH(c, COLUMNS)
            if (set * SET + i < components && x + c * VXM_WARP < a.width)
                to[i * a.width + x + c * VXM_WARP] = sums[i][c];
}

/* A thread's value in one halving, among the profiles that reach the level. */
typedef struct profile_place {
    int sinogram, component, x;
    int64_t start; /* of the profile */
    bool is_there;
} profile_place;

INLINE profile_place place_in_profiles(GLOBAL const vxm_wavelet *wavelet,
                                       const vxm_wavelet_arguments *a, int halving)
{
    const int first = wavelet->first[a->level], width = wavelet->width[halving];
    uint32_t flat = GRID_WARP;
    profile_place at;
    at.x = take_part(&flat, width, VXM_WARP) * VXM_WARP + THREAD % VXM_WARP;
    at.component = first + take_part(&flat, wavelet->components - first, 1);
    at.sinogram = (int)flat;
    at.start = ((int64_t)flat * wavelet->components + at.component) * wavelet->pitch;
    at.is_there = at.sinogram < a->sinogram_count && at.x < width;
    return at;
}

INLINE GLOBAL const float *taps_of(GLOBAL const vxm_wavelet *wavelet, int level, int component)
{
    return component < wavelet->first[level + 1] ? wavelet->high : wavelet->low;
}

KERNEL(sum_runs, VXM_BLOCK_THREADS, const vxm_wavelet_arguments a)
{
    const profile_place at = place_in_profiles(WAVELET, &a, 0);
    if (!at.is_there)
        return;
    const int components = WAVELET->components;
    const int run_count = (a.views + VXM_PROJECTED_RUN - 1) / VXM_PROJECTED_RUN;
    GLOBAL const float *runs =
        FLOATS(a.runs) + ((int64_t)at.sinogram * run_count * components + at.component) * a.width;
    float sum = 0;
    for (int run = 0; run < run_count; run++)
        sum += runs[(int64_t)run * components * a.width + at.x];
    FLOATS(a.profiles)[at.start + at.x] = sum;
}

KERNEL(halve_profiles, VXM_BLOCK_THREADS, const vxm_wavelet_arguments a)
{
    const profile_place at = place_in_profiles(WAVELET, &a, a.level + 1);
    if (!at.is_there)
        return;
    GLOBAL float *profile = FLOATS(a.profiles) + at.start;
    GLOBAL const float *from = profile + WAVELET->start[a.level];
    GLOBAL const float *taps = taps_of(WAVELET, a.level, at.component);
    const int width = WAVELET->width[a.level], even = width + width % 2;
    int j = vxm_first_tapped(at.x, even);
    float sum = 0;
    EACH(t, VXM_WAVELET_TAPS) {
        sum = fma(taps[t], from[min(j, width - 1)], sum);
        j = j + 1 < even ? j + 1 : 0;
    }
    profile[WAVELET->start[a.level + 1] + at.x] = sum;
}

KERNEL(double_profiles, VXM_BLOCK_THREADS, const vxm_wavelet_arguments a)
{
    const profile_place at = place_in_profiles(WAVELET, &a, a.level);
    if (!at.is_there)
        return;
    GLOBAL float *profile = FLOATS(a.profiles) + at.start;
    GLOBAL const float *from = profile + WAVELET->start[a.level + 1];
    GLOBAL const float *taps = taps_of(WAVELET, a.level, at.component) + at.x % 2;
    const int count = WAVELET->width[a.level + 1];
    int i = vxm_last_tapping(at.x, count);
    float sum = 0;
    EACH(t, VXM_WAVELET_TAPS / 2) {
        sum = fma(taps[2 * t], from[i], sum);
        i = (i ? i : count) - 1;
    }
    profile[WAVELET->start[a.level] + at.x] = sum;
}

/* Neighbouring warps take the same columns of the profiles for different sets of views. */
CROWDED_KERNEL(subtract_profiles, VXM_BLOCK_THREADS, 2, const vxm_wavelet_arguments a)
{
    const int components = WAVELET->components, pitch = WAVELET->pitch;
    uint32_t sinogram = GRID_WARP;
    int set = a.first_view / SET + take_part(&sinogram, a.first_view % SET + a.view_count, SET);
    int x = take_part(&sinogram, a.column_count, WARP_COLUMNS) * WARP_COLUMNS + THREAD % VXM_WARP;
    if (sinogram >= (uint32_t)a.sinogram_count)
        return;
    float sums[SET][COLUMNS];
    weigh_rows(sums,
               (GLOBAL const char *)(FLOATS(a.profiles) + (int64_t)sinogram * components * pitch +
                                     a.first_column),
               pitch * (int64_t)sizeof(float), components, x, a.column_count,
               (GLOBAL const float4 *)(table + a.wavelet + WAVELET->synthesis) +
                   set * components * (SET / 4));
    /* Or the addresses below would be held through the sums. */
    KEEP_IN_LOOP(set);
    KEEP_IN_LOOP(x);
    GLOBAL const char *from = in + sinogram_offset(&a.in, a.sinograms, sinogram);
    EACH(i, SET) {
        GLOBAL const float *row =
            (GLOBAL const float *)(from + min(set * SET + i, a.views - 1) * a.in.stride[VXM_Z]);
        EACH(c, COLUMNS)
            sums[i][c] = row[min(a.first_column + x + c * VXM_WARP, a.width - 1)] - sums[i][c];
    }
    GLOBAL char *to = out + sinogram_offset(&a.out, a.sinograms, sinogram);
    EACH(i, SET) {
        const int view = set * SET + i - a.first_view;
        EACH(c, COLUMNS)
            if (view >= 0 && view < a.view_count && x + c * VXM_WARP < a.column_count)
                ((GLOBAL float *)(to + view * a.out.stride[VXM_Z]))[x + c * VXM_WARP] =
                    settle_nan(sums[i][c]);
    }
}
