/* The sizes of a pass's regions over all its tiles. Buffers are sized by the largest, and the time
 * is estimated from the totals. */
#ifndef VXM_PLAN_EXTENTS_H
#define VXM_PLAN_EXTENTS_H

#include "plan/pass.h"

/* Along one axis of one region. `largest` is an upper bound. */
typedef struct vxm_extent {
    int64_t largest;
    double total, cuts;
} vxm_extent;

/* In the order of vxm_region_number. */
typedef struct vxm_extents {
    vxm_extent of[VXM_MAX_FEEDS + VXM_MAX_STAGES][VXM_AXES];
} vxm_extents;

/* `regions` is scratch space for one of each of the pass's. */
void vxm_measure_extents(const vxm_pass *pass, vxm_region *regions, vxm_extents *extents);
void vxm_largest_counts(const vxm_extent *along, int64_t *count);
int64_t vxm_largest_voxels(const vxm_extent *along);

static inline const vxm_extent *vxm_extents_in(const vxm_pass *pass, const vxm_extents *extents,
                                               int stage)
{
    return extents->of[vxm_region_number(pass, pass->stages[stage].input)];
}

static inline const vxm_extent *vxm_extents_out(const vxm_pass *pass, const vxm_extents *extents,
                                                int stage)
{
    return extents->of[pass->feed_count + stage];
}

#endif
