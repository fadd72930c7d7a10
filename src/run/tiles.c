/* Choosing the tiles of one pass within the caps, and getting its buffers. */
#include <string.h>

#include "run/execution.h"

#define MAX_READ_AHEAD (128 * VXM_MIB)

enum { SPARED_FROM = 8 };

/* How many threads of `thread_bytes` each worker may use, with their cost taken from the
 * constraints. */
static int afford_threads(const vxm_context *context, vxm_constraints *constraints,
                          int64_t thread_bytes)
{
    const int64_t each = vxm_size_mul(thread_bytes, constraints->worker_count);
    const int64_t thread_count = vxm_clamp(
        (VXM_FREE_THREAD_BYTES + context->memory / 8) / vxm_max(each, 1), 1, context->threads);
    constraints->host_memory -= vxm_clamp(vxm_size_mul(each, thread_count) - VXM_FREE_THREAD_BYTES,
                                          0, constraints->host_memory);
    return (int)thread_count;
}

static int64_t thread_bytes_of(const vxm_endpoint *feed)
{
    return feed->reader ? feed->reader->thread_bytes : 0;
}

/* Where a codec has taken most of the cap, that is the cause to name, and not the tiles. */
static void blame_codec(const vxm_execution *self, const vxm_task *task, int64_t read_bytes,
                        int64_t write_bytes, vxm_error *error)
{
    const int64_t needed = vxm_max(read_bytes, write_bytes) * self->plan->constraints.worker_count;
    if (needed - VXM_FREE_THREAD_BYTES < self->context->memory / 2)
        return;
    int costliest = 0;
    for (int f = 0; f < self->plan->pass.feed_count; f++)
        if (thread_bytes_of(&self->run.feeds[f]) > thread_bytes_of(&self->run.feeds[costliest]))
            costliest = f;
    if (read_bytes > write_bytes)
        vxm_set_message(
            error,
            "%s: decoding its strips, tiles or chunks takes %s: raise --memory above that, or "
            "save it with smaller ones",
            vxm_facts_of(self->plan->pass.feeds[costliest].stored)->name,
            vxm_size_string(needed).text);
    for (int t = 0; t < task->target_count && read_bytes <= write_bytes; t++) {
        const int output = task->outputs[t];
        const vxm_writer *writer = output < 0 ? NULL : self->outputs[output].endpoint.writer;
        if (writer && writer->codec_bytes)
            vxm_set_message(error,
                            "%s: compressing it takes %s: raise --memory above that, or choose a "
                            "lower level or smaller chunks",
                            self->job->outputs[output].sink->path, vxm_size_string(needed).text);
    }
}

static int64_t state_bytes(const vxm_task *task)
{
    int64_t bytes = 0;
    for (int t = 0; t < task->target_count; t++)
        bytes += task->targets[t]->node->reduction.state_bytes;
    return bytes;
}

int64_t vxm_memory_held(const vxm_execution *self)
{
    int64_t small = 0;
    for (int v = 0; v < self->job->graph.value_count; v++) {
        const vxm_value *value = self->job->graph.values[v];
        small += value->data && value->kind != VXM_IMAGE_VALUE ? value->bytes : 0;
    }
    return self->stored_bytes[VXM_IN_HOST_MEMORY] +
           self->device_set.workers[0]->device->spends_host_memory *
               self->stored_bytes[VXM_IN_DEVICE_MEMORY] +
           vxm_max(0, small - VXM_FREE_THREAD_BYTES);
}

/* The host's memory that is not for tiles. The states of global reductions are merged there. */
static int64_t memory_taken(const vxm_execution *self, const vxm_task *task,
                            const vxm_device_set *devices)
{
    const int copies = devices->count > 1 || self->link.cluster ? 2 : 1;
    int64_t waiting = 0;
    for (int i = 0; i < self->job->output_count; i++) {
        const vxm_writer *writer = self->outputs[i].endpoint.writer;
        waiting += writer ? writer->waiting_bytes : 0;
    }
    return vxm_memory_held(self) + waiting +
           vxm_max(0, state_bytes(task) * copies - VXM_FREE_THREAD_BYTES);
}

/* No smaller tile shrinks the state of a global reduction. */
static void blame_state(const vxm_execution *self, const vxm_task *task,
                        const vxm_device_set *devices, vxm_error *error)
{
    int64_t needed = memory_taken(self, task, devices);
    for (int w = 0; w < devices->count; w++)
        needed += devices->workers[w]->device->spends_host_memory * state_bytes(task);
    const long long enough = needed / VXM_MIB + 2;
    if (state_bytes(task) > VXM_MIB / 2 && enough * VXM_MIB > self->context->memory)
        vxm_set_message(error,
                        "%s: its counting tables do not fit the memory cap: raise --memory to "
                        "at least %lldM, or ask for fewer bins, percentiles, groups or images",
                        task->targets[0]->node->step, enough);
}

static void share_among_ranks(vxm_execution *self, const vxm_task *task)
{
    vxm_constraints *constraints = &self->plan->constraints;
    const vxm_pass *pass = &self->plan->pass;
    self->run.link =
        (vxm_link){vxm_is_shared(self, task) ? self->link.cluster : NULL, self->link.stop};
    constraints->rank_count = vxm_rank_count(&self->run.link);
    memcpy(constraints->largest_tile, pass->domain, sizeof constraints->largest_tile);
    const bool has_one_writer = constraints->rank_count > 1 && !self->writes_in_parallel;
    vxm_find_unit(self->run.results, has_one_writer ? 0 : pass->result_count, pass->domain,
                  constraints->unit);
}

/* Returns the memory that each reading thread may hold. */
static int64_t connect_feeds(vxm_execution *self, bool spills)
{
    const vxm_pass *pass = &self->plan->pass;
    int64_t bytes = 0;
    for (int f = 0; f < pass->feed_count; f++) {
        const vxm_feed *feed = &pass->feeds[f];
        vxm_endpoint *endpoint = &self->run.feeds[f];
        *endpoint = feed->is_from_store || vxm_kind_of(feed->stored) == VXM_STACK
                        ? self->stores[feed->stored->id].endpoint
                        : vxm_endpoint_of_source(feed->stored);
        endpoint->writer = NULL;
        const vxm_endpoint_traits traits = vxm_traits_of(endpoint);
        self->plan->constraints.feeds[f] = vxm_traits_of_feed(&traits, feed, spills);
        endpoint->image = vxm_image_moved(&endpoint->image, feed->places);
        bytes = vxm_size_add(bytes, thread_bytes_of(endpoint));
    }
    return bytes;
}

/* Returns the memory that each writing thread may hold. Results are written one after the other, so
 * only what their codecs keep adds up. */
static int64_t connect_results(vxm_execution *self)
{
    int64_t bytes = 0, usual = 0;
    for (int r = 0; r < self->plan->pass.result_count; r++) {
        const vxm_endpoint *result = &self->run.results[r];
        self->plan->constraints.results[r] = vxm_traits_of(result);
        if (self->plan->constraints.results[r].place == VXM_IN_STREAM)
            usual = VXM_WRITER_THREAD_BYTES;
        bytes += self->plan->constraints.results[r].thread_bytes;
    }
    return vxm_max(bytes, usual);
}

static bool can_read_into_result(const vxm_plan *plan)
{
    const vxm_pass *pass = &plan->pass;
    const vxm_constraints *constraints = &plan->constraints;
    bool can = pass->stage_count == 1 && pass->stages->node.op == &vxm_copy_operator &&
               pass->result_count == 1 && constraints->feeds->place == VXM_IN_STREAM &&
               constraints->results->fillable;
    for (int w = 0; w < constraints->worker_count; w++)
        can &= constraints->workers[w].device->runs_on_host &&
               constraints->workers[w].device->in_host_memory;
    return can;
}

vxm_status vxm_plan_pass(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    const vxm_device_set *devices = &self->pass_devices;
    const vxm_context *context = self->context;
    vxm_constraints *constraints = &self->plan->constraints;
    vxm_pass_clear(&self->plan->pass);
    VXM_TRY(vxm_pass_init(&self->plan->pass, &self->cone, task->targets, task->target_count,
                          self->list.decisions, error));
    vxm_context_budgets(context, devices, self->budgets);
    self->budgets[0].memory -= self->stored_bytes[VXM_IN_DEVICE_MEMORY];
    *constraints = (vxm_constraints){
        .workers = self->budgets,
        .worker_count = devices->count,
        .host_memory = vxm_max(0, context->memory - memory_taken(self, task, devices)),
        .compute_threads = context->threads};
    const int64_t read_bytes = connect_feeds(self, task->spills),
                  write_bytes = connect_results(self);
    constraints->reads_into_result = can_read_into_result(self->plan);
    for (int f = 0; f < self->plan->pass.feed_count; f++)
        if (constraints->feeds[f].is_remote)
            constraints->read_ahead =
                vxm_min(MAX_READ_AHEAD, constraints->host_memory / 8 / devices->count);
    /* Once for the chunks of a store, and once for the blocks of single files. */
    constraints->host_memory -= constraints->read_ahead * (devices->count + 1);
    constraints->read_threads = afford_threads(context, constraints, read_bytes);
    self->run.write_threads = afford_threads(context, constraints, write_bytes);
    if (write_bytes)
        self->commit_threads = (int)vxm_min(self->commit_threads, self->run.write_threads);
    /* Threads that wait for a GPU spin, and a reader that lost its core to one stalls a block. */
    if (!devices->workers[0]->device->in_host_memory && constraints->read_threads > SPARED_FROM)
        constraints->read_threads = (int)vxm_min(constraints->read_threads, context->threads - 2);
    self->run.workers = devices->workers;
    share_among_ranks(self, task);
    const vxm_status status = vxm_choose_tiles(self->plan, error);
    if (status != VXM_OK) {
        blame_state(self, task, devices, error);
        blame_codec(self, task, read_bytes, write_bytes, error);
    }
    return status;
}

/* Gets every worker its buffers. After a failure, lowers the limit that proved too high. */
static vxm_status try_to_provide(vxm_execution *self, vxm_error *error)
{
    const vxm_device_set *devices = &self->pass_devices;
    vxm_plan *plan = self->plan;
    vxm_context_make_room(self->context, devices, plan);
    for (int w = 0; w < devices->count; w++) {
        vxm_requirement requirement;
        bool staging_failed;
        vxm_measure_requirement(&plan->pass, &plan->constraints, &plan->extents, w, &requirement);
        const vxm_status status =
            vxm_worker_provide(devices->workers[w], &requirement, &staging_failed, error);
        if (status == VXM_OK)
            continue;
        vxm_worker_release(devices->workers[w]);
        vxm_worker *worker = devices->workers[w];
        /* Another program may have filled the card since it was opened. */
        if (worker->is_optional && status == VXM_ERROR_MEMORY && !staging_failed)
            worker->free_at_start = worker->device->ops->free_bytes(worker->device);
        if ((status == VXM_ERROR_DEVICE || vxm_is_crowded(self->context, devices, worker)) &&
            devices->count > 1) {
            const vxm_error why = *error;
            VXM_TRY(vxm_warn_of_loss(&self->job->warnings, devices->workers[w], &why, error));
            vxm_drop_worker(self, w--);
            continue;
        }
        if (staging_failed)
            plan->constraints.host_memory =
                vxm_min(plan->constraints.host_memory, requirement.host_bytes * devices->count) / 2;
        else
            self->budgets[w].memory = requirement.device_bytes / 2;
        return status;
    }
    return VXM_OK;
}

static vxm_status provide(vxm_execution *self, vxm_error *error)
{
    vxm_error why;
    vxm_status status = try_to_provide(self, &why);
    if (status == VXM_ERROR_MEMORY)
        VXM_TRY(
            vxm_strings_add(&self->job->warnings, error, "%s: took smaller tiles", why.message));
    while (status == VXM_ERROR_MEMORY && vxm_choose_tiles(self->plan, NULL) == VXM_OK)
        status = try_to_provide(self, &why);
    return status == VXM_OK ? VXM_OK : VXM_FAIL(error, status, "%s", why.message);
}

/* Ranks may differ in devices and memory, but must number the same tiles. */
vxm_status vxm_provide_buffers(vxm_execution *self, vxm_error *error)
{
    for (;;) {
        bool agreed;
        VXM_TRY(provide(self, error));
        VXM_TRY(vxm_compare_tiles(self, &agreed, error));
        if (agreed)
            return VXM_OK;
        VXM_TRY(vxm_choose_tiles(self->plan, error));
    }
}
