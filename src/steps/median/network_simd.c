/* The median of the usual windows on the CPU, by networks over vectors of keys. */
#include "kernel/rows.h"
#include "median_networks.h"
#include "steps/blocks.h"
#include "steps/median/median.h"

#if VXM_BITS == 32

#define NAMED(name) VXM_JOIN_EXPANDED(name, KEY_BITS)
#define NARROW NAMED(unsigned)
#define LOWER NAMED(lower)
#define HIGHER NAMED(higher)
#define OTHER(a, b, lower, count) OTHER_LANES(HIGHER, a, b, lower)
#define RING_AT(list, i) load_bits(lines + (i)*pitch + at)
#define SORTED_AT(list, rank) load_bits(sorted + (rank)*pitch + at + (list) * sizeof(NARROW))

#define BESIDE_AT(list, i)                                    \
    (plainly ? load_bits(rows[y] + at + (i) * sizeof(NARROW)) \
             : NAMED(load_keys_of)(rows[y] + at + (i) * sizeof(NARROW), median))
#define ABOVE_AT(list, rank) lists[y - 2 + (list)][rank]

typedef bit_vector item;

enum { BAND = 2 };

/* `lines` are the window's rows in any order, then room for as many, then for the medians. `next`
 * and `to` are what is to be read and written next. */
typedef void row_fn(char *lines, int64_t pitch, int64_t bytes, uintptr_t next, uintptr_t to);

#define NETWORK(SIZE, LENGTH)                                                                 \
    static void NAMED(select_##SIZE##_of_##LENGTH)(char *lines, int64_t pitch, int64_t bytes, \
                                                   uintptr_t next, uintptr_t to)              \
    {                                                                                         \
        char *sorted = lines + LENGTH * pitch, *middles = sorted + LENGTH * pitch;            \
        for (int64_t at = 0; at < bytes + (SIZE - 1) * (int64_t)sizeof(NARROW);               \
             at += VECTOR_BYTES) {                                                            \
            item column[LENGTH];                                                              \
            prefetch(to + at);                                                                \
            SORT_##LENGTH(column, RING_AT);                                                   \
            UNROLL                                                                            \
            for (int rank = 0; rank < LENGTH; rank++)                                         \
                memcpy(sorted + rank * pitch + at, &column[rank], sizeof(item));              \
        }                                                                                     \
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {                                \
            item middle;                                                                      \
            prefetch(next + at);                                                              \
            SELECT_##SIZE##_OF_##LENGTH(middle, SORTED_AT);                                   \
            memcpy(middles + at, &middle, sizeof middle);                                     \
        }                                                                                     \
    }

// NOLINTBEGIN(readability-duplicate-include)
#define KEY_BITS 8
#include "steps/median/network_template.h"
#define KEY_BITS 16
#include "steps/median/network_template.h"
#define KEY_BITS 32
#include "steps/median/network_template.h"
// NOLINTEND(readability-duplicate-include)

vxm_status VXM_SIMD(vxm_median_by_network)(const vxm_call *call, vxm_error *error)
{
    const vxm_median *median = call->node->table;
    const vxm_median_lane lane = vxm_median_lay_out_lane(median, call->out[0].count);
    vxm_block_fn *filter = median->item == 1   ? filter_block_8
                           : median->item == 2 ? filter_block_16
                                               : filter_block_32;
    return vxm_filter_blocks(call, lane.height, lane.width, lane.bytes, filter, &lane, error);
}

#endif
