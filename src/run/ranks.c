/* What the ranks of a job tell each other between its passes. */
#include <stdlib.h>
#include <string.h>

#include "run/coordinator.h"
#include "run/execution.h"

/* A plan is explained by one rank alone. */
static bool has_company(const vxm_execution *self)
{
    return self->link.cluster && !self->explanation;
}

vxm_status vxm_await_ranks(vxm_execution *self, vxm_error *error)
{
    int64_t nothing = 0;
    return has_company(self) ? vxm_least_over_ranks(&self->link, &nothing, 1, error) : VXM_OK;
}

typedef struct greeting {
    uint64_t command, inputs, identity;
    int64_t skipped;
} greeting;

static greeting greeting_of(const vxm_execution *self)
{
    const vxm_job *job = self->job;
    greeting ours = {.command = vxm_hash_text(vxm_hash_text(1, vxm_version()), job->pipeline->text),
                     .identity = self->identity,
                     .skipped = self->report->skipped};
    for (int i = 0; i < job->output_count; i++)
        ours.command = vxm_hash_text(ours.command, job->outputs[i].sink->path);
    for (int i = 0; i < job->input_count; i++) {
        const vxm_image *image = job->inputs[i].value->image;
        ours.inputs = vxm_mix_hash(ours.inputs, job->sources[i]->reader->fingerprint);
        ours.inputs = vxm_hash_bytes(vxm_mix_hash(ours.inputs, image->type), image->shape,
                                     sizeof image->shape);
    }
    return ours;
}

vxm_status vxm_meet_ranks(vxm_execution *self, vxm_error *error)
{
    if (!has_company(self))
        return VXM_OK;
    const greeting ours = greeting_of(self);
    greeting leaders = ours;
    VXM_TRY(vxm_broadcast(&self->link, &leaders, sizeof leaders, error));
    if (leaders.command != ours.command)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "rank 0 has another pipeline, output or version of voxmill: start the same "
                        "command on every node");
    if (leaders.inputs != ours.inputs)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: rank 0 sees inputs of other sizes or times of change: read them from "
                        "a file system that all nodes share, or copy them with their times",
                        self->job->sources[0]->name);
    self->identity = leaders.identity;
    self->report->skipped = leaders.skipped;
    return VXM_OK;
}

vxm_status vxm_check_rank_models(vxm_execution *self, const char *varying, vxm_error *error)
{
    const vxm_device *device = self->device_set.workers[0]->device;
    const uint64_t ours = vxm_hash_text(device->cuda_ordinal >= 0, device->name);
    uint64_t leaders = ours;
    if (has_company(self))
        VXM_TRY(vxm_broadcast(&self->link, &leaders, sizeof leaders, error));
    return leaders == ours ? VXM_OK
                           : VXM_FAIL(error, VXM_ERROR_DEVICE,
                                      "device %s: %s must give the same bits in every pass, but "
                                      "rank 0 has another model: run on nodes of one kind",
                                      device->id, varying);
}

vxm_status vxm_compare_tiles(vxm_execution *self, bool *agreed, vxm_error *error)
{
    int64_t least[2][VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++) {
        least[0][a] = self->plan->pass.tile[a];
        least[1][a] = -self->plan->pass.tile[a];
    }
    VXM_TRY(vxm_least_over_ranks(&self->run.link, (int64_t *)least, 2 * VXM_AXES, error));
    *agreed = true;
    for (int a = 0; a < VXM_AXES; a++) {
        *agreed &= least[0][a] == -least[1][a];
        self->plan->constraints.largest_tile[a] = least[0][a];
    }
    return VXM_OK;
}

/* How each of a pass's results is written: by every rank itself, or through rank 0. */
typedef struct routes {
    int64_t is_direct[VXM_MAX_TARGETS];
    int64_t chunks[VXM_MAX_TARGETS][VXM_MAX_AXES];
} routes;

/* With fewer files than ranks, some would stand idle if each wrote whole files. */
static routes choose_routes(const vxm_execution *self, int count)
{
    const vxm_endpoint *results = self->run.results;
    routes chosen = {.is_direct = {0}};
    int64_t unit[VXM_AXES], units = 1;
    vxm_find_unit(results, count, results[0].image.shape, unit);
    for (int a = 0; a < VXM_AXES; a++)
        units *= vxm_ceil_div(results[0].image.shape[a], unit[a]);
    for (int r = 0; r < count; r++) {
        chosen.is_direct[r] = results[r].writer->journal && units >= vxm_rank_count(&self->link);
        memcpy(chosen.chunks[r], results[r].writer->chunk, sizeof chosen.chunks[r]);
    }
    return chosen;
}

vxm_status vxm_share_results(vxm_execution *self, const vxm_task *task, vxm_writer **remote,
                             vxm_error *error)
{
    int targets[VXM_MAX_TARGETS], count = 0;
    for (int t = 0; t < task->target_count; t++)
        if (task->targets[t]->kind == VXM_IMAGE_VALUE)
            targets[count++] = t;
    if (!has_company(self) || !vxm_is_shared(self, task) || !count)
        return VXM_OK;
    const bool leads = !vxm_rank(&self->link);
    routes chosen = leads ? choose_routes(self, count) : (routes){.is_direct = {0}};
    VXM_TRY(vxm_broadcast(&self->link, &chosen, sizeof chosen, error));
    for (int r = 0; r < count; r++) {
        vxm_endpoint *result = &self->run.results[r];
        const int output = task->outputs[targets[r]];
        self->writes_in_parallel |= chosen.is_direct[r];
        if (leads || (chosen.is_direct[r] && output < 0))
            continue;
        if (chosen.is_direct[r])
            VXM_TRY(vxm_open_one_output(self, output, &self->job->warnings, error));
        else
            VXM_TRY(vxm_remote_writer_open(&self->link, r, &result->image, chosen.chunks[r],
                                           &remote[r], error));
        *result =
            (vxm_endpoint){.writer = remote[r] ? remote[r] : self->outputs[output].endpoint.writer,
                           .image = result->image};
        if (!remote[r] && self->identity)
            self->run.guarded_count = self->job->input_count;
    }
    return VXM_OK;
}

static vxm_status share_block(vxm_execution *self, const vxm_endpoint *store,
                              const vxm_block_walk *blocks, char *buffer, vxm_error *error)
{
    const vxm_threads threads = {.count = 1, .cancel = self->link.stop};
    const int64_t item = vxm_item_bytes(store->image.type);
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    int64_t strides[VXM_MAX_AXES] = {0};
    memcpy(box.start, blocks->first, sizeof box.start);
    memcpy(box.count, blocks->count, sizeof box.count);
    vxm_dense_strides(store->image.ndim, box.count, item, strides);
    const bool leads = !vxm_rank(&self->link);
    if (leads)
        VXM_TRY(store->reader->ops->read(store->reader, &box, buffer, strides, &threads, error));
    VXM_TRY(vxm_broadcast(&self->link, buffer, item * vxm_product(box.count, store->image.ndim),
                          error));
    return leads ? VXM_OK
                 : store->writer->ops->write(store->writer, &box, buffer, strides, &threads, error);
}

vxm_status vxm_share_store(vxm_execution *self, const vxm_endpoint *store, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&store->image);
    vxm_block_walk blocks = vxm_cut_blocks(info.ndim, info.shape, NULL,
                                           VXM_LARGEST_MESSAGE / vxm_item_bytes(info.type));
    char *buffer = malloc((size_t)vxm_min(VXM_LARGEST_MESSAGE, vxm_image_bytes(&info)));
    vxm_status status = buffer ? VXM_OK : VXM_FAIL_MEMORY(error);
    for (bool more = true; more && status == VXM_OK; more = vxm_next_block(&blocks))
        status = share_block(self, store, &blocks, buffer, error);
    free(buffer);
    return status;
}

static void add_counts(const void *node, void *counts, const void *others)
{
    for (int i = 0; i < ((const vxm_node *)node)->tally_count; i++)
        ((uint64_t *)counts)[i] += ((const uint64_t *)others)[i];
}

vxm_status vxm_share_flag(vxm_execution *self, const vxm_value *flag, vxm_error *error)
{
    if (flag == flag->node->tally)
        return vxm_merge_over_ranks(&self->link, flag->data, flag->bytes, add_counts, flag->node,
                                    error);
    /* As for skipped tiles in vxm_fetch_flags. */
    int64_t is_lowered = !vxm_is_raised(flag) && !self->has_skipped_passes;
    VXM_TRY(vxm_least_over_ranks(&self->link, &is_lowered, 1, error));
    *(int32_t *)flag->node->table = !is_lowered;
    return VXM_OK;
}

/* A rank's report is one of these for each device and warning, and then an empty one. */
typedef struct entry {
    int64_t is_device;
    vxm_tally tally;
    vxm_error text;
} entry;

static vxm_status send_report(vxm_execution *self, vxm_error *error)
{
    const vxm_strings *warnings = &self->job->warnings;
    const size_t devices = self->report->device_count;
    for (size_t i = 0; i <= devices + warnings->count; i++) {
        entry sent = {.is_device = i < devices};
        if (sent.is_device) {
            sent.tally = self->report->devices[i].tally;
            vxm_set_message(&sent.text, "%s", self->report->devices[i].id);
        } else if (i < devices + warnings->count) {
            vxm_set_message(&sent.text, "%s", warnings->items[i - devices]);
        }
        VXM_TRY(vxm_send(&self->link, 0, VXM_IN_STEP, &sent, sizeof sent, error));
    }
    return VXM_OK;
}

static vxm_status receive_report(vxm_execution *self, int rank, size_t own_warnings,
                                 vxm_error *error)
{
    vxm_strings *warnings = &self->job->warnings;
    for (;;) {
        entry got;
        VXM_TRY(vxm_receive(&self->link, rank, VXM_IN_STEP, &got, sizeof got, error));
        const char *text = got.text.message;
        bool is_repeated = false;
        for (size_t i = 0; i < own_warnings; i++)
            is_repeated |= !strncmp(warnings->items[i], text, sizeof got.text.message - 4);
        if (!*text)
            return VXM_OK;
        if (got.is_device)
            VXM_TRY(vxm_report_add_device(self->report, text, rank, got.tally, error));
        else if (!is_repeated)
            VXM_TRY(vxm_strings_add(warnings, error, "rank %d: %s", rank, text));
    }
}

vxm_status vxm_gather_reports(vxm_execution *self, vxm_error *error)
{
    if (!has_company(self))
        return VXM_OK;
    if (vxm_rank(&self->link))
        return send_report(self, error);
    const size_t own_warnings = self->job->warnings.count;
    for (int rank = 1; rank < vxm_rank_count(&self->link); rank++)
        VXM_TRY(receive_report(self, rank, own_warnings, error));
    return VXM_OK;
}
