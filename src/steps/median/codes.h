/* For the CPU's medians of any window: a block's keys as small codes in the same order. Those of
 * wide voxels are their ranks in the block. */
#ifndef VXM_STEPS_MEDIAN_CODES_H
#define VXM_STEPS_MEDIAN_CODES_H

#include "kernel/rows.h"
#include "steps/blocks.h"
#include "steps/median/median.h"

typedef struct entry {
    key value;
    uint32_t position;
} __attribute__((packed, aligned(4))) entry;

/* By bytes, lowest first. Returns the one of the two arrays that ends up in order. */
static entry *sort_entries(entry *from, entry *to, int64_t count, int bytes)
{
    for (int shift = 0; shift < 8 * bytes; shift += 8) {
        uint32_t starts[256] = {0};
        EACH(i, count)
            starts[from[i].value >> shift & 255]++;
        if (starts[from[0].value >> shift & 255] == count)
            continue;
        for (uint32_t digit = 0, before = 0; digit < 256; digit++) {
            before += starts[digit];
            starts[digit] = before - starts[digit];
        }
        EACH(i, count)
            to[starts[from[i].value >> shift & 255]++] = from[i];
        entry *const sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* Writes a code for each position. Returns the key of each code, or NULL if that is the code. */
static const entry *encode(const vxm_filter_block *block, uint32_t *codes, const int64_t *count,
                           entry *entries)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    uint32_t at = 0;
    for (int64_t line = 0; line < count[0] * count[1]; line++) {
        const char *row = vxm_block_row(block, line / count[1], line % count[1]);
        for (int64_t x = 0; x < count[2]; x++, at++) {
            const int64_t column = block->columns[x];
            const key value = row && column >= 0 ? load_key(row + column * median.item, &median)
                                                 : key_of_zero(&median);
            if (entries)
                entries[at] = (entry){value, at};
            else
                codes[at] = (uint32_t)value;
        }
    }
    if (!entries)
        return NULL;
    entries = sort_entries(entries, entries + at, at, median.item);
    EACH(rank, at)
        codes[entries[rank].position] = (uint32_t)rank;
    return entries;
}

INLINE void store_code(char *to, const entry *keys, uint32_t centre, uint32_t middle,
                       const vxm_median *median)
{
    store_key(to,
              keys ? choose_key(keys[centre].value, keys[middle].value, median)
                   : choose_key(centre, middle, median),
              median);
}

#endif
