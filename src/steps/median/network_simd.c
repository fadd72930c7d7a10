/* The median of small windows on the CPU, by networks over vectors of keys: generated ones for the
 * usual windows, and for the others a list of merges. */
#include "kernel/rows.h"
#include "median_networks.h"
#include "median_networks_cpu.h"
#include "steps/blocks.h"
#include "steps/median/median.h"
#include "steps/median/merges.h"
#include "steps/median/trail.h"

#define NAMED(name) VXM_JOIN_EXPANDED(name, KEY_BITS)
#define NARROW NAMED(unsigned)
#define LOWER NAMED(lower)
#define HIGHER NAMED(higher)
#define OTHER(a, b, lower, count) OTHER_LANES(HIGHER, a, b, lower)
#define IN_ROW_AT(list, i) \
    load_once(lines + (y * DEPTH + (i) / SIDE) * pitch + at + (i) % SIDE * sizeof(NARROW))
#define SORTED_AT(list, rank) load_once((const char *)&lists[y + (list)][rank])
#define SOURCE_AT(list, i) load_once(sources[first + (i)] + at)
#define RUN_AT(list, rank) load_once((const char *)&runs[list][rank])

typedef bit_vector item;

enum { GROUP = TRAILED_ROWS, RUN = VXM_MERGED_RUN };
/* In bytes: the shortest row worth streaming, and the shortest useful lead of a prefetch. */
enum { SHORTEST_STREAMED = 512, LEAST_AHEAD = 2048 };

/* `lines` hold the windows of `count` rows of outputs, by row and then by frame. */
typedef struct band {
    char *lines, *middles;
    int64_t pitch, bytes, count;
    const int32_t *size;
    /* For merging: a line of the highest key, to fill the last run, and room for the runs. */
    char *highest;
    item *keys;
    vxm_merges merges;
    uintptr_t next_in, out; /* what is read and written after the selection */
    int64_t in_step, out_step;
} band;

typedef void band_fn(const band *rows);

static band band_of(const vxm_filter_block *block, bool merges)
{
    const vxm_median *median = block->call->node->table;
    const vxm_median_scratch *layout = block->user;
    const int32_t *size = median->size, voxels = size[0] * size[1] * size[2];
    band rows = {.lines = block->memory,
                 .pitch = layout->line_bytes,
                 .bytes = block->width * median->item,
                 .size = size,
                 .in_step = block->call->in.layout.stride[VXM_Y],
                 .out_step = block->call->out[0].layout.stride[VXM_Y]};
    rows.middles = rows.lines + (layout->band + size[1] - 1) * size[0] * rows.pitch;
    if (!merges)
        return rows;
    rows.highest = rows.middles + layout->band * rows.pitch;
    memset(rows.highest, 0xff, (size_t)rows.pitch);
    rows.keys = (item *)(rows.highest + rows.pitch);
    rows.merges = vxm_list_merges(voxels, (vxm_merge *)(rows.keys + vxm_round_up(voxels, RUN)));
    return rows;
}

INLINE void prefetch_beyond(const band *rows, int64_t y, int64_t at)
{
    prefetch(rows->next_in + (uintptr_t)(y * rows->in_step + at));
    prefetch(rows->out + (uintptr_t)(y * rows->out_step + at));
}

/* Goes down the band a vector wide. Each row's part of the window is sorted once. */
#define NETWORK(SIZE, LENGTH)                                                  \
    static void NAMED(select_##SIZE##_of_##LENGTH)(const band *given)          \
    {                                                                          \
        enum { SIDE = SIZE, DEPTH = LENGTH / SIZE };                           \
        const band rows = *given;                                              \
        const char *lines = rows.lines;                                        \
        const int64_t pitch = rows.pitch;                                      \
        for (int64_t at = 0; at < rows.bytes; at += VECTOR_BYTES) {            \
            item lists[VXM_MEDIAN_BAND + SIZE - 1][LENGTH], middle;            \
            EACH(y, rows.count + SIZE - 1)                                     \
                SORT_##LENGTH(lists[y], IN_ROW_AT);                            \
            EACH(y, rows.count) {                                              \
                prefetch_beyond(&rows, y, at);                                 \
                SELECT_##SIZE##_OF_##LENGTH(middle, SORTED_AT);                \
                memcpy(rows.middles + y * pitch + at, &middle, sizeof middle); \
            }                                                                  \
        }                                                                      \
    }

#if VXM_BITS == 32
#define BESIDE_AT(list, i)                                    \
    (plainly ? load_once(rows[y] + at + (i) * sizeof(NARROW)) \
             : NAMED(load_keys_of)(rows[y] + at + (i) * sizeof(NARROW), median))
#define ABOVE_AT(list, rank) lists[y - 2 + (list)][rank]

// NOLINTBEGIN(readability-duplicate-include)
#define KEY_BITS 8
#include "steps/median/lines_template.h"
#define KEY_BITS 16
#include "steps/median/lines_template.h"
#define KEY_BITS 32
#include "steps/median/lines_template.h"
// NOLINTEND(readability-duplicate-include)

static vxm_filter_block_fn *const filters[] = {
    [1] = filter_block_8, [2] = filter_block_16, [4] = filter_block_32};
#else
#define KEY_BITS 64
#include "steps/median/lines_template.h"

static vxm_filter_block_fn *const filters[] = {[8] = filter_block_64};
#endif

vxm_status VXM_SIMD(vxm_median_by_network)(const vxm_call *call, vxm_error *error)
{
    const vxm_median *median = call->node->table;
    const vxm_median_scratch layout = vxm_median_lay_out_scratch(median, call->out[0].count);
    return vxm_filter_blocks(call, layout.height, layout.width, layout.bytes, filters[median->item],
                             &layout, error);
}
