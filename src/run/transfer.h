/* Moving one box between a port and a worker's memory. */
#ifndef VXM_RUN_TRANSFER_H
#define VXM_RUN_TRANSFER_H

#include "run/ends.h"
#include "run/worker.h"

typedef struct vxm_channel {
    const vxm_port *port;
    const vxm_feed *feed; /* NULL for a result */
    vxm_route route;
    vxm_worker *worker;
    vxm_site site;
} vxm_channel;

/* The box of an array that starts at `first`, as the pass indexes it. */
vxm_view vxm_channel_view(const vxm_channel *channel, const int64_t *first, const int64_t *count);
/* Fills the view with the box that starts at `first`. Its last uploads may still be queued. */
vxm_status vxm_load_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                        vxm_error *error);
/* Returns once the view may be overwritten. */
vxm_status vxm_store_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                         vxm_error *error);

#endif
