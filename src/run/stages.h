/* Taking one loaded slab through the stages of a pass. */
#ifndef VXM_RUN_STAGES_H
#define VXM_RUN_STAGES_H

#include "run/worker.h"

typedef struct vxm_slab {
    int64_t position[VXM_AXES], number; /* of its tile, and its own in that */
    vxm_region *regions;                /* as vxm_locate_slab fills them */
    bool ends_tile;
    vxm_view feeds[VXM_MAX_FEEDS];
} vxm_slab;

/* Queues the kernels. A result is written only if it streams, or the slab ends its tile. */
vxm_status vxm_execute_slab(const vxm_plan *plan, const vxm_worker *worker, const vxm_site *site,
                            const vxm_slab *slab, const vxm_view *results, vxm_error *error);

/* The state of the global reduction at that stage, on one worker. */
vxm_view vxm_global_state(const vxm_plan *plan, const vxm_worker *worker, int stage);

#endif
