/* Handing a pass's tiles to the workers of one process, batch by batch. It leaves out the tiles
 * that an earlier run has finished, and hands out again those of a device that has failed. */
#ifndef VXM_RUN_TILE_QUEUE_H
#define VXM_RUN_TILE_QUEUE_H

#include "run/coordinator.h"

typedef struct vxm_work_items {
    vxm_work_item *items;
    size_t count, capacity;
} vxm_work_items;

vxm_status vxm_work_items_add(vxm_work_items *list, vxm_work_item work_item, vxm_error *error);

typedef struct vxm_tile_queue {
    vxm_coordinator coordinator;
    pthread_mutex_t lock;
    int64_t batch, next_in_batch;
    vxm_work_items returned;            /* add to it only while no worker runs */
    atomic_int_fast64_t tiles_skipped;  /* as finished before */
    atomic_int_fast64_t batches_passed; /* as other ranks' */
} vxm_tile_queue;

/* Close it after a failure too, with the outcome of the pass. */
vxm_status vxm_tile_queue_open(vxm_tile_queue *tile_queue, const vxm_pass_run *run,
                               vxm_error *error);
vxm_status vxm_tile_queue_close(vxm_tile_queue *tile_queue, vxm_status status, vxm_error *error);
/* The tile is -1 once there is none left. */
vxm_status vxm_tile_queue_pop(vxm_tile_queue *tile_queue, vxm_work_item *work_item,
                              vxm_error *error);
/* The share of the pass so far that this process has not had to make. */
double vxm_share_spared(vxm_tile_queue *tile_queue);

#endif
