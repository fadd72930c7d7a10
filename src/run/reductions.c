/* Fetching from the workers what is not an image: the states of global reductions, and flags. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/tally.h"
#include "run/worker_pipeline.h"

static vxm_status fetch_state(const vxm_pass_run *run, const vxm_worker *worker, int stage,
                              char *state, int64_t bytes, vxm_error *error)
{
    vxm_device *device = worker->device;
    const vxm_view view = vxm_global_state(run->plan, worker, stage);
    if (device->in_host_memory) {
        memcpy(state, vxm_view_at(&view, NULL), (size_t)bytes);
        return VXM_OK;
    }
    VXM_TRY(device->ops->download(device, state, view.memory, view.layout.offset, bytes, error));
    return device->ops->finish(device, VXM_DOWNLOAD, error);
}

static vxm_status copy_counts_on_device(const vxm_pass_run *run, int stage, int64_t count,
                                        void *array, vxm_error *error)
{
    const vxm_site site = {.device = run->workers[0]->device, .queue = VXM_DOWNLOAD};
    vxm_view from = vxm_global_state(run->plan, run->workers[0], stage);
    vxm_view_narrow(&from, VXM_X, from.count[VXM_X] - count, count);
    const vxm_view to = vxm_dense_view(array, 0, from.type, from.count);
    return vxm_copy_view(&site, &to, &from, error);
}

static void merge_states(const void *node, void *state, const void *other)
{
    ((const vxm_node *)node)->op->merge(node, state, other);
}

vxm_status vxm_merge_states(const vxm_pass_run *run, int stage, const vxm_sink *sink,
                            vxm_error *error)
{
    const int workers = run->plan->constraints.worker_count;
    const vxm_node *node = run->plan->pass.stages[stage].last;
    const int64_t counts = node->reduction.final_counts;
    vxm_value *state = node->results[0];
    state->bytes = node->reduction.state_bytes;
    if (counts && workers == 1 && sink && sink->resident.array.memory == VXM_MEMORY_CUDA &&
        sink->capacity >= counts) {
        VXM_TRY(copy_counts_on_device(run, stage, counts, sink->resident.array.data, error));
        state->bytes -= 8 * counts;
    }
    state->data = vxm_allocate_roomy_buffer(state->bytes);
    char *other = malloc(workers > 1 ? (size_t)state->bytes : 1);
    vxm_status status = state->data && other ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (int w = 0; w < workers && status == VXM_OK; w++) {
        status =
            fetch_state(run, run->workers[w], stage, w ? other : state->data, state->bytes, error);
        if (w && status == VXM_OK)
            merge_states(node, state->data, other);
    }
    free(other);
    VXM_TRY(status);
    return vxm_merge_over_ranks(&run->link, state->data, state->bytes, merge_states, node, error);
}

vxm_status vxm_deliver_counts(const vxm_worker *worker, const vxm_sink *sink,
                              vxm_measurements *found, vxm_error *error)
{
    const vxm_array *array = &sink->resident.array;
    if (found->table)
        return VXM_OK;
    const uint64_t *counts = found->each[0].counts;
    const int64_t count = found->each[0].bins * (int64_t)found->count;
    if (!array->data || !counts)
        return VXM_OK;
    if (count > sink->capacity)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the histogram has %lld counts, but their array has room for %lld",
                        (long long)count, (long long)sink->capacity);
    for (size_t group = 0; group < found->count; group++)
        found->each[group].counts = NULL;
    if (array->memory == VXM_MEMORY_HOST) {
        memcpy(array->data, counts, (size_t)count * sizeof *counts);
        return VXM_OK;
    }
    VXM_TRY(worker->device->ops->upload(worker->device, array->data, 0, counts, 8 * count, error));
    return worker->device->ops->finish(worker->device, VXM_UPLOAD, error);
}

static vxm_status fetch_tally(const vxm_pass_run *run, const vxm_stage *stage, vxm_error *error)
{
    const vxm_node *node = &stage->node;
    for (int w = 0; w < run->plan->constraints.worker_count; w++) {
        vxm_device *device = run->workers[w]->device;
        uint64_t counts[VXM_MAX_TALLY_COUNT];
        if (!node->tally_count || device->runs_on_host)
            continue;
        VXM_TRY(device->ops->download(device, counts, run->workers[w]->buffers[VXM_TABLES],
                                      stage->table_offset + vxm_tally_offset(node),
                                      node->tally->bytes, error));
        VXM_TRY(device->ops->finish(device, VXM_DOWNLOAD, error));
        for (int i = 0; i < node->tally_count; i++)
            vxm_tally_add(node, i, counts[i]);
    }
    return VXM_OK;
}

static vxm_status download_flag(const vxm_worker *worker, const vxm_stage *stage, int32_t *flag,
                                vxm_error *error)
{
    vxm_device *device = worker->device;
    VXM_TRY(device->ops->download(device, flag, worker->buffers[VXM_TABLES], stage->table_offset,
                                  sizeof *flag, error));
    return device->ops->finish(device, VXM_DOWNLOAD, error);
}

vxm_status vxm_check_refusals(const vxm_worker_pipeline *pipeline, vxm_error *error)
{
    const vxm_pass *pass = &pipeline->run->plan->pass;
    for (const vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count; stage++) {
        if (!stage->node.refusal)
            continue;
        int32_t flag = __atomic_load_n((const int32_t *)stage->node.table, __ATOMIC_RELAXED);
        if (!pipeline->worker->device->runs_on_host)
            VXM_TRY(download_flag(pipeline->worker, stage, &flag, error));
        if (flag)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: %s", stage->node.step,
                            stage->node.refusal);
    }
    return VXM_OK;
}

vxm_status vxm_fetch_flags(const vxm_pass_run *run, bool has_gaps, vxm_error *error)
{
    const vxm_pass *pass = &run->plan->pass;
    for (const vxm_stage *stage = pass->stages; stage < pass->stages + pass->stage_count; stage++) {
        VXM_TRY(fetch_tally(run, stage, error));
        int32_t *flag = stage->node.flag ? stage->node.table : NULL;
        if (flag && has_gaps)
            *flag = 1;
        for (int w = 0; flag && w < run->plan->constraints.worker_count; w++) {
            vxm_worker *worker = run->workers[w];
            if (worker->device->runs_on_host)
                continue;
            if (!*flag)
                VXM_TRY(download_flag(worker, stage, flag, error));
            /* The device's table may no longer be what was sent. */
            if (*flag)
                worker->table_bytes = 0;
        }
    }
    return VXM_OK;
}
