/* A network that finds the median of any number of keys, as a list made at run time. It works on
 * sorted runs of keys where a plain network has single ones. */
#ifndef VXM_STEPS_MEDIAN_MERGES_H
#define VXM_STEPS_MEDIAN_MERGES_H

#include <stdint.h>

enum { VXM_MERGED_RUN = 8, VXM_MAX_MERGED = 2048 };

/* Leaves the lower half of two runs' keys in run `low`, and the rest in run `high`. */
typedef struct vxm_merge {
    uint8_t low, high;
} vxm_merge;

typedef struct vxm_merges {
    const vxm_merge *first, *end;
} vxm_merges;

int64_t vxm_most_merges(int keys);
/* After these, place keys / 2 holds what it would after sorting. `room` has vxm_most_merges. */
vxm_merges vxm_list_merges(int keys, vxm_merge *room);

#endif
