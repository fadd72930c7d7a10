/* A stable sort of each column of a plane, which also gives each value's number before the sort.
 * Columns count as padded to 2^levels items, and as lying end to end. */
#include "steps/stripes/stripes_gpu.h"
#include "steps/stripes/vo_shared.h"

/* Build only for: 32 bits. */

/* No two are equal. As one uint64, a pair would be compared twice: for its minimum and maximum. */
typedef struct __attribute__((aligned(8))) item {
    uint32_t number, ordered;
} item;

INLINE bool is_below(item a, item b)
{
    return ((uint64_t)a.ordered << 32 | a.number) < ((uint64_t)b.ordered << 32 | b.number);
}

INLINE void order_items(item *low, item *high)
{
    const item a = *low, b = *high;
    const bool swaps = is_below(b, a);
    low->number = swaps ? b.number : a.number;
    low->ordered = swaps ? b.ordered : a.ordered;
    high->number = swaps ? a.number : b.number;
    high->ordered = swaps ? a.ordered : b.ordered;
}

#include "steps/stripes/bitonic.h"

enum { BLOCK_ITEMS = 1 << VXM_SORT_BLOCK_BITS };

/* The column of a thread, which has GROUP items of it in every round. */
typedef struct column {
    GLOBAL float *values;
    GLOBAL uint32_t *order;
    int length; /* 0 past the last column */
    int group;  /* the thread's number among those of the column */
} column;

INLINE column column_of_thread(GLOBAL char *scratch, const vxm_sort_arguments *a)
{
    const int bits = a->levels - GROUP_BITS, number = (int)(GRID_THREAD >> bits);
    column own;
    const int64_t start = (int64_t)number * a->pitch * 4;
    own.values = (GLOBAL float *)(scratch + AS_IT_IS(a->values + start));
    own.order = (GLOBAL uint32_t *)(scratch + AS_IT_IS(a->order + start));
    own.length = number < a->columns ? a->length : 0;
    own.group = (int)GRID_THREAD & ((1 << bits) - 1);
    return own;
}

INLINE int place_of(column own, merge_round now, int j)
{
    const int lower = lower_start(own.group, now.shift);
    return (j < GROUP / 2 ? lower : upper_start(lower, now)) + (j << now.shift);
}

/* Padding is a NaN, whose key is the highest, with a number beyond the column. Adding 0 makes the
 * two zeros equal. */
INLINE void load_group(item *group, column own, merge_round now, bool is_numbered)
{
    float values[GROUP];
    EACH(j, GROUP) {
        const int i = place_of(own, now, j);
        values[j] = i < own.length ? own.values[i] : NAN;
        group[j].number = i < own.length && is_numbered ? own.order[i] : (uint32_t)i;
    }
    EACH(j, GROUP)
        group[j].ordered = key_of_real(values[j] + 0.0F, 0);
}

INLINE void store_group(const item *group, column own, merge_round now)
{
    EACH(j, GROUP) {
        const int i = place_of(own, now, j);
        real_bits value;
        value.bits = group[j].ordered ^ (((group[j].ordered >> 31) - 1) | KEY_SIGN);
        if (i < own.length) {
            own.values[i] = value.value;
            own.order[i] = group[j].number;
        }
    }
}

INLINE void take_group(item *group, IN_SHARED const item *items, merge_round now)
{
    const int lower = lower_start(THREAD, now.shift), upper = upper_start(lower, now);
    EACH(j, GROUP)
        group[j] = items[spaced(j < GROUP / 2 ? lower : upper) + spaced(j << now.shift)];
}

INLINE void put_group(const item *group, IN_SHARED item *items, merge_round now)
{
    const int lower = lower_start(THREAD, now.shift), upper = upper_start(lower, now);
    EACH(j, GROUP)
        items[spaced(j < GROUP / 2 ? lower : upper) + spaced(j << now.shift)] = group[j];
}

/* Within a group of neighbours, or from the item before it in the same column. */
INLINE bool descends(const item *group, IN_SHARED const item *items, column own)
{
    bool found = THREAD && own.group && is_below(group[0], items[spaced(THREAD * GROUP - 1)]);
    EACH(j, GROUP - 1)
        found |= is_below(group[j + 1], group[j]);
    return found;
}

/* Takes a block's items through all levels that fit it, or through the last rounds of a later one.
 * Columns that were sorted before are mostly still in order, and then the block does nothing. */
CROWDED_KERNEL(sort_blocks, VXM_BLOCK_THREADS, 3, const vxm_sort_arguments a)
{
    SHARED item items[BLOCK_ITEMS + BLOCK_ITEMS / GROUP];
    SHARED int has_work;
    column own = column_of_thread(scratch, &a);
    const int last = min(a.levels, (int)VXM_SORT_BLOCK_BITS);
    /* In the first of these layouts, neighbouring threads have neighbouring items. */
    merge_round interleaved = {last - GROUP_BITS, 0, false};
    const merge_round adjacent = {0, 0, false};
    item group[GROUP];
    load_group(group, own, interleaved, a.is_numbered);
    put_group(group, items, interleaved);
    if (THREAD == 0)
        has_work = !a.is_numbered || a.stages;
    BARRIER();
    if (a.is_numbered && !a.stages) {
        take_group(group, items, adjacent);
        if (descends(group, items, own))
            ATOMIC_OR(&has_work, 1);
    }
    BARRIER();
    if (!has_work)
        own.length = 0;

    if (!a.stages && own.group * GROUP < own.length) {
        take_group(group, items, adjacent);
        sort_group(group);
        put_group(group, items, adjacent);
    }
    BARRIER();
    int level = a.stages ? last : GROUP_BITS + 1;
    merge_round now = {a.shift, a.stages, false};
    if (!a.stages)
        now = first_round(level);
    do {
        if (level <= last && lower_start(own.group, now.shift) < own.length) {
            take_group(group, items, now);
            merge_group(group, now);
            put_group(group, items, now);
        }
        level += !now.shift;
        now = now.shift ? round_below(now.shift) : first_round(level);
        BARRIER();
    } while (level <= last);
    KEEP_IN_LOOP(interleaved.shift); /* or its addresses would be held since the start */
    take_group(group, items, interleaved);
    store_group(group, own, interleaved);
}

/* One round whose groups reach across blocks, in columns longer than a block. */
KERNEL(merge_blocks, VXM_BLOCK_THREADS, const vxm_sort_arguments a)
{
    const column own = column_of_thread(scratch, &a);
    const merge_round now = {a.shift, GROUP_BITS, a.mirrors != 0};
    item group[GROUP];
    load_group(group, own, now, true);
    merge_group(group, now);
    store_group(group, own, now);
}
