/* A stable sort of each column of a plane, which also gives each value's number before the sort.
 * Columns count as padded to 2^levels items, and as lying end to end. */
#include "kernel/gpu.h"
#include "steps/stripes/vo_shared.h"

/* Build only for: 32 bits. */

/* A value's key, above its number. No two are equal. */
typedef uint64_t item;
#define PADDING (~(item)0)
#define GROUP_BITS VXM_SORT_GROUP_BITS

INLINE void order_items(item *low, item *high)
{
    const item a = *low, b = *high;
    const bool swaps = b < a;
    *low = swaps ? b : a;
    *high = swaps ? a : b;
}

#include "steps/stripes/bitonic.h"

enum { BLOCK_ITEMS = 1 << VXM_SORT_BLOCK_BITS };

/* Adding 0 makes the two zeros equal. */
INLINE item item_of(float value, uint32_t number)
{
    return (item)key_of_real(value + 0.0F, 0) << 32 | number;
}

INLINE float value_of(item both)
{
    const uint32_t ordered = (uint32_t)(both >> 32);
    real_bits value;
    value.bits = ordered & KEY_SIGN ? ordered ^ KEY_SIGN : ~ordered;
    return value.value;
}

INLINE merge_round given_round(const vxm_sort_arguments *a)
{
    const merge_round given = {a->shift, a->stages, a->mirrors != 0};
    return given;
}

/* Where a block's items lie in the planes. */
typedef struct block_span {
    int64_t start; /* the place of item 0 */
    int first;     /* its place in its column */
    int columns;   /* from that one to the last */
} block_span;

INLINE block_span span_of_block(const vxm_sort_arguments *a)
{
    const uint64_t first = (uint64_t)BLOCK << VXM_SORT_BLOCK_BITS;
    const int column = (int)(first >> a->levels);
    block_span span;
    span.first = (int)first & ((1 << a->levels) - 1);
    span.start = (int64_t)column * a->pitch + span.first;
    span.columns = a->columns - column;
    return span;
}

INLINE int place_in_column(const vxm_sort_arguments *a, block_span span, int i)
{
    return span.first + (i & ((1 << a->levels) - 1));
}

INLINE bool is_padding(const vxm_sort_arguments *a, block_span span, int i)
{
    return place_in_column(a, span, i) >= a->length || i >> a->levels >= span.columns;
}

INLINE int place_in_span(const vxm_sort_arguments *a, int i)
{
    return (i >> a->levels) * a->pitch + (i & ((1 << a->levels) - 1));
}

INLINE void merge_in_shared(IN_SHARED item *items, int lower, merge_round now)
{
    IN_SHARED item *low = items + spaced(lower), *high = items + spaced(upper_start(lower, now));
    item group[GROUP];
    EACH(j, GROUP)
        group[j] = (j < GROUP / 2 ? low : high)[spaced(j << now.shift)];
    merge_group(group, now);
    EACH(j, GROUP)
        (j < GROUP / 2 ? low : high)[spaced(j << now.shift)] = group[j];
}

INLINE void sort_in_shared(IN_SHARED item *items)
{
    item group[GROUP];
    EACH(j, GROUP)
        group[j] = items[j];
    sort_group(group);
    EACH(j, GROUP)
        items[j] = group[j];
}

/* Takes a block's items through all levels that fit it, or through the last rounds of a later one.
 */
CROWDED_KERNEL(sort_blocks, VXM_BLOCK_THREADS, 4, const vxm_sort_arguments a)
{
    SHARED item items[BLOCK_ITEMS + BLOCK_ITEMS / GROUP];
    const block_span span = span_of_block(&a);
    GLOBAL float *values = (GLOBAL float *)(scratch + a.values) + span.start;
    GLOBAL uint32_t *order = (GLOBAL uint32_t *)(scratch + a.order) + span.start;
    float loaded[GROUP];
    uint32_t numbers[GROUP];
    EACH(j, GROUP) {
        const int i = THREAD + j * VXM_BLOCK_THREADS;
        const bool is_there = !is_padding(&a, span, i);
        loaded[j] = is_there ? values[place_in_span(&a, i)] : 0;
        numbers[j] = is_there && a.is_numbered ? order[place_in_span(&a, i)]
                                               : (uint32_t)place_in_column(&a, span, i);
    }
    EACH(j, GROUP) {
        const int i = THREAD + j * VXM_BLOCK_THREADS;
        items[spaced(i)] = is_padding(&a, span, i) ? PADDING : item_of(loaded[j], numbers[j]);
    }
    BARRIER();

    const int last = a.levels < VXM_SORT_BLOCK_BITS ? a.levels : VXM_SORT_BLOCK_BITS;
    int level = a.stages ? last : GROUP_BITS + 1;
    merge_round now = a.stages ? given_round(&a) : first_round(level);
    if (!a.stages && !is_padding(&a, span, THREAD * GROUP))
        sort_in_shared(items + spaced(THREAD * GROUP));
    BARRIER();
    while (level <= last) {
        const int lower = lower_start(THREAD, now.shift);
        if (!is_padding(&a, span, lower))
            merge_in_shared(items, lower, now);
        level += !now.shift;
        now = now.shift ? round_below(now.shift) : first_round(level);
        BARRIER();
    }

    EACH(j, GROUP) {
        const int i = THREAD + j * VXM_BLOCK_THREADS;
        const item sorted = items[spaced(i)];
        if (!is_padding(&a, span, i)) {
            values[place_in_span(&a, i)] = value_of(sorted);
            order[place_in_span(&a, i)] = (uint32_t)sorted;
        }
    }
}

/* One round whose groups reach across blocks, in columns longer than a block. */
KERNEL(merge_blocks, VXM_BLOCK_THREADS, const vxm_sort_arguments a)
{
    const int column = (int)(GRID_THREAD >> (a.levels - GROUP_BITS));
    GLOBAL float *values = (GLOBAL float *)(scratch + a.values) + (int64_t)column * a.pitch;
    GLOBAL uint32_t *order = (GLOBAL uint32_t *)(scratch + a.order) + (int64_t)column * a.pitch;
    const merge_round now = given_round(&a);
    const int lower = lower_start(GRID_THREAD & ((1 << (a.levels - GROUP_BITS)) - 1), now.shift);
    const int upper = upper_start(lower, now);
    item group[GROUP];
    EACH(j, GROUP) {
        const int i = (j < GROUP / 2 ? lower : upper) + (j << now.shift);
        const float value = i < a.length ? values[i] : 0;
        const uint32_t number = i < a.length ? order[i] : 0;
        group[j] = item_of(value, number) | (i < a.length ? 0 : PADDING);
    }
    merge_group(group, now);
    EACH(j, GROUP) {
        const int i = (j < GROUP / 2 ? lower : upper) + (j << now.shift);
        if (i < a.length) {
            values[i] = value_of(group[j]);
            order[i] = (uint32_t)group[j];
        }
    }
}
