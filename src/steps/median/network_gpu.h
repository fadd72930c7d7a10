/* The GPU's two networks for a window of WINDOW_SIZE and WINDOW_DEPTH, whose kernels WINDOW names.
 * Each window is a module of its own, because an OpenCL driver takes seconds to compile one. */
#include "kernel/gpu.h"
#include "steps/median/median_shared.h"

#include "median_networks.h"

/* A block's window and its tile of keys, all constants. A packed word holds the keys of two rows
 * that lie `rows` apart. */
typedef struct tiling {
    int size, depth, rows;
    bool packed;
} tiling;

#define THREADS VXM_MEDIAN_THREADS(WINDOW_SIZE, WINDOW_DEPTH)
/* Where a row's stride fits 32 bits, an address is one instruction and not two. */
#define SHORT_STEP(layout) ((int64_t)(int32_t)(layout).stride[VXM_Y])
#define HAS_SHORT_STEP(layout) (SHORT_STEP(layout) == (layout).stride[VXM_Y])
#define PITCH(size) (THREADS + (size)-1)

INLINE uint32_t fetch(GLOBAL const char *from, const int item)
{
    return item == 4   ? *(GLOBAL const uint32_t *)from
           : item == 2 ? *(GLOBAL const uint16_t *)from
                       : *(GLOBAL const uint8_t *)from;
}

INLINE uint32_t word_of(uint32_t first, uint32_t second, const tiling t, const vxm_median *median)
{
    return t.packed ? (first | second << 16) ^ median->small_flip * 0x10001U
                    : wide_key(first, median);
}

/* `column` is where row 0 lies, or is not to be read. */
INLINE uint32_t word_at(GLOBAL const char *column, bool inside, GLOBAL const int32_t *row,
                        const tiling t, const vxm_median_arguments *a)
{
    uint32_t halves[2] = {0, 0};
    EACH(half_at, 1 + t.packed) {
        const int32_t y = row[half_at * t.rows];
        if (inside && y >= 0)
            halves[half_at] =
                fetch(column + y * a->in.stride[VXM_Y], t.packed ? a->median.item : 4);
    }
    return word_of(halves[0], halves[1], t, &a->median);
}

/* With no border in the way, all the loads are under way at once. */
INLINE void stage_run(IN_SHARED uint32_t *to, GLOBAL const char *from, const int item,
                      const tiling t, const vxm_median_arguments *a)
{
    uint32_t raw[2 * VXM_MEDIAN_ROWS(9) + 8];
    EACH(y, t.rows * (1 + t.packed) + t.size - 1)
        raw[y] = fetch(from + y * SHORT_STEP(a->in), item);
    EACH(y, t.rows + t.size - 1)
        to[y * PITCH(t.size)] = word_of(raw[y], raw[y + t.packed * t.rows], t, &a->median);
}

INLINE void stage_frame(IN_SHARED uint32_t *tile, GLOBAL const char *frame, bool inside,
                        GLOBAL const int32_t *rows, GLOBAL const int32_t *columns, const tiling t,
                        const vxm_median_arguments *a)
{
    const int height = t.rows + t.size - 1, last = height - 1 + t.packed * t.rows;
    const int32_t own = columns[THREAD];
    GLOBAL const char *column = frame + own * a->in.stride[VXM_X];
    if (inside && own >= 0 && rows[0] >= 0 && rows[last] == rows[0] + last &&
        HAS_SHORT_STEP(a->in)) {
        column += rows[0] * a->in.stride[VXM_Y];
        if (!t.packed)
            stage_run(tile + THREAD, column, 4, t, a);
        else if (a->median.item == 2)
            stage_run(tile + THREAD, column, 2, t, a);
        else
            stage_run(tile + THREAD, column, 1, t, a);
    } else {
        UNROLL_BY_4
        for (int y = 0; y < height; y++)
            tile[y * PITCH(t.size) + THREAD] = word_at(column, inside && own >= 0, rows + y, t, a);
    }
    for (int i = THREAD; i < height * (t.size - 1); i += THREADS) {
        const int y = i / (t.size - 1), x = THREADS + i % (t.size - 1);
        tile[y * PITCH(t.size) + x] = word_at(frame + columns[x] * a->in.stride[VXM_X],
                                              inside && columns[x] >= 0, rows + y, t, a);
    }
}

/* Fills the tile, and leaves in `index` the thread's first output. */
INLINE void stage(IN_SHARED uint32_t *tile, uint32_t *index, GLOBAL const char *in,
                  GLOBAL const char *scratch, const tiling t, const vxm_median_arguments *a)
{
    unflatten(BLOCK, a->count, index);
    index[VXM_Y] *= t.rows * (1 + t.packed);
    index[VXM_X] *= THREADS;
    const uint32_t volume[VXM_AXES] = {index[0], index[1], index[2], 0, 0, 0};
    NO_UNROLL
    for (int z = 0; z < t.depth; z++) {
        const int32_t frame = indices_of(scratch, a, VXM_Z)[index[VXM_Z] + z];
        stage_frame(tile + z * (t.rows + t.size - 1) * PITCH(t.size),
                    in + offset_at(&a->in, volume) + frame * a->in.stride[VXM_Z], frame >= 0,
                    indices_of(scratch, a, VXM_Y) + index[VXM_Y],
                    indices_of(scratch, a, VXM_X) + index[VXM_X], t, a);
    }
    index[VXM_X] += THREAD;
    BARRIER();
}

/* `usual` says that this is a median of 16 or 32 bits, and that all the thread's rows exist. */
INLINE void finish(GLOBAL char *top, int y, int rows_left, uint32_t centre, uint32_t middle,
                   const bool usual, const tiling t, const vxm_median_arguments *a)
{
    const int64_t step = usual ? SHORT_STEP(a->out) : a->out.stride[VXM_Y];
    if (!t.packed) {
        middle = usual ? median_unless_nan(centre, middle, &a->median)
                       : choose_key(centre, middle, &a->median);
        *(GLOBAL uint32_t *)(top + y * step) = wide_bits(middle, &a->median);
        return;
    }
    if (!usual && a->median.outliers)
        middle = replace_whole_outlier(centre & 0xffff, middle & 0xffff, &a->median) |
                 replace_whole_outlier(centre >> 16, middle >> 16, &a->median) << 16;
    middle ^= a->median.small_flip * 0x10001U;
    EACH(half_at, 2) {
        GLOBAL char *place = top + (y + half_at * t.rows) * step;
        if (!usual && half_at && rows_left <= t.rows)
            continue;
        if (usual || a->median.item == 2)
            *(GLOBAL uint16_t *)place = (uint16_t)(middle >> 16 * half_at);
        else
            *(GLOBAL uint8_t *)place = (uint8_t)(middle >> 16 * half_at);
    }
}

/* Minima and maxima run at half the rate of which a GPU is capable. Most of the higher values are
 * therefore a + b - lower, by the multiply-add units, which would stand idle. */
#define OTHER(first, second, lower, count)                                             \
    (WINDOW_SIZE * WINDOW_DEPTH > 3 && (count) % 3 < 2                                 \
         ? ITEM_OF(MULTIPLY_ADD(WORD_OF(lower), a.minus_one,                           \
                                MULTIPLY_ADD(WORD_OF(first), a.one, WORD_OF(second)))) \
         : HIGHER(first, second))
#define ROW_AT(list, i) \
    ITEM_OF(row[(i) / t.size * (t.rows + t.size - 1) * PITCH(t.size) + (i) % t.size])
#define LIST_AT(list, rank) lists[list][rank]

#define TAKE_ROW(SIZE, DEPTH, LENGTH, usual)                                                \
    {                                                                                       \
        EACH(list, SIZE - 1)                                                                \
            EACH(rank, LENGTH)                                                              \
                lists[list][rank] = lists[list + 1][rank];                                  \
        SORT_##LENGTH(lists[SIZE - 1], ROW_AT);                                             \
        SELECT_##SIZE##_OF_##LENGTH(middle, LIST_AT);                                       \
        finish(to, y, rows_left - y, row[DEPTH / 2 * FRAME - SIZE / 2 * (PITCH(SIZE) - 1)], \
               WORD_OF(middle), usual, t, &a);                                              \
        row += PITCH(SIZE);                                                                 \
    }

/* 3 x 3 is so little work that the loop's own would show. */
#define SHORTCUT_3(SIZE, DEPTH, LENGTH)                                     \
    if (!a.median.outliers && a.median.item > 1 && HAS_SHORT_STEP(a.out) && \
        rows_left >= ROWS * (1 + t.packed)) {                               \
        EACH(y, ROWS)                                                       \
            TAKE_ROW(SIZE, DEPTH, LENGTH, true)                             \
        return;                                                             \
    }
#define NO_SHORTCUT(SIZE, DEPTH, LENGTH)

/* A thread goes down its column. It sorts each row of the window once, as that row enters. */
#define NETWORK(name, SIZE, DEPTH, LENGTH, PACKED, SHORTCUT)                                  \
    KERNEL(name, THREADS, const vxm_median_arguments a)                                       \
    {                                                                                         \
        enum { ROWS = VXM_MEDIAN_ROWS(SIZE) };                                                \
        enum { FRAME = (ROWS + SIZE - 1) * PITCH(SIZE) };                                     \
        SHARED uint32_t tile[DEPTH * FRAME];                                                  \
        const tiling t = {SIZE, DEPTH, ROWS, PACKED};                                         \
        uint32_t index[VXM_AXES];                                                             \
        stage(tile, index, in, scratch, t, &a);                                               \
        const int rows_left = (int)index[VXM_X] < a.width ? a.height - (int)index[VXM_Y] : 0; \
        GLOBAL char *to = out + offset_at(&a.out, index);                                     \
        IN_SHARED const uint32_t *row = tile + THREAD;                                        \
        typedef item_type item;                                                               \
        item lists[SIZE][LENGTH], middle;                                                     \
        EACH(list, SIZE - 1) {                                                                \
            SORT_##LENGTH(lists[list + 1], ROW_AT);                                           \
            row += PITCH(SIZE);                                                               \
        }                                                                                     \
        SHORTCUT(SIZE, DEPTH, LENGTH)                                                         \
        NO_UNROLL for (int y = 0; y < min(rows_left, (int)ROWS); y++)                         \
            TAKE_ROW(SIZE, DEPTH, LENGTH, false)                                              \
    }

#define item_type uint32_t
#define LOWER min
#define HIGHER max
#define ITEM_OF(word) (word)
#define WORD_OF(both) (both)
WINDOW(median, false)

#undef item_type
#undef LOWER
#undef HIGHER
#undef ITEM_OF
#undef WORD_OF
#define item_type pair
#define LOWER PAIR_MIN
#define HIGHER PAIR_MAX
#define ITEM_OF PAIR_OF
#define WORD_OF BITS_OF_PAIR
WINDOW(packed_median, true)
