#include "run/worker.h"

#include <stdlib.h>
#include <string.h>

vxm_status vxm_worker_create(vxm_device *device, vxm_worker **worker, vxm_error *error)
{
    *worker = calloc(1, sizeof **worker);
    if (!*worker) {
        device->ops->close(device);
        return VXM_FAIL_MEMORY(error);
    }
    (*worker)->device = device;
    (*worker)->free_at_start = device->ops->free_bytes(device);
    return VXM_OK;
}

static void release_buffer(vxm_worker *worker, int b)
{
    if (worker->sizes[b])
        worker->device->ops->release(worker->device, worker->buffers[b], worker->sizes[b]);
    worker->buffers[b] = NULL;
    worker->sizes[b] = 0;
    if (b == VXM_TABLES)
        worker->table_bytes = 0;
    if (b == VXM_SCRATCH)
        worker->indices.valid = false;
}

static void release_ring(vxm_device *device, vxm_ring *ring)
{
    if (ring->capacity)
        device->ops->release_staging(device, &ring->staging);
    ring->capacity = 0;
}

void vxm_worker_release(vxm_worker *worker)
{
    for (int b = 0; b < VXM_BUFFER_COUNT; b++)
        release_buffer(worker, b);
    release_ring(worker->device, &worker->uploads);
    release_ring(worker->device, &worker->downloads);
}

static void release_fences(vxm_device *device, void **fences, int count)
{
    for (int i = 0; i < count; i++)
        if (fences[i])
            device->ops->release_fence(device, fences[i]);
}

void vxm_worker_free(vxm_worker *worker)
{
    vxm_worker_release(worker);
    release_fences(worker->device, worker->uploads.fences, VXM_RING_BLOCKS);
    release_fences(worker->device, worker->downloads.fences, VXM_RING_BLOCKS);
    release_fences(worker->device, worker->loaded, 2);
    worker->device->ops->close(worker->device);
    free(worker->tables);
    free(worker);
}

void vxm_worker_holding(const vxm_worker *worker, const vxm_requirement *requirement,
                        int64_t *device_bytes, int64_t *host_bytes)
{
    static const vxm_requirement nothing;
    if (!requirement)
        requirement = &nothing;
    *device_bytes = 0;
    for (int b = 0; b < VXM_BUFFER_COUNT; b++)
        *device_bytes += vxm_max(worker->sizes[b], requirement->buffers[b]);
    *host_bytes =
        (worker->device->spends_host_memory ? *device_bytes : 0) +
        VXM_RING_BLOCKS * (vxm_max(worker->uploads.capacity, requirement->upload_block) +
                           vxm_max(worker->downloads.capacity, requirement->download_block));
}

static vxm_status provide_ring(vxm_device *device, vxm_ring *ring, int64_t block, vxm_error *error)
{
    ring->block = block;
    if (block <= ring->capacity)
        return VXM_OK;
    release_ring(device, ring);
    VXM_TRY(device->ops->allocate_staging(device, block * VXM_RING_BLOCKS, &ring->staging, error));
    ring->capacity = block;
    return VXM_OK;
}

vxm_status vxm_worker_provide(vxm_worker *worker, const vxm_requirement *requirement,
                              bool *staging_failed, vxm_error *error)
{
    vxm_device *device = worker->device;
    *staging_failed = false;
    for (int b = 0; b < VXM_BUFFER_COUNT; b++) {
        if (requirement->buffers[b] <= worker->sizes[b])
            continue;
        release_buffer(worker, b);
        VXM_TRY(device->ops->allocate(device, requirement->buffers[b], &worker->buffers[b], error));
        worker->sizes[b] = requirement->buffers[b];
    }
    *staging_failed = true;
    VXM_TRY(provide_ring(device, &worker->uploads, requirement->upload_block, error));
    return provide_ring(device, &worker->downloads, requirement->download_block, error);
}

vxm_status vxm_worker_send_tables(vxm_worker *worker, const vxm_pass *pass, vxm_error *error)
{
    vxm_device *device = worker->device;
    const size_t bytes = (size_t)pass->table_bytes;
    if (device->runs_on_host || !bytes)
        return VXM_OK;
    char *tables = calloc(1, bytes);
    if (!tables)
        return VXM_FAIL_MEMORY(error);
    for (int s = 0; s < pass->stage_count; s++) {
        const vxm_stage *stage = &pass->stages[s];
        const vxm_node *node = &stage->node;
        /* An earlier job may have left the node's flag set in the device's copy. */
        if (node->refusal)
            worker->table_bytes = 0;
        memcpy(tables + stage->program_offset, node->program,
               (size_t)node->op_count * sizeof(vxm_op));
        /* The device's copy of a tally has to start from 0 again. */
        if (node->tally_count)
            worker->table_bytes = 0;
        if (node->table)
            memcpy(tables + stage->table_offset, node->table, (size_t)node->table_bytes);
    }
    const bool sent =
        worker->table_bytes == pass->table_bytes && memcmp(worker->tables, tables, bytes) == 0;
    free(worker->tables);
    worker->tables = tables;
    if (sent)
        return VXM_OK;
    worker->table_bytes = 0;
    VXM_TRY(device->ops->upload(device, worker->buffers[VXM_TABLES], 0, tables, pass->table_bytes,
                                error));
    VXM_TRY(device->ops->finish(device, VXM_UPLOAD, error));
    worker->table_bytes = pass->table_bytes;
    return VXM_OK;
}
