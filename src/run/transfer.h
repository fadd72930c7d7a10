/* Moving one box between an endpoint and a worker's memory. */
#ifndef VXM_RUN_TRANSFER_H
#define VXM_RUN_TRANSFER_H

#include "run/endpoints.h"
#include "run/worker.h"

typedef struct vxm_channel {
    const vxm_endpoint *endpoint;
    const vxm_feed *feed; /* NULL for a result */
    vxm_route route;
    vxm_worker *worker;
    vxm_site site;
    bool is_one_way; /* little comes back for what is sent */
} vxm_channel;

/* How far a box has been stored. Writers take each voxel once, so whoever makes the box again after
 * a failure must leave that part out. */
typedef struct vxm_write_progress {
    int64_t blocks, block_voxels; /* the first so many, of a cut into blocks of that size */
    bool is_unknown;
} vxm_write_progress;

/* The box of an array that starts at `first`, as the pass indexes it. */
vxm_view vxm_channel_view(const vxm_channel *channel, const int64_t *first, const int64_t *count);
/* Fills the view with the box that starts at `first`. Its last uploads may still be queued. */
vxm_status vxm_load_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                        vxm_error *error);
/* Stores what `stored` lacks, and keeps that up to date. Returns once the view may be overwritten.
 */
vxm_status vxm_store_box(const vxm_channel *channel, const int64_t *first, const vxm_view *view,
                         vxm_write_progress *stored, vxm_error *error);

#endif
