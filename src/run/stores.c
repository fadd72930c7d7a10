/* The images that one pass writes for later ones. A store has all six axes in their usual order,
 * and holds only the box that the job needs. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/lineage.h"
#include "graph/sweep.h"
#include "io/layout/run_store.h"
#include "run/execution.h"

static vxm_image stored_image(const vxm_execution *self, const vxm_value *value)
{
    vxm_image_info info = {sizeof info, value->image->type, VXM_AXES, .axes = "ptczyx"};
    memcpy(info.shape, self->list.decisions[value->id].box.count, sizeof info.shape);
    return vxm_image_from_info(&info);
}

static void lay_out_array(vxm_store *store, void *data, vxm_memory_kind memory)
{
    vxm_array *array = &store->resident.array;
    *array = (vxm_array){.data = data, .memory = memory};
    vxm_dense_strides(VXM_AXES, store->endpoint.image.shape,
                      vxm_item_bytes(store->endpoint.image.type), array->strides);
    store->endpoint.resident = &store->resident;
}

/* The worker first gives up the buffers of earlier passes, if they are in the way. */
static bool open_on_device(vxm_execution *self, vxm_store *store, int64_t bytes)
{
    vxm_worker *worker = self->device_set.workers[0];
    vxm_device *device = worker->device;
    int64_t held, held_on_host;
    vxm_worker_holding(worker, NULL, &held, &held_on_host);
    vxm_context_budgets(self->context, &self->device_set, self->budgets);
    if (held + self->stored_bytes[VXM_IN_DEVICE_MEMORY] + bytes > self->budgets[0].memory)
        vxm_worker_release(worker);
    void *memory;
    if (device->ops->allocate(device, bytes, &memory, NULL) != VXM_OK)
        return false;
    store->device = device;
    /* The transfers take any array that is marked so for one in the worker's own memory. */
    lay_out_array(store, memory, VXM_MEMORY_CUDA);
    /* A dry run writes little of it, and later passes must not take the rest for labels. */
    const vxm_site site = {.device = device, .queue = VXM_COMPUTE};
    for (int64_t done = 0; self->job->is_dry_run && done + 4 <= bytes; done += VXM_GIB)
        vxm_clear_bytes(&site, memory, done, vxm_min(VXM_GIB, bytes - done), NULL);
    return true;
}

static vxm_status open_memory_store(vxm_store *store, vxm_error *error)
{
    const int64_t bytes = vxm_image_size(&store->endpoint.image);
    void *data = calloc(1, (size_t)bytes);
    if (!data)
        return VXM_FAIL_MEMORY(error);
    vxm_prefer_huge_pages(data, bytes);
    lay_out_array(store, data, VXM_MEMORY_HOST);
    const vxm_image_info info = vxm_image_to_info(&store->endpoint.image);
    VXM_TRY(vxm_array_reader(&info, &store->resident.array, &store->endpoint.reader, error));
    return vxm_array_writer(&info, &store->resident.array, &store->endpoint.writer, error);
}

/* Sweeps that go on until they are settled write a voxel more than once. */
static bool is_stored_as_runs(const vxm_execution *self, const vxm_value *value)
{
    const vxm_sweeps *sweeps = value->node->sweeps;
    return self->list.decisions[value->id].location != VXM_IN_HOST_MEMORY &&
           vxm_meaning_of(value) & (VXM_IS_MASK | VXM_IS_LABELS) &&
           vxm_item_bytes(value->image->type) <= 4 &&
           !(sweeps && sweeps->order == VXM_UNTIL_SETTLED);
}

vxm_status vxm_open_store(vxm_execution *self, const vxm_task *task, const vxm_value *value,
                          vxm_error *error)
{
    vxm_store *store = &self->stores[value->id];
    /* vxm_retire_store has left it one. */
    if (store->is_open)
        return VXM_OK;
    *store = (vxm_store){.endpoint.image = stored_image(self, value),
                         .location = self->list.decisions[value->id].location,
                         .is_open = true};
    const int64_t bytes = vxm_image_size(&store->endpoint.image);
    /* Another program may have taken the card's memory since the job was planned. */
    if (store->location == VXM_IN_DEVICE_MEMORY && !self->explanation &&
        !open_on_device(self, store, bytes))
        store->location = VXM_ON_DISK;
    self->stored_bytes[store->location] += bytes;
    /* A plan that is only explained needs to know of an array just that it is one. */
    if (self->explanation && store->location != VXM_ON_DISK)
        lay_out_array(store, store,
                      store->location == VXM_IN_HOST_MEMORY ? VXM_MEMORY_HOST : VXM_MEMORY_CUDA);
    if (self->explanation || store->location == VXM_IN_DEVICE_MEMORY ||
        vxm_is_kept(self, task, value))
        return VXM_OK;
    if (store->location == VXM_IN_HOST_MEMORY)
        return open_memory_store(store, error);
    const vxm_image_info info = vxm_image_to_info(&store->endpoint.image);
    return (is_stored_as_runs(self, value) ? vxm_run_store_open : vxm_spill_open)(
        vxm_scratch_folder(self).text, &info, &store->endpoint.writer, &store->endpoint.reader,
        error);
}

typedef struct stack_reader {
    vxm_reader reader;
    vxm_reader *frames[];
} stack_reader;

static vxm_status read_frames(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    vxm_box within = *box;
    within.start[VXM_Z] = 0;
    within.count[VXM_Z] = 1;
    for (int64_t i = 0; i < box->count[VXM_Z]; i++) {
        vxm_reader *frame =
            ((stack_reader *)reader)->frames[box->start[VXM_Z] + i * box->step[VXM_Z]];
        VXM_TRY(frame->ops->read(frame, &within, (char *)data + i * strides[VXM_Z], strides,
                                 threads, error));
    }
    return VXM_OK;
}

static void close_frames(vxm_reader *reader)
{
    free(reader);
}

vxm_status vxm_open_stack(vxm_execution *self, const vxm_node *stack, vxm_error *error)
{
    static const vxm_reader_ops ops = {.read = read_frames, .close = close_frames};
    stack_reader *made = calloc(1, sizeof *made + (size_t)stack->need_count * sizeof(vxm_reader *));
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->reader = (vxm_reader){.ops = &ops, .chunk = {1, 1, 1, 1, 1, 1}};
    for (int n = 0; n < stack->need_count; n++)
        made->frames[n] = self->stores[stack->needs[n]->id].endpoint.reader;
    vxm_image image = stored_image(self, stack->results[0]);
    memcpy(image.shape, stack->out.shape, sizeof image.shape);
    self->stores[stack->results[0]->id] =
        (vxm_store){.endpoint = {.reader = &made->reader, .image = image},
                    .location = VXM_ON_DISK,
                    .is_open = true};
    return VXM_OK;
}

void vxm_close_store(vxm_execution *self, const vxm_value *value)
{
    vxm_store *store = &self->stores[value->id];
    if (!store->is_open)
        return;
    const int64_t bytes = vxm_image_size(&store->endpoint.image);
    self->stored_bytes[store->location] -= bytes;
    if (store->endpoint.writer)
        store->endpoint.writer->ops->close(store->endpoint.writer);
    vxm_reader_free(store->endpoint.reader);
    if (store->device)
        store->device->ops->release(store->device, store->resident.array.data, bytes);
    else if (!self->explanation)
        free(store->resident.array.data);
    *store = (vxm_store){.is_open = false};
}

/* The next value of the same size that is to be stored in the same place, and has no store yet.
 * Others may come first only while there is room for them beside `value`. */
static const vxm_value *find_heir(const vxm_execution *self, const vxm_task *task,
                                  const vxm_value *value)
{
    const vxm_decision *decisions = self->list.decisions, *own = &decisions[value->id];
    int64_t room = own->location == VXM_ON_DISK
                       ? 0
                       : self->list.room_on_host - self->stored_bytes[own->location];
    for (task++; task < self->list.tasks + self->list.count; task++) {
        /* On the disk, sweeps need room for their faces. */
        if (vxm_is_sweep(task) && own->location == VXM_ON_DISK)
            return NULL;
        for (int t = 0; t < task->target_count && (!task->host || vxm_is_sweep(task)); t++) {
            const vxm_value *next = task->targets[t];
            if (!vxm_is_store(task, t) || decisions[next->id].location != own->location ||
                self->stores[next->id].is_open)
                continue;
            const bool is_alike =
                vxm_item_bytes(next->image->type) == vxm_item_bytes(value->image->type) &&
                !memcmp(decisions[next->id].box.count, own->box.count, sizeof own->box.count);
            if (is_alike && !task->spills && !is_stored_as_runs(self, next) &&
                !vxm_is_kept(self, task, next))
                return next;
            if ((room -= vxm_stored_bytes(next, decisions)) < 0)
                return NULL;
        }
    }
    return NULL;
}

/* The first touch of fresh pages, in memory or in a file, can take longer than all the work of an
 * iteration. A dry run needs stores of zeros. */
void vxm_retire_store(vxm_execution *self, const vxm_task *task, const vxm_value *value)
{
    vxm_store *store = &self->stores[value->id];
    const bool can_be_reused = store->endpoint.writer && !is_stored_as_runs(self, value) &&
                               store->location == self->list.decisions[value->id].location &&
                               !self->job->is_dry_run;
    const vxm_value *heir = can_be_reused ? find_heir(self, task, value) : NULL;
    if (!heir) {
        vxm_close_store(self, value);
        return;
    }
    vxm_store *next = &self->stores[heir->id];
    *next = *store;
    next->endpoint.image.type = next->endpoint.reader->info.type = heir->image->type;
    next->endpoint.resident = store->endpoint.resident ? &next->resident : NULL;
    *store = (vxm_store){.is_open = false};
}

vxm_endpoint vxm_endpoint_of_source(const vxm_value *value)
{
    const vxm_source *source = vxm_facts_of(value)->source;
    return (vxm_endpoint){source->reader, NULL, &source->resident, *value->image};
}
