/* Windows of any shape with few voxels. A thread sorts each window of a column of outputs in its
 * registers, and the compiler keeps only the comparisons that the middle value depends on. */
#include "kernel/gpu.h"
#include "steps/median/median_shared.h"

/* Intel's OpenCL compiler for CPUs crashes while it rearranges chains of minima and maxima. */
#ifdef __SPIR__
#define THE_HIGHER(a, b, lower) ((a) + (b) - (lower))
#else
#define THE_HIGHER(a, b, lower) max(a, b)
#endif

/* Batcher's odd-even merge sort. `size` is a constant below 32. */
INLINE key middle_of(key *keys, const int size)
{
    EACH(stage, 5) {
        EACH(step, 5) {
            EACH(i, size) {
                const int run = 1 << stage, gap = run >> step;
                if (gap && i + gap < size && i / (2 * run) == (i + gap) / (2 * run) &&
                    ((i & gap) != 0) == (step > 0)) {
                    const key lower = min(keys[i], keys[i + gap]);
                    keys[i + gap] = THE_HIGHER(keys[i], keys[i + gap], lower);
                    keys[i] = lower;
                }
            }
        }
    }
    return keys[size / 2];
}

/* Gives the place of each of `size` taps in the window of the output at `index`, in voxels from the
 * start of its volume. The centre comes first. Returns a bit for each tap in the constant border.
 */
INLINE uint32_t aim_taps(int32_t *taps, const int size, GLOBAL const char *scratch,
                         const vxm_median_arguments *a, const uint32_t *index)
{
    const int32_t *window = a->median.size;
    int place[3] = {window[0] / 2, window[1] / 2, window[2] / 2};
    uint32_t outside = 0;
    EACH(t, size) {
        bool carries = true;
        taps[t] = 0;
        EACH(back, 3) {
            const int w = 2 - back;
            const int32_t at = indices_of(scratch, a, VXM_Z + w)[index[VXM_Z + w] + place[w]];
            outside |= (uint32_t)(at < 0) << t;
            taps[t] += max(at, 0) * a->voxel_strides[w];
            place[w] += carries;
            carries = place[w] == window[w];
            place[w] = carries ? 0 : place[w];
        }
    }
    return outside;
}

/* Makes `rows` outputs, whose taps move down a row each time. `item` is a constant. */
INLINE void filter_run(GLOBAL const char *from, GLOBAL char *to, const int32_t *taps,
                       uint32_t outside, int rows, const vxm_median_arguments *a, const int size,
                       const int item)
{
    /* The rows that are loaded together, so that enough loads are under way. */
    const int group = size <= 3 ? 8 : size <= 5 ? 4 : size <= 13 ? 2 : 1;
    vxm_median median = a->median;
    median.item = item;
    median.nan_end = item > 2 ? median.nan_end : 0;
    /* Spare taps hold the lowest and the highest key, in such numbers that the median stays. */
    const int voxels = median.size[0] * median.size[1] * median.size[2],
              lows_end = voxels + size / 2 - voxels / 2;
    NO_UNROLL
    for (; rows > 0; rows -= group) {
        key keys[VXM_LARGEST_SMALL];
        EACH(g, group) {
            EACH(t, size)
                keys[g * size + t] = load_key(from + (int64_t)taps[t] * item, &median);
            from += g + 1 < rows ? a->in.stride[VXM_Y] : 0;
        }
        if (outside) {
            KEEP_IN_LOOP(outside);
            EACH(i, group * size)
                keys[i] = outside >> i % size & 1 ? key_of_zero(&median) : keys[i];
        }
        if (voxels < size) {
            EACH(i, group * size)
                if (i % size >= size - VXM_MOST_SPARE_TAPS && i % size >= voxels)
                    keys[i] = i % size < lows_end ? (key)0 : ~(key)0;
        }
        EACH(g, group) {
            const key centre = keys[g * size], middle = middle_of(keys + g * size, size);
            if (g < rows)
                store_key(to, choose_key(centre, middle, &median), &median);
            to += a->out.stride[VXM_Y];
        }
    }
}

/* The grid has z and y swapped, so that the cache still holds the frames that windows share. */
INLINE void filter_column(GLOBAL const char *in, GLOBAL char *out, GLOBAL const char *scratch,
                          const vxm_median_arguments *a, const int size)
{
    uint32_t place[VXM_AXES];
    if (!unflatten(GRID_THREAD, a->count, place))
        return;
    uint32_t index[VXM_AXES] = {
        place[0], place[1], place[2], place[VXM_Y], place[VXM_Z] * VXM_SMALL_ROWS, place[VXM_X]};
    const uint32_t volume[VXM_AXES] = {index[0], index[1], index[2], 0, 0, 0};
    GLOBAL const char *from = in + offset_at(&a->in, volume);
    const int rows = min(a->height - (int)index[VXM_Y], (int)VXM_SMALL_ROWS);
    /* Indices rise by at most 1. Where no border intervenes, the taps just move down. */
    GLOBAL const int32_t *ys = indices_of(scratch, a, VXM_Y) + index[VXM_Y];
    const int span = rows + a->median.size[1] - 2;
    const int run = ys[0] >= 0 && ys[span] == ys[0] + span ? rows : 1;
    NO_UNROLL
    for (int done = 0; done < rows; done += run, index[VXM_Y] += run) {
        int32_t taps[VXM_LARGEST_SMALL];
        const uint32_t outside = aim_taps(taps, size, scratch, a, index);
        GLOBAL char *to = out + offset_at(&a->out, index);
        if (VXM_BITS == 64 || a->median.item > 2)
            filter_run(from, to, taps, outside, run, a, size, VXM_BITS / 8);
        else if (a->median.item == 2)
            filter_run(from, to, taps, outside, run, a, size, 2);
        else
            filter_run(from, to, taps, outside, run, a, size, 1);
    }
}

#define SMALL_KERNEL(size)                                 \
    CROWDED_KERNEL(small_median_##size, VXM_BLOCK_THREADS, \
                   ((size) <= 9    ? 4                     \
                    : (size) <= 17 ? 3                     \
                                   : 2) *                  \
                       32 / VXM_BITS,                      \
                   const vxm_median_arguments a)           \
    {                                                      \
        filter_column(in, out, scratch, &a, size);         \
    }
VXM_SMALL_KERNELS(SMALL_KERNEL)
