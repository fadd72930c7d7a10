/* An item is a group of numbers. */
#include "kernel/items.h"
#include "steps/masks/prefix_sums_shared.h"

/* Build only for: 32 bits. */

#define EACH_NUMBER(i)                           \
    for (uint32_t i = item * VXM_SUMMED_AT_ONCE; \
         (i) < LOWER((item + 1) * VXM_SUMMED_AT_ONCE, a->count); (i)++)

ITEM_KERNEL(sum_groups, vxm_prefix_arguments)
{
    GLOBAL const uint32_t *numbers = (GLOBAL const uint32_t *)(scratch + a->summed);
    uint32_t sum = 0;
    EACH_NUMBER(i)
        sum += numbers[i];
    ((GLOBAL uint32_t *)(scratch + a->sums))[item] = sum;
}

ITEM_KERNEL(spread_sums, vxm_prefix_arguments)
{
    GLOBAL uint32_t *numbers = (GLOBAL uint32_t *)(scratch + a->summed);
    uint32_t sum = a->sums < 0 ? a->start : ((GLOBAL const uint32_t *)(scratch + a->sums))[item];
    EACH_NUMBER(i) {
        const uint32_t own = numbers[i];
        numbers[i] = sum;
        sum += own;
    }
}
