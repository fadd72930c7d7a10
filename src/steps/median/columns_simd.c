/* The median of 8-bit voxels on the CPU, in a time that does not grow with the window. Each column
 * of the window keeps, for each key, how many of its voxels are no higher. The sum of those tables
 * over the window is at most the median's rank for just the keys below the median. */
#include "kernel/rows.h"
#include "steps/blocks.h"
#include "steps/median/median.h"

/* Build only for: 32 bits. */

enum { KEYS = VXM_BYTE_KEYS };

/* From position KEYS - k on, this is the table of a lone voxel with key k. From 0 on it is empty.
 */
static const uint8_t *table_of(const uint8_t *stairs, const vxm_filter_block *block,
                               const char *row, int64_t x, const vxm_median *median)
{
    const int32_t column = block->columns[x];
    return stairs + KEYS - ((row && column >= 0 ? (uint8_t)row[column] : 0) ^ median->small_flip);
}

/* Row y enters the columns, and the one that lies a window's height above it leaves. */
static void move_down(uint8_t *restrict columns, const uint8_t *restrict stairs,
                      const vxm_filter_block *block, int64_t y, const vxm_median *median)
{
    const bool full = y >= median->size[1];
    EACH(z, median->size[0]) {
        const char *entering = vxm_block_row(block, z, y),
                   *leaving = full ? vxm_block_row(block, z, y - median->size[1]) : NULL;
        EACH(x, block->width + median->size[2] - 1) {
            const uint8_t *added = table_of(stairs, block, entering, x, median),
                          *taken = full ? table_of(stairs, block, leaving, x, median) : stairs;
            EACH(k, KEYS)
                columns[x * KEYS + k] = (uint8_t)(columns[x * KEYS + k] + added[k] - taken[k]);
        }
    }
}

static void filter_row(const uint8_t *restrict columns, const vxm_filter_block *block, int64_t y,
                       const vxm_median *median)
{
    const int32_t *size = median->size;
    const int16_t rank = (int16_t)(size[0] * size[1] * size[2] / 2);
    const char *centres =
        vxm_block_row(block, size[0] / 2, y + size[1] / 2) + block->columns[size[2] / 2];
    char *to = block->out + y * block->call->out[0].layout.stride[VXM_Y];
    _Alignas(64) int16_t window[KEYS] = {0};
    EACH(x, size[2] - 1)
        EACH(k, KEYS)
            window[k] = (int16_t)(window[k] + columns[x * KEYS + k]);
    EACH(x, block->width) {
        const uint8_t *entering = columns + (x + size[2] - 1) * KEYS, *leaving = columns + x * KEYS;
        int16_t middle = 0;
        EACH(k, KEYS) {
            const int16_t count = (int16_t)(window[k] + entering[k]);
            middle = (int16_t)(middle + (count <= rank));
            window[k] = (int16_t)(count - leaving[k]);
        }
        store_key(to + x, choose_key(load_key(centres + x, median), (key)middle, median), median);
    }
}

static void filter_block(const vxm_filter_block *block)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    uint8_t *columns = (uint8_t *)block->memory, stairs[2 * KEYS] = {0};
    memset(stairs + KEYS, 1, KEYS);
    memset(columns, 0, (size_t)(block->width + median.size[2] - 1) * KEYS);
    for (int64_t y = 0; y < block->height + median.size[1] - 1; y++) {
        move_down(columns, stairs, block, y, &median);
        if (y >= median.size[1] - 1)
            filter_row(columns, block, y - median.size[1] + 1, &median);
    }
}

vxm_status VXM_SIMD(vxm_median_by_columns)(const vxm_call *call, vxm_error *error)
{
    const vxm_median_scratch layout =
        vxm_median_lay_out_scratch(call->node->table, call->out[0].count);
    return vxm_filter_blocks(call, layout.height, layout.width, layout.bytes, filter_block, NULL,
                             error);
}
