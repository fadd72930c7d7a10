/* Batcher's bitonic sort, a group of items in registers at a time. The file that includes this
 * defines `item` and order_items, which leaves the lower of two items in the first.
 *
 * Level k merges sorted runs into runs of 2^k. Its first stage compares mirror images, so that
 * every run ascends. Padding with the highest item therefore stays at the end, and a group that
 * holds nothing else can be skipped. A round takes up to GROUP_BITS stages of one level. */
#ifndef VXM_STEPS_STRIPES_BITONIC_H
#define VXM_STEPS_STRIPES_BITONIC_H

#include "steps/stripes/vo_shared.h"

enum { GROUP_BITS = VXM_SORT_GROUP_BITS, GROUP = 1 << GROUP_BITS };

typedef struct merge_round {
    int shift;  /* the items of a group lie 2^shift apart */
    int stages; /* 0 once the level is complete */
    bool mirrors;
} merge_round;

INLINE merge_round first_round(int level)
{
    const merge_round next = {level - GROUP_BITS, GROUP_BITS, true};
    return next;
}

/* The round after one with that shift. */
INLINE merge_round round_below(int shift)
{
    const int stages = shift < GROUP_BITS ? shift : GROUP_BITS;
    const merge_round next = {shift - stages, stages, false};
    return next;
}

/* Item j of a group lies j << shift after this place, if it is in the group's lower half. */
INLINE int lower_start(int group, int shift)
{
    return (group >> shift << (shift + GROUP_BITS)) | (group & ((1 << shift) - 1));
}

INLINE int upper_start(int lower, merge_round now)
{
    return now.mirrors ? lower ^ ((1 << now.shift) - 1) : lower;
}

/* A gap after each group spreads strides of a power of two over all banks or cache sets. For a
 * start and a j as above, spaced(start + (j << shift)) is spaced(start) + spaced(j << shift). */
INLINE int spaced(int place)
{
    return place + (place >> GROUP_BITS);
}

/* Orders each item with the one whose number differs in these bits. */
INLINE void order_pairs(item *group, const int bits)
{
    UNROLL
    for (int j = 0; j < GROUP; j++)
        if (j < (j ^ bits))
            order_items(&group[j], &group[j ^ bits]);
}

INLINE void merge_group(item *group, merge_round now)
{
    if (now.mirrors)
        order_pairs(group, GROUP - 1);
    else if (now.stages == GROUP_BITS)
        order_pairs(group, GROUP / 2);
    UNROLL
    for (int bit = GROUP_BITS - 2; bit >= 0; bit--)
        if (bit == 0 || bit < now.stages)
            order_pairs(group, 1 << bit);
}

/* Levels 1 to GROUP_BITS. */
INLINE void sort_group(item *group)
{
    UNROLL
    for (int level = 1; level <= GROUP_BITS; level++) {
        order_pairs(group, (1 << level) - 1);
        UNROLL
        for (int bit = GROUP_BITS - 2; bit >= 0; bit--)
            if (bit < level - 1)
                order_pairs(group, 1 << bit);
    }
}

#endif
