/* A worker: one opened device, and the buffers that it keeps from run to run. */
#ifndef VXM_RUN_WORKER_H
#define VXM_RUN_WORKER_H

#include "plan/budget.h"

/* Staging blocks that are used in turn. A block is free once its fence has passed. */
typedef struct vxm_ring {
    vxm_staging staging;
    int64_t capacity, block; /* of one block: what there is room for, and what this pass uses */
    void *fences[VXM_RING_BLOCKS];
    int next;
} vxm_ring;

typedef struct vxm_worker {
    vxm_device *device;
    bool is_optional; /* the job may leave it out */
    int64_t free_at_start;
    void *buffers[VXM_BUFFER_COUNT];
    int64_t sizes[VXM_BUFFER_COUNT];
    vxm_ring uploads, downloads;
    void *loaded[2]; /* the fences behind the uploads of the slabs in flight */
    char *tables;    /* what VXM_TABLES holds, so that a repeated run need not send it again */
    int64_t table_bytes;
    vxm_held_indices indices;
} vxm_worker;

/* Takes over the device, and closes it if this fails. */
vxm_status vxm_worker_create(vxm_device *device, vxm_worker **worker, vxm_error *error);
void vxm_worker_free(vxm_worker *worker);

/* What the worker would hold if it met this requirement, which may be NULL, and gave up nothing. */
void vxm_worker_holding(const vxm_worker *worker, const vxm_requirement *requirement,
                        int64_t *device_bytes, int64_t *host_bytes);
void vxm_worker_release(vxm_worker *worker);
/* Grows its buffers to the requirement. On failure, `*staging_failed` tells which memory ran out.
 */
vxm_status vxm_worker_provide(vxm_worker *worker, const vxm_requirement *requirement,
                              bool *staging_failed, vxm_error *error);
vxm_status vxm_worker_send_tables(vxm_worker *worker, const vxm_pass *pass, vxm_error *error);

static inline vxm_status vxm_await_fence(vxm_device *device, void *fence, vxm_error *error)
{
    return fence ? device->ops->wait(device, fence, error) : VXM_OK;
}

#endif
