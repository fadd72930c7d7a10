/* What a pass or a store would cost. */
#include <stdlib.h>
#include <string.h>

#include "plan/planning.h"

#define TINY_IMAGE (4 * VXM_MIB)
/* Allocating on a card takes longer than moving less than this over the bus. */
#define SMALLEST_DEVICE_STORE (16 * VXM_MIB)
#define AMPLE_FOR_TRANSFERS (3 * VXM_GIB)

/* In nanoseconds, by vxm_location. A first write also faults the pages in. */
static const double writing_a_byte[] = {0.001, 0.25, 0.8}, reading_a_byte[] = {0.001, 0.05, 0.4};
#define DECODING_A_BYTE 4.0
#define OPENING_A_STORE 200e3

bool vxm_is_tiny(const vxm_planning *self, const vxm_cone *cone)
{
    int64_t largest = 0, memory = self->resources->memory;
    for (int w = 0; w < self->resources->worker_count; w++)
        memory = vxm_min(memory, self->resources->workers[w].memory);
    for (int n = 0; n < cone->node_count; n++)
        largest = vxm_max(largest, vxm_product(cone->nodes[n]->out.shape, VXM_AXES));
    for (int r = 0; r < cone->read_count; r++)
        largest = vxm_max(largest, vxm_product(cone->reads[r]->image->shape, VXM_AXES));
    return largest <= vxm_min(TINY_IMAGE, memory / 64) / (int64_t)sizeof(double);
}

/* Beside devices that have their own memory, passes need the host's only for staging and codecs. */
static int64_t room_on_host(const vxm_resources *resources)
{
    bool computes_on_host = false;
    for (int w = 0; w < resources->worker_count; w++)
        computes_on_host |= resources->workers[w].device->spends_host_memory;
    const int64_t spare = vxm_min(resources->memory / 2, resources->memory - AMPLE_FOR_TRANSFERS);
    return vxm_max(resources->memory / VXM_STORE_SHARE, computes_on_host ? 0 : spare);
}

void vxm_room_for_stores(const vxm_resources *resources, int64_t *room)
{
    /* Every worker may need every part of a store, so only a lone one keeps it on its device. */
    const vxm_budget *worker = resources->workers;
    const bool is_alone = resources->worker_count == 1 && resources->rank_count == 1;
    const bool has_own_memory =
        !worker->device->spends_host_memory || (resources->seed && !worker->device->in_host_memory);
    room[VXM_IN_DEVICE_MEMORY] =
        is_alone && has_own_memory
            ? vxm_min(worker->memory / VXM_STORE_SHARE, worker->device->largest_allocation)
            : 0;
    room[VXM_IN_HOST_MEMORY] = room_on_host(resources);
}

vxm_location vxm_location_for(const vxm_planning *self, int64_t bytes, const int64_t *room)
{
    if (bytes <= room[VXM_IN_DEVICE_MEMORY] &&
        (bytes >= SMALLEST_DEVICE_STORE || bytes > room[VXM_IN_HOST_MEMORY] ||
         self->resources->seed))
        return VXM_IN_DEVICE_MEMORY;
    return bytes <= room[VXM_IN_HOST_MEMORY] ? VXM_IN_HOST_MEMORY : VXM_ON_DISK;
}

static vxm_location likely_location(const vxm_planning *self, const vxm_value *value)
{
    int64_t room[2];
    vxm_room_for_stores(self->resources, room);
    return self->decisions[value->id].reason == VXM_SPILLED
               ? VXM_ON_DISK
               : vxm_location_for(self, vxm_stored_bytes(value, self->decisions), room);
}

static vxm_endpoint_traits store_traits(const vxm_planning *self, const vxm_value *value)
{
    static const vxm_place places[] = {VXM_IN_DEVICE_ARRAY, VXM_IN_HOST_ARRAY, VXM_IN_STREAM};
    const vxm_location location = likely_location(self, value);
    return (vxm_endpoint_traits){.place = places[location],
                                 .addressable = location != VXM_ON_DISK,
                                 .chunk = {1, 1, 1, 1, 1, 1},
                                 .sequential_chunk = {1, 1, 1, 1, 1, 1}};
}

static vxm_endpoint_traits read_traits(const vxm_planning *self, const vxm_value *value)
{
    return vxm_kind_of(value) == VXM_SOURCE && !self->decisions[value->id].reason
               ? self->resources->sources[value->id]
               : store_traits(self, value);
}

static vxm_location location_of(vxm_place place)
{
    return place == VXM_IN_DEVICE_ARRAY ? VXM_IN_DEVICE_MEMORY
           : place == VXM_IN_HOST_ARRAY ? VXM_IN_HOST_MEMORY
                                        : VXM_ON_DISK;
}

double vxm_writing_nanoseconds(const vxm_planning *self, const vxm_value *value)
{
    return OPENING_A_STORE + (double)vxm_stored_bytes(value, self->decisions) *
                                 writing_a_byte[likely_location(self, value)];
}

double vxm_reading_nanoseconds(const vxm_planning *self, const vxm_value *value)
{
    const vxm_endpoint_traits traits = read_traits(self, value);
    return (double)vxm_image_size(value->image) *
           (reading_a_byte[location_of(traits.place)] +
            traits.compressed * DECODING_A_BYTE / self->resources->threads);
}

static void constrain(const vxm_planning *self, const vxm_task *task, vxm_plan *plan)
{
    const vxm_resources *resources = self->resources;
    const vxm_pass *pass = &plan->pass;
    vxm_constraints *constraints = &plan->constraints;
    *constraints = (vxm_constraints){.workers = resources->workers,
                                     .worker_count = resources->worker_count,
                                     .host_memory = resources->memory - room_on_host(resources),
                                     .compute_threads = resources->threads,
                                     .read_threads = resources->threads,
                                     .rank_count = task->spills ? 1 : resources->rank_count,
                                     .unit = {1, 1, 1, 1, 1, 1}};
    memcpy(constraints->largest_tile, pass->domain, sizeof pass->domain);
    for (int f = 0; f < pass->feed_count; f++) {
        const vxm_value *stored = pass->feeds[f].stored;
        const vxm_endpoint_traits traits =
            task->spills ? resources->sources[stored->id] : read_traits(self, stored);
        constraints->feeds[f] = vxm_traits_of_feed(&traits, &pass->feeds[f], task->spills);
    }
    for (int t = 0, r = 0; t < task->target_count; t++)
        if (task->targets[t]->kind == VXM_IMAGE_VALUE)
            constraints->results[r++] = task->outputs[t] < 0 ? store_traits(self, task->targets[t])
                                                             : resources->outputs[task->outputs[t]];
    int64_t reading = 0, writing = 0;
    for (int f = 0; f < pass->feed_count; f++)
        reading = vxm_size_add(reading, constraints->feeds[f].thread_bytes);
    for (int r = 0; r < pass->result_count; r++)
        writing += constraints->results[r].thread_bytes;
    /* A codec that leaves too little for one pass leaves too little for any, and is named later. */
    const int64_t charged =
        vxm_max(0, vxm_size_mul(reading, resources->worker_count) - VXM_FREE_THREAD_BYTES) +
        vxm_max(0, writing * resources->worker_count - VXM_FREE_THREAD_BYTES);
    if (pass->branches || charged < constraints->host_memory)
        constraints->host_memory = vxm_max(0, constraints->host_memory - charged);
}

bool vxm_try_pass(vxm_planning *self, const vxm_task *task, vxm_trial *trial)
{
    *trial = (vxm_trial){0, 0, 0};
    vxm_plan *plan = self->trial;
    vxm_pass_clear(&plan->pass);
    if (vxm_pass_init(&plan->pass, &self->cone, task->targets, task->target_count, self->decisions,
                      NULL) != VXM_OK)
        return false;
    if (vxm_is_tiny(self, &self->cone))
        return true;
    constrain(self, task, plan);
    if (vxm_choose_tiles(plan, NULL) != VXM_OK)
        return false;
    /* The tile search leaves out the disk's own speed, which no choice of tiles changes much. */
    const bool reads_disk = plan->constraints.feeds[0].place == VXM_IN_STREAM;
    *trial = (vxm_trial){plan->estimate.nanoseconds +
                             reads_disk * plan->estimate.read_bytes * reading_a_byte[VXM_ON_DISK],
                         plan->estimate.operations, plan->uncut.operations};
    /* The box round two distant crops of one image is mostly work that neither needs. The factor
     * allows for the halos of the crops. */
    if (plan->pass.branches)
        trial->necessary_operations =
            fmin(trial->necessary_operations,
                 4 * vxm_operations_once(&self->cone, task->targets, task->target_count,
                                         self->decisions, self->shares));
    return true;
}
