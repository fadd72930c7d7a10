/* A warp takes a run of a row at a time. The state is in the buffer `out`. */
#include "kernel/gpu.h"
#include "steps/measure/statistics_shared.h"

#define EACH_RUN(run) for (uint32_t run = GRID_WARP; run < a.warps; run += a.grid_warps)
#define HEAD ((GLOBAL uint64_t *)(out + a.gathering.head))

/* Where a lane's voxels of a run start. Returns how many it has, which may be more than a batch. */
INLINE int locate(GLOBAL const char **from, uint32_t run, int lane,
                  const vxm_statistics_arguments *a)
{
    uint32_t index[VXM_AXES];
    unflatten(run, a->count, index);
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + lane;
    *from += offset_at(&a->in, index);
    return (a->width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
}

INLINE int load_run(real *values, GLOBAL const char *from, uint32_t run, int lane,
                    const vxm_statistics_arguments *a)
{
    const int count = locate(&from, run, lane, a), type = a->gathering.type;
    WITH_VOXEL_TYPE(type,
                    EACH(i, VXM_BATCH) values[i] =
                        (real)(i < count ? ((GLOBAL const voxel *)from)[i * VXM_WARP] : (voxel)0))
    return count;
}

/* The atomics of a longer table keep the cache busy, and prefetching then slows them. */
enum { MAX_PREFETCHED = 65536 };

/* A counter's number; beyond the table's end lie those of the head. */
enum { NO_COUNTER = -1, IN_DOUBT = -2 };

INLINE int32_t estimate_bin(real value, const vxm_statistics_arguments *a)
{
    const vxm_bins *bins = &a->gathering.bins;
    const real estimate = fma(value - (real)bins->low, (real)bins->scale, (real)-0.5F);
    real_bits rounded, zero;
    zero.value = ROUNDER;
    rounded.value = estimate + ROUNDER;
    const key bin = rounded.bits - zero.bits;
    return (fabs(estimate - (rounded.value - ROUNDER)) < (real)a->margin) & (bin < (key)bins->count)
               ? (int32_t)bin
               : IN_DOUBT;
}

INLINE int32_t digit_of(key ordered, const vxm_statistics_arguments *a)
{
    const key digit = (ordered >> a->gathering.shift) ^ (key)a->gathering.prefix;
    return digit >= (key)a->gathering.bins.count ? NO_COUNTER : (int32_t)digit;
}

/* Inside WITH_VOXEL_TYPE. */
#define ESTIMATED_BIN(value) estimate_bin((real)(value), &a)
#define EXACT_BIN(value) vxm_bin_of(&a.gathering.bins, (double)(value))
#define DIGIT(value) digit_of(KEY_OF_VOXEL(value, a.gathering.type, 0, 0), &a)
#define LANE_VOXEL(i) ((GLOBAL const voxel *)from)[(i)*VXM_WARP]

/* A block counts a window of the table in its own memory: several copies of a short table, so that
 * lanes do not collide, or else the part around a sample of its voxels. */
#define OPEN_WINDOW(SAMPLED)                                                                 \
    SHARED uint32_t counters[VXM_LOCAL_COUNTERS + VXM_WARP];                                 \
    GLOBAL uint64_t *counts = (GLOBAL uint64_t *)(out + a.gathering.counts);                 \
    const uint32_t length = a.gathering.bins.count,                                          \
                   window = min(length, (uint32_t)VXM_LOCAL_COUNTERS),                       \
                   copy = THREAD & ((1 << a.copy_bits) - 1);                                 \
    uint32_t outside[3] = {0, 0, 0};                                                         \
    int32_t sample[3] = {0, 0, 0};                                                           \
    for (int i = THREAD; i < (int)window << a.copy_bits; i += VXM_BLOCK_THREADS)             \
        counters[i] = 0;                                                                     \
    GLOBAL const char *from = in;                                                            \
    int count = locate(                                                                      \
        &from, (uint32_t)((uint64_t)a.warps * (2 * BLOCK + 1) / (a.grid_warps / 4)), 0, &a); \
    WITH_VOXEL_TYPE(                                                                         \
        a.gathering.type, NO_UNROLL for (int i = 0; i < 3 && window < length; i++) {         \
            sample[2] = sample[1];                                                           \
            sample[1] = sample[0];                                                           \
            sample[0] = SAMPLED(LANE_VOXEL(min(7 * i, count - 1)));                          \
        })                                                                                   \
    const int32_t start =                                                                    \
        max(0, min(middle_of(sample) - (int)window / 2, (int)(length - window)));            \
    BARRIER()

#define TALLY(counter)                                                        \
    if ((uint32_t)((counter)-start) < window)                                 \
        ATOMIC_ADD(counters + (((counter)-start) << a.copy_bits) + copy, 1U); \
    else if ((uint32_t)(counter) < length)                                    \
        ATOMIC_ADD64(counts + (counter), 1);                                  \
    else                                                                      \
        EACH(kind, 3)                                                         \
        outside[kind] += (counter) == (int)length + VXM_NANS + kind

#define CLOSE_WINDOW()                                              \
    BARRIER();                                                      \
    for (uint32_t i = THREAD; i < window; i += VXM_BLOCK_THREADS) { \
        uint32_t total = 0;                                         \
        for (int k = 0; k < 1 << a.copy_bits; k++)                  \
            total += counters[(i << a.copy_bits) + (k ^ copy)];     \
        if (total)                                                  \
            ATOMIC_ADD64(counts + start + i, total);                \
    }                                                               \
    EACH(kind, 3)                                                   \
        if (outside[kind])                                          \
    ATOMIC_ADD64(HEAD + VXM_NANS + kind, outside[kind])

INLINE int32_t middle_of(const int32_t *three)
{
    return max(min(three[0], three[1]), min(max(three[0], three[1]), three[2]));
}

/* Counting needs no branch: voxels outside the window land in a spare counter. They are read
 * again, one by one, and most go straight to the state. */
#define COUNTER(name, ESTIMATE, EXACT)                                                          \
    KERNEL(name, VXM_BLOCK_THREADS, const vxm_statistics_arguments a)                           \
    {                                                                                           \
        OPEN_WINDOW(EXACT);                                                                     \
        GLOBAL const char *next = in;                                                           \
        int next_count = locate(&next, GRID_WARP, THREAD % VXM_WARP, &a);                       \
        EACH_RUN(run) {                                                                         \
            from = next;                                                                        \
            count = next_count;                                                                 \
            next = in;                                                                          \
            next_count = run + a.grid_warps < a.warps                                           \
                             ? locate(&next, run + a.grid_warps, THREAD % VXM_WARP, &a)         \
                             : 0;                                                               \
            uint32_t left = (1U << max(0, min(count, (int)VXM_BATCH))) - 1;                     \
            if (count >= VXM_BATCH) {                                                           \
                int32_t found[VXM_BATCH];                                                       \
                WITH_VOXEL_TYPE(a.gathering.type,                                               \
                                if (next_count >= VXM_BATCH && length <= MAX_PREFETCHED)        \
                                    PREFETCH_RUN(next, sizeof(voxel));                          \
                                EACH(i, VXM_BATCH) found[i] = ESTIMATE(LANE_VOXEL(i)))          \
                uint32_t furthest = left = 0;                                                   \
                EACH(i, VXM_BATCH) {                                                            \
                    const uint32_t place = (uint32_t)(found[i] - start);                        \
                    ATOMIC_ADD(counters + copy + (min(place, window) << a.copy_bits), 1U);      \
                    furthest = max(furthest, place);                                            \
                }                                                                               \
                if (furthest >= window)                                                         \
                    EACH(i, VXM_BATCH)                                                          \
                        left |=                                                                 \
                            ((uint32_t)(found[i] - start) >= window) & (found[i] != NO_COUNTER) \
                                ? 1U << i                                                       \
                                : 0;                                                            \
            }                                                                                   \
            while (left) {                                                                      \
                const int i = 31 - LEADING_ZEROS(left);                                         \
                int32_t counter;                                                                \
                WITH_VOXEL_TYPE(a.gathering.type, counter = EXACT(LANE_VOXEL(i)))               \
                TALLY(counter);                                                                 \
                left ^= 1U << i;                                                                \
            }                                                                                   \
        }                                                                                       \
        CLOSE_WINDOW();                                                                         \
    }

COUNTER(count_bins, ESTIMATED_BIN, EXACT_BIN)
COUNTER(count_digits, DIGIT, DIGIT)

#if VXM_BITS == 32

/* For one aligned row of whole runs of float32, which a lane loads 16 bytes at a time. */
KERNEL(count_wide_bins, VXM_BLOCK_THREADS, const vxm_statistics_arguments a)
{
    OPEN_WINDOW(EXACT_BIN);
    EACH_RUN(run) {
        GLOBAL const float4 *fours = (GLOBAL const float4 *)(in + a.in.offset) +
                                     run * (VXM_WARP * VXM_BATCH / 4) + THREAD % VXM_WARP;
        float values[VXM_BATCH];
        EACH(q, VXM_BATCH / 4)
            spread_four(values + 4 * q, fours[q * VXM_WARP]);
        bool rare = window < length;
        if (!rare) {
            EACH(i, VXM_BATCH) {
                const uint32_t place = min((uint32_t)ESTIMATED_BIN(values[i]), window);
                ATOMIC_ADD(counters + copy + (place << a.copy_bits), 1U);
                rare |= place == window;
            }
        }
        if (!rare)
            continue;
        EACH(i, VXM_BATCH) {
            if (window < length || ESTIMATED_BIN(values[i]) == IN_DOUBT) {
                const int32_t counter = EXACT_BIN(values[i]);
                TALLY(counter);
            }
        }
    }
    CLOSE_WINDOW();
}

/* The same for 16-bit voxels, with a counter for each value. */
KERNEL(count_wide_digits, VXM_BLOCK_THREADS, const vxm_statistics_arguments a)
{
    OPEN_WINDOW(DIGIT);
    const uint32_t flip = a.gathering.type == VXM_INT16 ? 0x80008000U : 0;
    EACH_RUN(run) {
        GLOBAL const int4 *eights = (GLOBAL const int4 *)(in + a.in.offset) +
                                    run * (VXM_WARP * VXM_BATCH / 8) + THREAD % VXM_WARP;
        if (run + a.grid_warps < a.warps)
            PREFETCH(eights + a.grid_warps * (VXM_WARP * VXM_BATCH / 8) + THREAD % VXM_WARP);
        int32_t found[VXM_BATCH];
        EACH(q, VXM_BATCH / 8) {
            const int4 eight = eights[q * VXM_WARP];
            const int32_t pairs[4] = {eight.x, eight.y, eight.z, eight.w};
            EACH(i, 8)
                found[8 * q + i] =
                    (int32_t)(((uint32_t)pairs[i / 2] ^ flip) >> i % 2 * 16 & 0xffff);
        }
        uint32_t furthest = 0;
        EACH(i, VXM_BATCH) {
            const uint32_t place = (uint32_t)(found[i] - start);
            ATOMIC_ADD(counters + min(place, window), 1U);
            furthest = max(furthest, place);
        }
        if (furthest < window)
            continue;
        EACH(i, VXM_BATCH)
            if ((uint32_t)(found[i] - start) >= window)
                ATOMIC_ADD64(counts + found[i], 1);
    }
    CLOSE_WINDOW();
}

#else

/* Merges each thread's words `first` to `first + count` into the head. */
INLINE void merge_words(GLOBAL uint64_t *head, IN_SHARED uint64_t *cells, const uint64_t *words,
                        const int first, const int count)
{
    EACH(w, count)
        cells[THREAD * count + w] = words[w];
    BARRIER();
    if (THREAD >= count)
        return;
    const bool by_maximum = first + THREAD <= VXM_LOWEST;
    uint64_t merged = 0;
    for (int t = 0; t < VXM_BLOCK_THREADS; t++)
        merged = by_maximum ? max(merged, cells[t * count + THREAD])
                            : merged + cells[t * count + THREAD];
    if (by_maximum)
        ATOMIC_MAX64(head + first + THREAD, merged);
    else
        ATOMIC_ADD64(head + first + THREAD, merged);
}

KERNEL(take_extremes, VXM_BLOCK_THREADS, const vxm_statistics_arguments a)
{
    SHARED uint64_t cells[VXM_BLOCK_THREADS * VXM_SUMS];
    double highest = -(double)INFINITY, lowest = (double)INFINITY, values[VXM_BATCH];
    uint32_t nans = 0, below = 0, above = 0;
    EACH_RUN(run) {
        const int count = load_run(values, in, run, THREAD % VXM_WARP, &a);
        EACH(i, VXM_BATCH) {
            if (!is_finite(values[i])) {
                nans += values[i] != values[i];
                below += values[i] < 0;
                above += values[i] > 0;
            } else if (i < count) {
                highest = values[i] > highest ? values[i] : highest;
                lowest = values[i] < lowest ? values[i] : lowest;
            }
        }
    }
    const uint64_t words[VXM_SUMS] = {vxm_key_of_double(highest), ~vxm_key_of_double(lowest), nans,
                                      below, above};
    merge_words(HEAD, cells, words, 0, VXM_SUMS);
}

KERNEL(take_sums, VXM_BLOCK_THREADS, const vxm_statistics_arguments a)
{
    SHARED uint64_t cells[VXM_BLOCK_THREADS * 8];
    uint64_t limbs[4] = {0, 0, 0, 0}, words[8];
    double values[VXM_BATCH];
    EACH_RUN(run) {
        const int count = load_run(values, in, run, THREAD % VXM_WARP, &a);
        EACH(i, VXM_BATCH)
            if (i < count)
                vxm_add_to_sums(limbs, values[i], &a.gathering);
    }
    EACH(w, 8)
        words[w] = vxm_word_of_limb(limbs[w / 2], w % 2);
    merge_words(HEAD, cells, words, VXM_SUMS, 8);
}

#endif
