/* Planning one pass within the caps, getting its buffers, and running it. */
#include <string.h>

#include "run/execution.h"

/* Readers and writers each get this much for their threads without charge to the cap. */
#define FREE_THREAD_BYTES (16 * VXM_MIB)
#define WASTE_WORTH_A_WARNING 4.0
#define TINY_SLAB_BYTES (16e3)

enum { SPARED_FROM = 8, MANY_SLABS = 10000 };

/* How many threads of `thread_bytes` each worker may use, with their cost taken from the
 * constraints. */
static int afford_threads(const vxm_context *context, vxm_constraints *constraints,
                          int64_t thread_bytes)
{
    const int64_t each = vxm_size_mul(thread_bytes, constraints->worker_count);
    const int64_t thread_count = vxm_clamp(
        (FREE_THREAD_BYTES + context->memory / 8) / vxm_max(each, 1), 1, context->threads);
    constraints->host_memory -= vxm_clamp(vxm_size_mul(each, thread_count) - FREE_THREAD_BYTES, 0,
                                          constraints->host_memory);
    return (int)thread_count;
}

/* Where a codec has taken most of the cap, that is the cause to name, and not the tiles. */
static void blame_codec(const vxm_execution *self, int input, int64_t read_bytes,
                        int64_t write_bytes, vxm_error *error)
{
    const int64_t needed = vxm_max(read_bytes, write_bytes) * self->plan.constraints.worker_count;
    const vxm_sink *sink = self->job->sinks[0];
    if (needed - FREE_THREAD_BYTES < self->context->memory / 2)
        return;
    if (read_bytes > write_bytes && input < VXM_MAX_FEEDS)
        vxm_set_message(
            error,
            "%s: decoding its strips, tiles or chunks takes %s: raise --memory above that, or "
            "save it with smaller ones",
            self->job->inputs[input]->name, vxm_size_string(needed).text);
    else if (sink && sink->path)
        vxm_set_message(
            error,
            "%s: compressing it takes %s: raise --memory above that, or choose a lower level",
            sink->path, vxm_size_string(needed).text);
}

vxm_leg vxm_main_leg(const vxm_execution *self, int end, const vxm_endpoint *results,
                     const char *purpose)
{
    const vxm_node *nodes = end ? self->job->chain.nodes + self->first_node : NULL;
    return (vxm_leg){&self->device_set, 0,     nodes,   end - self->first_node,
                     results,           false, purpose, true};
}

static int64_t survey_bytes(const vxm_leg *leg)
{
    return leg->results ? 0 : leg->nodes[leg->count - 1].survey_bytes;
}

/* The host's memory that is not for tiles. A survey's state is fetched and merged there. */
static int64_t memory_taken(const vxm_execution *self, const vxm_leg *leg)
{
    const int states = leg->device_set->count > 1 || self->link.cluster ? 2 : 1;
    return self->stashed_bytes + vxm_max(0, survey_bytes(leg) * states - FREE_THREAD_BYTES);
}

/* No smaller tile shrinks a survey's tables. */
static void blame_tables(const vxm_execution *self, const vxm_leg *leg, vxm_error *error)
{
    int64_t needed = memory_taken(self, leg);
    for (int w = 0; w < leg->device_set->count; w++)
        needed += leg->device_set->workers[w]->device->spends_host_memory * survey_bytes(leg);
    const long long enough = needed / VXM_MIB + 2;
    if (survey_bytes(leg) > VXM_MIB / 2 && enough * VXM_MIB > self->context->memory)
        vxm_set_message(error,
                        "%s: its counting tables do not fit the memory cap: raise --memory to "
                        "at least %lldM, or ask for fewer bins, percentiles or groups",
                        leg->nodes[leg->count - 1].step->name, enough);
}

static void share_among_ranks(vxm_execution *self, const vxm_leg *leg)
{
    vxm_constraints *constraints = &self->plan.constraints;
    const int results = leg->results ? self->plan.pass.result_count : 0;
    self->run.link = (vxm_link){leg->is_shared ? self->link.cluster : NULL, self->link.stop};
    constraints->rank_count = vxm_rank_count(&self->run.link);
    memcpy(constraints->largest_tile, vxm_pass_shape(&self->plan.pass),
           sizeof constraints->largest_tile);
    vxm_find_unit(leg->results,
                  constraints->rank_count > 1 && !self->writes_in_parallel ? 0 : results,
                  constraints->unit);
}

static void mirror(vxm_feed *feed, unsigned mirrored)
{
    for (int i = 0; i < feed->image.ndim; i++) {
        const int a = feed->image.order[i];
        if (mirrored >> i & 1) {
            feed->origin[a] = feed->image.shape[a] - 1 - feed->origin[a];
            feed->step[a] = -feed->step[a];
        }
    }
}

vxm_status vxm_plan_pass(vxm_execution *self, const vxm_leg *leg, vxm_error *error)
{
    const vxm_device_set *device_set = leg->device_set;
    const vxm_endpoint *results = leg->results;
    const int input = leg->input;
    vxm_pass *pass = &self->plan.pass;
    vxm_constraints *constraints = &self->plan.constraints;
    vxm_pass_run *run = &self->run;
    vxm_pass_clear(pass);
    const bool of_sides = !results && leg->nodes[leg->count - 1].surveys_sides;
    VXM_TRY(vxm_pass_init(pass,
                          of_sides ? &leg->nodes[0].operands[0].image : &self->inputs[input].image,
                          leg->nodes, leg->count, !results, error));
    pass->feeds[0].input = input;
    vxm_context_budgets(self->context, device_set, self->budgets);
    *constraints = (vxm_constraints){
        .workers = self->budgets,
        .worker_count = device_set->count,
        .host_memory = vxm_max(0, self->context->memory - memory_taken(self, leg)),
        .compute_threads = self->context->threads};
    int64_t read_bytes = 0, write_bytes = 0;
    int costliest = input;
    for (int f = 0; f < pass->feed_count; f++) {
        run->feeds[f] = self->inputs[pass->feeds[f].input];
        run->feeds[f].image = pass->feeds[f].image;
        mirror(&pass->feeds[f], run->feeds[f].mirrored);
        constraints->feeds[f] = vxm_traits_of(&run->feeds[f]);
        const int64_t thread_bytes = run->feeds[f].reader->thread_bytes;
        if (thread_bytes > self->inputs[costliest].reader->thread_bytes)
            costliest = pass->feeds[f].input;
        read_bytes = vxm_size_add(read_bytes, thread_bytes);
    }
    /* A spill reads from top to bottom, with no halo to step back for. */
    if (leg->spills && run->feeds[0].reader->resumes && pass->feeds[0].step[VXM_Y] > 0)
        constraints->feeds[0].chunk[VXM_Y] = 1;
    for (int a = 0; a < VXM_X && leg->spills && run->feeds[0].reader->streams; a++)
        constraints->feeds[0].chunk[a] = 1;
    for (int r = 0; results && r < pass->result_count; r++) {
        run->results[r] = results[r];
        constraints->results[r] = vxm_traits_of(&results[r]);
        if (constraints->results[r].place == VXM_IN_STREAM)
            write_bytes += vxm_max(VXM_WRITER_THREAD_BYTES,
                                   results[r].writer ? results[r].writer->codec_bytes : 0);
    }
    constraints->read_threads = afford_threads(self->context, constraints, read_bytes);
    run->write_threads = afford_threads(self->context, constraints, write_bytes);
    /* Threads that wait for a GPU spin, and a thread that lost its core to one stalls a block. */
    if (!device_set->workers[0]->device->in_host_memory && constraints->read_threads > SPARED_FROM)
        constraints->read_threads =
            (int)vxm_min(constraints->read_threads, self->context->threads - 2);
    run->workers = device_set->workers;
    share_among_ranks(self, leg);
    const vxm_status status = vxm_choose_tiles(&self->plan, error);
    if (status != VXM_OK) {
        blame_tables(self, leg, error);
        blame_codec(self, costliest, read_bytes, write_bytes, error);
    }
    return status;
}

static void drop_worker(vxm_execution *self, int worker)
{
    self->plan.constraints.worker_count = --self->device_set.count;
    for (int w = worker; w < self->device_set.count; w++) {
        self->device_set.workers[w] = self->device_set.workers[w + 1];
        self->budgets[w] = self->budgets[w + 1];
        self->places[w] = self->places[w + 1];
    }
}

/* Gets every worker its buffers. After a failure, lowers the limit that proved too high. */
static vxm_status try_to_provide(vxm_execution *self, const vxm_device_set *device_set,
                                 vxm_error *error)
{
    vxm_plan *plan = &self->plan;
    vxm_context_make_room(self->context, device_set, plan);
    for (int w = 0; w < device_set->count; w++) {
        vxm_requirement requirement;
        bool staging_failed;
        vxm_measure_requirement(&plan->pass, &plan->constraints, &plan->extents, w, &requirement);
        const vxm_status status =
            vxm_worker_provide(device_set->workers[w], &requirement, &staging_failed, error);
        if (status == VXM_OK)
            continue;
        vxm_worker_release(device_set->workers[w]);
        vxm_worker *worker = device_set->workers[w];
        /* Another program may have filled the card since it was opened. */
        if (worker->is_optional && status == VXM_ERROR_MEMORY && !staging_failed)
            worker->free_at_start = worker->device->ops->free_bytes(worker->device);
        if ((status == VXM_ERROR_DEVICE || vxm_is_crowded(self->context, device_set, worker)) &&
            device_set->count > 1) {
            const vxm_error why = *error;
            VXM_TRY(vxm_warn_of_loss(&self->job->warnings, device_set->workers[w], &why, error));
            drop_worker(self, w--);
            continue;
        }
        if (staging_failed)
            plan->constraints.host_memory =
                vxm_min(plan->constraints.host_memory, requirement.host_bytes * device_set->count) /
                2;
        else
            self->budgets[w].memory = requirement.device_bytes / 2;
        return status;
    }
    return VXM_OK;
}

static vxm_status provide(vxm_execution *self, const vxm_device_set *device_set, vxm_error *error)
{
    vxm_error why;
    vxm_status status = try_to_provide(self, device_set, &why);
    if (status == VXM_ERROR_MEMORY)
        VXM_TRY(
            vxm_strings_add(&self->job->warnings, error, "%s: took smaller tiles", why.message));
    while (status == VXM_ERROR_MEMORY && vxm_choose_tiles(&self->plan, NULL) == VXM_OK)
        status = try_to_provide(self, device_set, &why);
    return status == VXM_OK ? VXM_OK : VXM_FAIL(error, status, "%s", why.message);
}

/* Ranks may differ in devices and memory, but must number the same tiles. */
static vxm_status provide_alike(vxm_execution *self, const vxm_device_set *device_set,
                                vxm_error *error)
{
    for (;;) {
        bool agreed;
        VXM_TRY(provide(self, device_set, error));
        VXM_TRY(vxm_compare_tiles(self, &agreed, error));
        if (agreed)
            return VXM_OK;
        VXM_TRY(vxm_choose_tiles(&self->plan, error));
    }
}

static vxm_status run_pass(vxm_execution *self, bool is_reported, vxm_error *error)
{
    vxm_outcome outcome = {.tiles_skipped = 0};
    self->run.batches = vxm_choose_batches(&self->plan);
    VXM_TRY(vxm_broadcast(&self->run.link, &self->run.batches, sizeof self->run.batches, error));
    VXM_TRY(vxm_run_pass(&self->run, &outcome, &self->job->warnings, error));
    bool has_gaps = outcome.tiles_skipped > 0;
    for (int w = self->plan.constraints.worker_count - 1; w >= 0; w--) {
        vxm_tally *tally = &self->report->devices[self->places[w]].tally;
        tally->tiles += is_reported ? outcome.tallies[w].tiles : 0;
        tally->compute_seconds += is_reported ? outcome.tallies[w].compute_seconds : 0;
        has_gaps |= outcome.is_lost[w];
        if (outcome.is_lost[w])
            drop_worker(self, w);
    }
    return vxm_fetch_flags(&self->run, has_gaps, error);
}

static vxm_status warn_of_waste(const vxm_execution *self, vxm_error *error)
{
    const vxm_plan *plan = &self->plan;
    const double work = plan->estimate.operations / plan->uncut.operations;
    const double slabs =
        (double)vxm_tile_count(&plan->pass) * (double)vxm_slabs_per_tile(&plan->pass);
    if (work > WASTE_WORTH_A_WARNING)
        return vxm_strings_add(&self->job->warnings, error,
                               "the tiles were so small that their halos made %ld times the work: "
                               "more memory would be much faster",
                               lround(work));
    if (slabs > MANY_SLABS && plan->estimate.read_bytes < slabs * TINY_SLAB_BYTES)
        return vxm_strings_add(&self->job->warnings, error,
                               "the memory cap cut the job into %.0f tiny pieces: a larger one, "
                               "such as 512M, would be much faster",
                               slabs);
    return VXM_OK;
}

vxm_status vxm_take_pass(vxm_execution *self, const vxm_leg *leg, vxm_error *error)
{
    const vxm_device_set *device_set = leg->device_set;
    /* Flats, darks and means are small beside the data, and their passes do not count. */
    const bool counts = leg->spills || (leg->input == 0 && self->source_bytes);
    VXM_TRY(vxm_plan_pass(self, leg, error));
    self->report->passes += counts;
    self->run.progress_bytes = counts ? self->source_bytes : 0;
    if (self->explanation) {
        if (counts)
            vxm_text_add(self->explanation, "pass %d%s%s\n", self->report->passes,
                         *leg->purpose ? ": " : "", leg->purpose);
        else
            vxm_text_add(self->explanation, "short pass%s%s\n", *leg->purpose ? ": " : "",
                         leg->purpose);
        vxm_explain_plan(&self->plan, leg->nodes, self->explanation);
        return warn_of_waste(self, error);
    }
    VXM_TRY(provide_alike(self, device_set, error));
    VXM_TRY(warn_of_waste(self, error));
    if (self->job->is_dry_run)
        return vxm_dry_run_pass(&self->run, error);
    return run_pass(self, counts && !leg->spills, error);
}
