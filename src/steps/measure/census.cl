/* A warp takes a run of a row at a time. The state is in the buffer `out`. */
#include "kernel/gpu.h"
#include "steps/measure/census_shared.h"

#define EACH_RUN(run) for (uint32_t run = GRID_WARP; run < a.warps; run += a.grid_warps)
#define HEAD ((GLOBAL uint64_t *)(out + a.gathering.head))

/* Where a lane's voxels of a run start. Returns how many it has, which may be more than a batch. */
INLINE int locate(GLOBAL const char **from, uint32_t run, int lane, const vxm_census_arguments *a)
{
    uint32_t index[VXM_AXES];
    unflatten(run, a->count, index);
    index[VXM_X] = index[VXM_X] * (VXM_WARP * VXM_BATCH) + lane;
    *from += offset_at(&a->in, index);
    return (a->width - (int)index[VXM_X] + VXM_WARP - 1) / VXM_WARP;
}

INLINE int load_run(real *values, GLOBAL const char *from, uint32_t run, int lane, const vxm_census_arguments *a)
{
    const int count = locate(&from, run, lane, a), type = a->gathering.type;
    WITH_VOXEL_TYPE(type, EACH(i, VXM_BATCH) values[i] = (real)(i < count ? ((GLOBAL const voxel *)from)[i * VXM_WARP] : (voxel)0))
    return count;
}

/* Each of these gives the counters of a lane's voxels of a run. Beyond the table's end lie those of
 * the head; -1 is none. */
INLINE void find_bins(int32_t *found, GLOBAL const char *from, uint32_t run, int lane, const vxm_census_arguments *a)
{
    const vxm_bins *bins = &a->gathering.bins;
    real values[VXM_BATCH];
    const int count = load_run(values, from, run, lane, a);
    real_bits rounded, zero;
    zero.value = ROUNDER;
    EACH(i, VXM_BATCH) {
        const real estimate = fma(values[i] - (real)bins->low, (real)bins->scale, (real)-0.5F);
        rounded.value = estimate + ROUNDER;
        found[i] = (int32_t)(rounded.bits - zero.bits);
        if (!(fabs(estimate - (rounded.value - ROUNDER)) < (real)a->margin && rounded.bits - zero.bits < (key)bins->count))
            found[i] = vxm_bin_of(bins, (double)values[i]);
        found[i] = i < count ? found[i] : -1;
    }
}

INLINE void find_digits(int32_t *found, GLOBAL const char *from, uint32_t run, int lane, const vxm_census_arguments *a)
{
    const int count = locate(&from, run, lane, a), type = a->gathering.type;
    key keys[VXM_BATCH];
    WITH_VOXEL_TYPE(type, EACH(i, VXM_BATCH) keys[i] = KEY_OF_VOXEL(i < count ? ((GLOBAL const voxel *)from)[i * VXM_WARP] : (voxel)0, type, 0, 0))
    EACH(i, VXM_BATCH) {
        const key digit = (keys[i] >> a->gathering.shift) ^ (key)a->gathering.prefix << VXM_DIGIT_BITS;
        found[i] = i < count && digit >> VXM_DIGIT_BITS == 0 ? (int32_t)digit : -1;
    }
}

/* A block counts a window of the table in its own memory: several copies of a short table, so that
 * lanes do not collide, or else the part around a sample of its voxels. The rest goes straight to
 * the state. */
#define COUNTER(name, find)                                                                      \
    KERNEL(name, VXM_BLOCK_THREADS, const vxm_census_arguments a)                                \
    {                                                                                            \
        SHARED uint32_t counters[VXM_LOCAL_COUNTERS];                                            \
        GLOBAL uint64_t *counts = (GLOBAL uint64_t *)(out + a.gathering.counts);                 \
        const int length = a.gathering.bins.count, window = min(length, (int)VXM_LOCAL_COUNTERS); \
        const int copy = THREAD & ((1 << a.copy_bits) - 1);                                      \
        int32_t found[VXM_BATCH], start = 0;                                                     \
        uint32_t outside[3] = {0, 0, 0};                                                         \
        for (int i = THREAD; i < window << a.copy_bits; i += VXM_BLOCK_THREADS)                  \
            counters[i] = 0;                                                                     \
        if (window < length) {                                                                   \
            find(found, in, (uint32_t)((uint64_t)a.warps * (2 * BLOCK + 1) / (a.grid_warps / 4)), 0, &a); \
            const int32_t middle = max(min(found[0], found[7]), min(max(found[0], found[7]), found[15])); \
            start = max(0, min((middle < 0 ? found[0] : middle) - window / 2, length - window)); \
        }                                                                                        \
        BARRIER();                                                                               \
        EACH_RUN(run) {                                                                          \
            find(found, in, run, THREAD % VXM_WARP, &a);                                         \
            EACH(i, VXM_BATCH) {                                                                 \
                if ((uint32_t)(found[i] - start) < (uint32_t)window) {                           \
                    ATOMIC_ADD(counters + ((found[i] - start) << a.copy_bits) + copy, 1U);       \
                } else if ((uint32_t)found[i] < (uint32_t)length) {                              \
                    ATOMIC_ADD64(counts + found[i], 1);                                          \
                } else {                                                                         \
                    EACH(kind, 3)                                                                \
                        outside[kind] += found[i] == length + VXM_NANS + kind;                   \
                }                                                                                \
            }                                                                                    \
        }                                                                                        \
        BARRIER();                                                                               \
        for (int i = THREAD; i < window; i += VXM_BLOCK_THREADS) {                               \
            uint32_t total = 0;                                                                  \
            for (int k = 0; k < 1 << a.copy_bits; k++)                                           \
                total += counters[(i << a.copy_bits) + (k ^ copy)];                              \
            if (total)                                                                           \
                ATOMIC_ADD64(counts + start + i, total);                                         \
        }                                                                                        \
        EACH(kind, 3)                                                                            \
            if (outside[kind])                                                                   \
                ATOMIC_ADD64(HEAD + VXM_NANS + kind, outside[kind]);                             \
    }

COUNTER(count_bins, find_bins)
COUNTER(count_digits, find_digits)

#if VXM_BITS == 64

/* Merges each thread's words `first` to `first + count` into the head. */
INLINE void merge_words(GLOBAL uint64_t *head, IN_SHARED uint64_t *cells, const uint64_t *words, const int first, const int count)
{
    EACH(w, count)
        cells[THREAD * count + w] = words[w];
    BARRIER();
    if (THREAD >= count)
        return;
    const bool by_maximum = first + THREAD <= VXM_LOWEST;
    uint64_t merged = 0;
    for (int t = 0; t < VXM_BLOCK_THREADS; t++)
        merged = by_maximum ? max(merged, cells[t * count + THREAD]) : merged + cells[t * count + THREAD];
    if (by_maximum)
        ATOMIC_MAX64(head + first + THREAD, merged);
    else
        ATOMIC_ADD64(head + first + THREAD, merged);
}

KERNEL(take_extremes, VXM_BLOCK_THREADS, const vxm_census_arguments a)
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
    const uint64_t words[VXM_SUMS] = {vxm_key_of_double(highest), ~vxm_key_of_double(lowest), nans, below, above};
    merge_words(HEAD, cells, words, 0, VXM_SUMS);
}

KERNEL(take_sums, VXM_BLOCK_THREADS, const vxm_census_arguments a)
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
