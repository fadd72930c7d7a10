/* The median bit by bit, from the highest. A block turns its keys into planes: for each bit, a word
 * for each column, with a bit for each row. A thread keeps a mask of the voxels that may still be
 * its median, and counts those whose next bit is 0, a column at a time. */
#include "kernel/gpu.h"
#include "steps/median/median_shared.h"

/* Build only for: 32 bits. */

/* Bit b of word y becomes bit y of word b. */
INLINE void transpose_bits(uint32_t *words)
{
    EACH(stage, 5) {
        const int apart = 16 >> stage;
        const uint32_t low = 0xffffffffU / ((1U << apart) + 1);
        EACH(pair_at, 16) {
            const int y = pair_at / apart * 2 * apart + pair_at % apart;
            const uint32_t first = words[y], second = words[y + apart];
            words[y] = (first & low) | (second << apart & ~low);
            words[y + apart] = (first >> apart & low) | (second & ~low);
        }
    }
}

typedef struct tile {
    GLOBAL const char *volume;
    GLOBAL const int32_t *frames, *rows, *columns;
    int last_row, last_column; /* of the positions that outputs need */
    int pitch;                 /* of a plane, which holds the frames of a column side by side */
} tile;

INLINE tile tile_at(const uint32_t *index, GLOBAL const char *in, GLOBAL const char *scratch,
                    const vxm_median_arguments *a)
{
    const uint32_t volume[VXM_AXES] = {index[0], index[1], index[2], 0, 0, 0};
    const int32_t *size = a->median.size;
    tile made;
    made.volume = in + offset_at(&a->in, volume);
    made.frames = indices_of(scratch, a, VXM_Z) + index[VXM_Z];
    made.rows = indices_of(scratch, a, VXM_Y) + index[VXM_Y];
    made.columns = indices_of(scratch, a, VXM_X) + index[VXM_X];
    made.last_row = a->height + size[1] - 2 - (int)index[VXM_Y];
    made.last_column = a->width + size[2] - 2 - (int)index[VXM_X];
    made.pitch = (a->strip + size[2] - 1) * size[0];
    return made;
}

INLINE uint32_t key_at(const tile *t, int z, int y, int x, const vxm_median_arguments *a)
{
    const int32_t frame = t->frames[z], row = t->rows[min(y, t->last_row)],
                  column = t->columns[min(x, t->last_column)];
    if ((frame | row | column) < 0)
        return key_of_zero(&a->median);
    return load_key(t->volume + frame * a->in.stride[VXM_Z] + row * a->in.stride[VXM_Y] +
                        column * a->in.stride[VXM_X],
                    &a->median);
}

/* Fills a plane for each bit, and one of zeros after them. Returns the bits in which any of this
 * thread's keys differ from `sample`. */
INLINE uint32_t fill_planes(IN_SHARED uint32_t *planes, const int halves, const tile *t,
                            uint32_t sample, const vxm_median_arguments *a)
{
    const int bits = 8 * a->median.item, depth = a->median.size[0];
    uint32_t differing = 0;
    NO_UNROLL
    for (int i = THREAD; i < t->pitch * halves; i += VXM_BLOCK_THREADS) {
        const int column = i % t->pitch, half_at = i / t->pitch;
        uint32_t words[32];
        EACH(y, 32) {
            words[y] = key_at(t, column % depth, 32 * half_at + y, column / depth, a);
            differing |= words[y] ^ sample;
        }
        transpose_bits(words);
        IN_SHARED uint32_t *to = planes + column * halves + half_at;
        EACH(bit, 32)
            if (bit < bits)
                to[bit * t->pitch * halves] = words[bit];
        to[bits * t->pitch * halves] = 0;
    }
    return differing;
}

/* The columns beyond the window's have no voxel alive, so that the loops need no test. */
#define PLANES(ROWS, COLUMNS)                                                                      \
    KERNEL(median_planes_##ROWS##_##COLUMNS, VXM_BLOCK_THREADS, const vxm_median_arguments a)      \
    {                                                                                              \
        typedef uint##ROWS##_t word;                                                               \
        SHARED word planes[VXM_PLANE_WORDS + COLUMNS];                                             \
        SHARED uint32_t varying;                                                                   \
        const int32_t *size = a.median.size;                                                       \
        const int rows = ROWS + 1 - size[1];                                                       \
        uint32_t index[VXM_AXES];                                                                  \
        unflatten(BLOCK, a.count, index);                                                          \
        index[VXM_Y] *= rows;                                                                      \
        index[VXM_X] *= a.strip;                                                                   \
        const tile t = tile_at(index, in, scratch, &a);                                            \
        const uint32_t sample = key_at(&t, 0, 0, 0, &a);                                           \
        if (!THREAD)                                                                               \
            varying = 0;                                                                           \
        BARRIER();                                                                                 \
        ATOMIC_OR(&varying, fill_planes((IN_SHARED uint32_t *)planes, ROWS / 32, &t, sample, &a)); \
        BARRIER();                                                                                 \
        const int x = THREAD % a.strip, end = (int)index[VXM_X] + x < a.width                      \
                                                  ? min(rows, a.height - (int)index[VXM_Y])        \
                                                  : 0;                                             \
        GLOBAL char *to = out + offset_at(&a.out, index) + x * a.out.stride[VXM_X];                \
        NO_UNROLL for (int y = THREAD / a.strip; y < end; y += VXM_BLOCK_THREADS / a.strip)        \
        {                                                                                          \
            word alive[COLUMNS], flip = ~(word)0;                                                  \
            EACH(j, COLUMNS)                                                                       \
                alive[j] = j < size[0] * size[2] ? (((word)1 << size[1]) - 1) << y : 0;            \
            IN_SHARED const word *last = planes + 8 * a.median.item * t.pitch + x * size[0];       \
            uint32_t middle = sample & ~varying;                                                   \
            int rank = size[0] * size[1] * size[2] / 2;                                            \
            NO_UNROLL for (uint32_t left = varying; left;)                                         \
            {                                                                                      \
                const int bit = 31 - LEADING_ZEROS(left);                                          \
                IN_SHARED const word *plane = planes + bit * t.pitch + x * size[0];                \
                int zeros = 0;                                                                     \
                EACH(j, COLUMNS) {                                                                 \
                    alive[j] &= last[j] ^ flip;                                                    \
                    zeros += ONES_IN_##ROWS(alive[j] & ~plane[j]);                                 \
                }                                                                                  \
                const bool is_set = zeros <= rank;                                                 \
                rank -= is_set ? zeros : 0;                                                        \
                flip = is_set ? 0 : ~(word)0;                                                      \
                middle |= (uint32_t)is_set << bit;                                                 \
                left ^= 1U << bit;                                                                 \
                last = plane;                                                                      \
            }                                                                                      \
            const uint32_t centre = key_at(&t, size[0] / 2, y + size[1] / 2, x + size[2] / 2, &a); \
            store_key(to + y * a.out.stride[VXM_Y], choose_key(centre, middle, &a.median),         \
                      &a.median);                                                                  \
        }                                                                                          \
    }

VXM_PLANE_KERNELS(PLANES)
