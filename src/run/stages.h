/* Taking one loaded slab through the stages of a pass. */
#ifndef VXM_RUN_STAGES_H
#define VXM_RUN_STAGES_H

#include "run/worker.h"

typedef struct vxm_slab {
    int64_t position[VXM_AXES]; /* of its tile */
    vxm_region *regions;        /* as vxm_locate_slab fills them */
    int stage_count;            /* as it returns */
    bool ends_tile;
    vxm_view feeds[VXM_MAX_FEEDS];
} vxm_slab;

/* Queues the kernels. `results` is written only by a slab that ends its tile. */
vxm_status vxm_execute_slab(const vxm_plan *plan, const vxm_worker *worker, const vxm_site *site,
                            const vxm_slab *slab, const vxm_view *results, vxm_error *error);

/* The state of the global reduction at that stage, on one worker. */
vxm_view vxm_global_state(const vxm_plan *plan, const vxm_worker *worker, int stage);

#endif
