/* Planning one pass within the caps, getting its buffers, and running it. */
#include <string.h>

#include "run/performance.h"

/* Readers and writers each get this much for their lanes without charge to the cap. */
#define FREE_LANE_BYTES (16 * VXM_MIB)
#define WASTE_WORTH_A_WARNING 4.0
#define TINY_PIECE_BYTES (16e3)

enum { SPARED_FROM = 8, MANY_PIECES = 10000 };

/* How many lanes of `lane_bytes` each worker may use, with their cost taken from the setting. */
static int afford_lanes(const vxm_context *context, vxm_setting *setting, int64_t lane_bytes)
{
    const int64_t each = vxm_size_mul(lane_bytes, setting->worker_count);
    const int64_t lanes =
        vxm_clamp((FREE_LANE_BYTES + context->memory / 8) / vxm_max(each, 1), 1, context->threads);
    setting->host_memory -=
        vxm_clamp(vxm_size_mul(each, lanes) - FREE_LANE_BYTES, 0, setting->host_memory);
    return (int)lanes;
}

/* Where a codec has taken most of the cap, that is the cause to name, and not the tiles. */
static void blame_codec(const vxm_performance *self, int input, int64_t read_bytes,
                        int64_t write_bytes, vxm_error *error)
{
    const int64_t needed = vxm_max(read_bytes, write_bytes) * self->plan.setting.worker_count;
    const vxm_sink *sink = self->job->sinks[0];
    if (needed - FREE_LANE_BYTES < self->context->memory / 2)
        return;
    if (read_bytes > write_bytes && input < VXM_MOST_FEEDS)
        vxm_set_message(
            error,
            "%s: decoding its strips, tiles or chunks takes %s: raise --memory above that, or "
            "save it with smaller ones",
            self->job->inputs[input]->name, vxm_size_words(needed).text);
    else if (sink && sink->path)
        vxm_set_message(
            error,
            "%s: compressing it takes %s: raise --memory above that, or choose a lower level",
            sink->path, vxm_size_words(needed).text);
}

vxm_leg vxm_main_leg(const vxm_performance *self, int end, const vxm_port *results,
                     const char *purpose)
{
    const vxm_node *nodes = end ? self->job->chain.nodes + self->first_node : NULL;
    return (vxm_leg){&self->team, 0, nodes, end - self->first_node, results, false, purpose, true};
}

static int64_t survey_bytes(const vxm_leg *leg)
{
    return leg->results ? 0 : leg->nodes[leg->count - 1].survey_bytes;
}

/* The host's memory that is not for tiles. A survey's state is fetched and merged there. */
static int64_t memory_taken(const vxm_performance *self, const vxm_leg *leg)
{
    const int states = leg->team->count > 1 || self->link.cluster ? 2 : 1;
    return self->stashed_bytes + vxm_max(0, survey_bytes(leg) * states - FREE_LANE_BYTES);
}

/* No smaller tile shrinks a survey's tables. */
static void blame_tables(const vxm_performance *self, const vxm_leg *leg, vxm_error *error)
{
    int64_t needed = memory_taken(self, leg);
    for (int w = 0; w < leg->team->count; w++)
        needed += leg->team->workers[w]->device->spends_host_memory * survey_bytes(leg);
    const long long enough = needed / VXM_MIB + 2;
    if (survey_bytes(leg) > VXM_MIB / 2 && enough * VXM_MIB > self->context->memory)
        vxm_set_message(error,
                        "%s: its counting tables do not fit the memory cap: raise --memory to "
                        "at least %lldM, or ask for fewer bins, percentiles or groups",
                        leg->nodes[leg->count - 1].step->name, enough);
}

static void share_among_ranks(vxm_performance *self, const vxm_leg *leg)
{
    vxm_setting *setting = &self->plan.setting;
    const int results = leg->results ? self->plan.pass.result_count : 0;
    self->course.link = (vxm_link){leg->is_shared ? self->link.cluster : NULL, self->link.stop};
    setting->rank_count = vxm_rank_count(&self->course.link);
    memcpy(setting->largest_tile, vxm_pass_shape(&self->plan.pass), sizeof setting->largest_tile);
    vxm_find_unit(leg->results, setting->rank_count > 1 && !self->writes_in_parallel ? 0 : results,
                  setting->unit);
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

vxm_status vxm_plan_pass(vxm_performance *self, const vxm_leg *leg, vxm_error *error)
{
    const vxm_team *team = leg->team;
    const vxm_port *results = leg->results;
    const int input = leg->input;
    vxm_pass *pass = &self->plan.pass;
    vxm_setting *setting = &self->plan.setting;
    vxm_course *course = &self->course;
    vxm_pass_clear(pass);
    const bool of_sides = !results && leg->nodes[leg->count - 1].surveys_sides;
    VXM_TRY(vxm_pass_init(pass,
                          of_sides ? &leg->nodes[0].sides[0].image : &self->inputs[input].image,
                          leg->nodes, leg->count, !results, error));
    pass->feeds[0].input = input;
    vxm_context_allow(self->context, team, self->allowances);
    *setting =
        (vxm_setting){.workers = self->allowances,
                      .worker_count = team->count,
                      .host_memory = vxm_max(0, self->context->memory - memory_taken(self, leg)),
                      .compute_lanes = self->context->threads};
    int64_t read_bytes = 0, write_bytes = 0;
    int costliest = input;
    for (int f = 0; f < pass->feed_count; f++) {
        course->feeds[f] = self->inputs[pass->feeds[f].input];
        course->feeds[f].image = pass->feeds[f].image;
        mirror(&pass->feeds[f], course->feeds[f].mirrored);
        setting->feeds[f] = vxm_port_end(&course->feeds[f]);
        const int64_t lane_bytes = course->feeds[f].reader->lane_bytes;
        if (lane_bytes > self->inputs[costliest].reader->lane_bytes)
            costliest = pass->feeds[f].input;
        read_bytes = vxm_size_add(read_bytes, lane_bytes);
    }
    /* A spill reads from top to bottom, with no halo to step back for. */
    if (leg->spills && course->feeds[0].reader->resumes && pass->feeds[0].step[VXM_Y] > 0)
        setting->feeds[0].chunk[VXM_Y] = 1;
    for (int a = 0; a < VXM_X && leg->spills && course->feeds[0].reader->streams; a++)
        setting->feeds[0].chunk[a] = 1;
    for (int r = 0; results && r < pass->result_count; r++) {
        course->results[r] = results[r];
        setting->results[r] = vxm_port_end(&results[r]);
        if (setting->results[r].place == VXM_IN_STREAM)
            write_bytes += vxm_max(VXM_WRITER_LANE_BYTES,
                                   results[r].writer ? results[r].writer->codec_bytes : 0);
    }
    setting->read_lanes = afford_lanes(self->context, setting, read_bytes);
    course->write_lanes = afford_lanes(self->context, setting, write_bytes);
    /* Threads that wait for a GPU spin, and a lane that lost its core to one stalls a block. */
    if (!team->workers[0]->device->in_host_memory && setting->read_lanes > SPARED_FROM)
        setting->read_lanes = (int)vxm_min(setting->read_lanes, self->context->threads - 2);
    course->workers = team->workers;
    share_among_ranks(self, leg);
    const vxm_status status = vxm_choose_tiles(&self->plan, error);
    if (status != VXM_OK) {
        blame_tables(self, leg, error);
        blame_codec(self, costliest, read_bytes, write_bytes, error);
    }
    return status;
}

static void dismiss(vxm_performance *self, int worker)
{
    self->plan.setting.worker_count = --self->team.count;
    for (int w = worker; w < self->team.count; w++) {
        self->team.workers[w] = self->team.workers[w + 1];
        self->allowances[w] = self->allowances[w + 1];
        self->places[w] = self->places[w + 1];
    }
}

/* Gets every worker its buffers. After a failure, lowers the limit that proved too high. */
static vxm_status try_to_provide(vxm_performance *self, const vxm_team *team, vxm_error *error)
{
    vxm_plan *plan = &self->plan;
    vxm_context_make_room(self->context, team, plan);
    for (int w = 0; w < team->count; w++) {
        vxm_demand demand;
        bool staging_failed;
        vxm_measure_demand(&plan->pass, &plan->setting, &plan->extents, w, &demand);
        const vxm_status status =
            vxm_worker_provide(team->workers[w], &demand, &staging_failed, error);
        if (status == VXM_OK)
            continue;
        vxm_worker_release(team->workers[w]);
        vxm_worker *worker = team->workers[w];
        /* Another program may have filled the card since it was opened. */
        if (worker->is_optional && status == VXM_ERROR_MEMORY && !staging_failed)
            worker->free_at_start = worker->device->ops->free_bytes(worker->device);
        if ((status == VXM_ERROR_DEVICE || vxm_is_crowded(self->context, team, worker)) &&
            team->count > 1) {
            const vxm_error why = *error;
            VXM_TRY(vxm_warn_of_loss(&self->job->warnings, team->workers[w], &why, error));
            dismiss(self, w--);
            continue;
        }
        if (staging_failed)
            plan->setting.host_memory =
                vxm_min(plan->setting.host_memory, demand.host_bytes * team->count) / 2;
        else
            self->allowances[w].memory = demand.device_bytes / 2;
        return status;
    }
    return VXM_OK;
}

static vxm_status provide(vxm_performance *self, const vxm_team *team, vxm_error *error)
{
    vxm_error why;
    vxm_status status = try_to_provide(self, team, &why);
    if (status == VXM_ERROR_MEMORY)
        VXM_TRY(
            vxm_strings_add(&self->job->warnings, error, "%s: took smaller tiles", why.message));
    while (status == VXM_ERROR_MEMORY && vxm_choose_tiles(&self->plan, NULL) == VXM_OK)
        status = try_to_provide(self, team, &why);
    return status == VXM_OK ? VXM_OK : VXM_FAIL(error, status, "%s", why.message);
}

/* Ranks may differ in devices and memory, but must number the same tiles. */
static vxm_status provide_alike(vxm_performance *self, const vxm_team *team, vxm_error *error)
{
    for (;;) {
        bool agreed;
        VXM_TRY(provide(self, team, error));
        VXM_TRY(vxm_compare_tiles(self, &agreed, error));
        if (agreed)
            return VXM_OK;
        VXM_TRY(vxm_choose_tiles(&self->plan, error));
    }
}

static vxm_status run_pass(vxm_performance *self, bool is_reported, vxm_error *error)
{
    vxm_outcome outcome = {.tiles_skipped = 0};
    self->course.lots = vxm_choose_lots(&self->plan);
    VXM_TRY(vxm_broadcast(&self->course.link, &self->course.lots, sizeof self->course.lots, error));
    VXM_TRY(vxm_run_course(&self->course, &outcome, &self->job->warnings, error));
    bool has_gaps = outcome.tiles_skipped > 0;
    for (int w = self->plan.setting.worker_count - 1; w >= 0; w--) {
        vxm_tally *tally = &self->report->devices[self->places[w]].tally;
        tally->tiles += is_reported ? outcome.tallies[w].tiles : 0;
        tally->compute_seconds += is_reported ? outcome.tallies[w].compute_seconds : 0;
        has_gaps |= outcome.is_lost[w];
        if (outcome.is_lost[w])
            dismiss(self, w);
    }
    return vxm_fetch_alarms(&self->course, has_gaps, error);
}

static vxm_status warn_of_waste(const vxm_performance *self, vxm_error *error)
{
    const vxm_plan *plan = &self->plan;
    const double work = plan->estimate.operations / plan->uncut.operations;
    const double pieces =
        (double)vxm_tile_count(&plan->pass) * (double)vxm_pieces_per_tile(&plan->pass);
    if (work > WASTE_WORTH_A_WARNING)
        return vxm_strings_add(&self->job->warnings, error,
                               "the tiles were so small that their halos made %ld times the work: "
                               "more memory would be much faster",
                               lround(work));
    if (pieces > MANY_PIECES && plan->estimate.read_bytes < pieces * TINY_PIECE_BYTES)
        return vxm_strings_add(&self->job->warnings, error,
                               "the memory cap cut the job into %.0f tiny pieces: a larger one, "
                               "such as 512M, would be much faster",
                               pieces);
    return VXM_OK;
}

vxm_status vxm_take_pass(vxm_performance *self, const vxm_leg *leg, vxm_error *error)
{
    const vxm_team *team = leg->team;
    /* Flats, darks and means are small beside the data, and their passes do not count. */
    const bool counts = leg->spills || (leg->input == 0 && self->source_bytes);
    VXM_TRY(vxm_plan_pass(self, leg, error));
    self->report->passes += counts;
    self->course.progress_bytes = counts ? self->source_bytes : 0;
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
    VXM_TRY(provide_alike(self, team, error));
    VXM_TRY(warn_of_waste(self, error));
    if (self->job->rehearses)
        return vxm_rehearse_course(&self->course, error);
    return run_pass(self, counts && !leg->spills, error);
}
