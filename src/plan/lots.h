/* Lots: boxes of tiles that are made one after the other, by one process. A lot holds whole units
 * of the results, such as the files of a series, so that they are finished as the pass goes on. */
#ifndef VXM_PLAN_LOTS_H
#define VXM_PLAN_LOTS_H

#include "plan/budget.h"

typedef struct vxm_lots {
    int64_t tiles[VXM_AXES]; /* of a lot, along each axis */
    int64_t count;
} vxm_lots;

/* The least common multiple of two extents, or the axis's length if that is less. */
int64_t vxm_common_extent(int64_t a, int64_t b, int64_t length);
vxm_lots vxm_smallest_lots(const vxm_pass *pass, const vxm_setting *setting);
vxm_lots vxm_choose_lots(const vxm_plan *plan);
/* The number of a lot's tile, or -1 after its last. */
int64_t vxm_tile_of_lot(const vxm_pass *pass, const vxm_lots *lots, int64_t lot, int64_t index);

#endif
