/* Handing a pass's tiles to the workers of one process, lot by lot. It leaves out the tiles that an
 * earlier run has finished, and deals again those of a device that has failed. */
#ifndef VXM_RUN_DEALER_H
#define VXM_RUN_DEALER_H

#include "run/desk.h"

typedef struct vxm_tickets {
    vxm_ticket *items;
    size_t count, capacity;
} vxm_tickets;

vxm_status vxm_tickets_add(vxm_tickets *list, vxm_ticket ticket, vxm_error *error);

typedef struct vxm_dealer {
    vxm_desk desk;
    pthread_mutex_t lock;
    int64_t lot, next_in_lot;
    vxm_tickets returned;              /* add to it only while no worker runs */
    atomic_int_fast64_t tiles_skipped; /* as finished before */
    atomic_int_fast64_t lots_passed;   /* as other ranks' */
} vxm_dealer;

/* Close it after a failure too, with the outcome of the pass. */
vxm_status vxm_dealer_open(vxm_dealer *dealer, const vxm_course *course, vxm_error *error);
vxm_status vxm_dealer_close(vxm_dealer *dealer, vxm_status status, vxm_error *error);
/* The tile is -1 once there is none left. */
vxm_status vxm_deal(vxm_dealer *dealer, vxm_ticket *ticket, vxm_error *error);
/* The share of the pass so far that this process has not had to make. */
double vxm_share_spared(vxm_dealer *dealer);

#endif
