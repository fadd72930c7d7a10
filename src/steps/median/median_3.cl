#define WINDOW_SIZE 3
#define WINDOW_DEPTH 1
#define WINDOW(prefix, PACKED) NETWORK(prefix##_3, 3, 1, 3, PACKED, SHORTCUT_3)
#include "steps/median/network_gpu.h"

/* Build only for: 32 bits. */

enum { WORDS = VXM_WIDE_COLUMNS / 2 };

#define BESIDE_AT(list, i)             \
    PAIR_OF((i) == 1 ? words[y][w + 1] \
                     : words[y][w + (i) / 2] >> 16 | words[y][w + (i) / 2 + 1] << 16)
#define ABOVE_AT(list, rank) lists[y - 2 + (list)][w][rank]

/* For 16-bit rows that are aligned to 16 bytes: a thread moves that many at once, and needs no
 * tile. */
KERNEL(wide_median_3, VXM_BLOCK_THREADS, const vxm_median_arguments a)
{
    uint32_t index[VXM_AXES], words[VXM_WIDE_ROWS + 2][WORDS + 2];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    index[VXM_Y] *= VXM_WIDE_ROWS;
    index[VXM_X] *= VXM_WIDE_COLUMNS;
    GLOBAL const int32_t *rows = indices_of(scratch, &a, VXM_Y) + index[VXM_Y],
                         *columns = indices_of(scratch, &a, VXM_X) + index[VXM_X];
    const int32_t left = columns[0], first = columns[1], right = columns[VXM_WIDE_COLUMNS + 1];
    const uint32_t frame[VXM_AXES] = {index[0], index[1], index[2], index[VXM_Z], 0, 0},
                   flip = a.median.small_flip * 0x10001U;
    GLOBAL const char *from = in + offset_at(&a.in, frame);
    EACH(y, VXM_WIDE_ROWS + 2) {
        GLOBAL const uint16_t *row =
            (GLOBAL const uint16_t *)(from + max(rows[y], 0) * a.in.stride[VXM_Y]);
        const int4 own = *(GLOBAL const int4 *)(row + first);
        const uint32_t bits[WORDS + 2] = {left < 0 ? 0 : (uint32_t)row[left] << 16,
                                          (uint32_t)own.x,
                                          (uint32_t)own.y,
                                          (uint32_t)own.z,
                                          (uint32_t)own.w,
                                          right < 0 ? 0U : row[right]};
        EACH(w, WORDS + 2)
            words[y][w] = (rows[y] < 0 ? 0 : bits[w]) ^ flip;
    }
    typedef pair item;
    item lists[VXM_WIDE_ROWS + 2][WORDS][3], middles[WORDS];
    GLOBAL char *to = out + offset_at(&a.out, index);
    EACH(y, VXM_WIDE_ROWS + 2) {
        EACH(w, WORDS)
            SORT_3(lists[y][w], BESIDE_AT);
        if (y < 2)
            continue;
        EACH(w, WORDS)
            SELECT_3_OF_3(middles[w], ABOVE_AT);
        int4 made;
        made.x = (int)(BITS_OF_PAIR(middles[0]) ^ flip);
        made.y = (int)(BITS_OF_PAIR(middles[1]) ^ flip);
        made.z = (int)(BITS_OF_PAIR(middles[2]) ^ flip);
        made.w = (int)(BITS_OF_PAIR(middles[3]) ^ flip);
        if ((int)index[VXM_Y] + y - 2 < a.height)
            *(GLOBAL int4 *)(to + (y - 2) * a.out.stride[VXM_Y]) = made;
    }
}
