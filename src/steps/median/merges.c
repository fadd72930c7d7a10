/* Batcher's odd-even merge sort, without the steps that do not lead to the middle. */
#include "steps/median/merges.h"

#include <stdbool.h>

#include "base/sizes.h"

int64_t vxm_most_merges(int keys)
{
    const int64_t runs = vxm_ceil_div(keys, VXM_MERGED_RUN);
    int64_t rounds = 0;
    for (int sorted = 1, level = 1; sorted < runs; sorted *= 2, level++)
        rounds += level;
    return rounds * (runs / 2);
}

vxm_merges vxm_list_merges(int keys, vxm_merge *room)
{
    const int runs = (int)vxm_ceil_div(keys, VXM_MERGED_RUN);
    vxm_merge *end = room;
    for (int sorted = 1; sorted < runs; sorted *= 2)
        for (int apart = sorted; apart; apart /= 2)
            for (int low = 0, high = apart; high < runs; low++, high++)
                if ((low ^ high) < 2 * sorted && (apart == sorted || (low & apart)))
                    *end++ = (vxm_merge){(uint8_t)low, (uint8_t)high};
    bool needed[VXM_MAX_MERGED / VXM_MERGED_RUN] = {false};
    needed[keys / 2 / VXM_MERGED_RUN] = true;
    vxm_merge *first = end;
    for (const vxm_merge *merge = end; merge > room;) {
        merge--;
        if (needed[merge->low] || needed[merge->high]) {
            needed[merge->low] = needed[merge->high] = true;
            *--first = *merge;
        }
    }
    return (vxm_merges){first, end};
}
