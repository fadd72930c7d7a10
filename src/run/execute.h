/* Taking one loaded piece through the stages of a pass. */
#ifndef VXM_RUN_EXECUTE_H
#define VXM_RUN_EXECUTE_H

#include "run/worker.h"

typedef struct vxm_piece {
    vxm_region *regions; /* as vxm_locate_piece fills them */
    int stage_count;     /* as it returns */
    bool ends_tile;
    vxm_view feeds[VXM_MOST_FEEDS];
} vxm_piece;

/* Queues the kernels. `results` is written only by a piece that ends its tile. */
vxm_status vxm_execute_piece(const vxm_plan *plan, const vxm_worker *worker, const vxm_site *site,
                             const vxm_piece *piece, const vxm_view *results, vxm_error *error);

/* The bytes of the survey that ends the pass, on one worker. */
vxm_view vxm_survey_state(const vxm_plan *plan, const vxm_worker *worker);

#endif
