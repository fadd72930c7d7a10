/* Batches: boxes of tiles that are made one after the other, by one process. A batch holds whole
 * units of the results, such as the files of a series, so that they are finished as the pass goes
 * on. */
#ifndef VXM_PLAN_BATCHES_H
#define VXM_PLAN_BATCHES_H

#include "plan/budget.h"

typedef struct vxm_batches {
    int64_t tiles[VXM_AXES]; /* of a batch, along each axis */
    int64_t count;
} vxm_batches;

vxm_batches vxm_smallest_batches(const vxm_pass *pass, const vxm_constraints *constraints);
vxm_batches vxm_choose_batches(const vxm_plan *plan);
/* The number of a batch's tile, or -1 after its last. */
int64_t vxm_tile_of_batch(const vxm_pass *pass, const vxm_batches *batches, int64_t batch,
                          int64_t index);

#endif
