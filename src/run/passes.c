/* The passes of a job, in order: spills; for each step its derived inputs, its surveys and its
 * checkpoint; and the pass that writes the results. */
#include <stdlib.h>

#include "base/deferred_error.h"
#include "run/execution.h"

static vxm_status derive_from_own_input(vxm_execution *self, const vxm_derivation *derived,
                                        int input, vxm_error *error)
{
    vxm_leg leg = vxm_main_leg(self, derived->node, NULL, "take means");
    if (leg.count + derived->chain.count > VXM_MAX_STEPS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline is too long: run it in two parts");
    vxm_node *nodes = malloc((size_t)(leg.count + derived->chain.count) * sizeof *nodes);
    if (!nodes)
        return VXM_FAIL_MEMORY(error);
    for (int n = 0; n < leg.count + derived->chain.count; n++)
        nodes[n] = n < leg.count ? leg.nodes[n] : derived->chain.nodes[n - leg.count];
    leg.nodes = nodes;
    leg.count += derived->chain.count;
    const vxm_status status = vxm_store_pass(self, leg, input, error);
    free(nodes);
    return status;
}

static vxm_status derive(vxm_execution *self, int d, vxm_error *error)
{
    const vxm_derivation *derived = &self->job->derivations[d];
    const int input = VXM_MAX_FEEDS + d;
    if (derived->from == VXM_OWN_INPUT)
        return derive_from_own_input(self, derived, input, error);
    if (!derived->chain.count) {
        self->inputs[input] = self->inputs[derived->from];
        return VXM_OK;
    }
    vxm_leg leg = {&self->device_set, derived->from, derived->chain.nodes, derived->chain.count,
                   .purpose = "prepare a side input"};
    VXM_TRY(vxm_store_pass(self, leg, input, error));
    for (int m = 0; m < derived->more_count; m++) {
        leg.nodes = derived->more[m].nodes;
        leg.count = derived->more[m].count;
        VXM_TRY(vxm_store_pass(self, leg, input, error));
    }
    return derived->more_count && !self->explanation
               ? vxm_stack_stores(self, 1 + derived->more_count, input, error)
               : VXM_OK;
}

static vxm_status take_surveys(vxm_execution *self, int n, vxm_error *error)
{
    vxm_node *node = &self->job->chain.nodes[n];
    for (int round = 0; self->explanation ? round < node->surveys : node->survey_bytes; round++) {
        const vxm_leg leg = node->surveys_sides
                                ? (vxm_leg){&self->device_set, node->operands[0].input, node, 1,
                                            .purpose = "check the side inputs"}
                                : vxm_main_leg(self, n + 1, NULL, "survey the whole image");
        VXM_TRY(vxm_take_pass(self, &leg, error));
        if (!self->explanation)
            VXM_TRY(vxm_finish_survey(&self->run, node, self->job->sinks[0], &self->job->findings,
                                      error));
    }
    return VXM_OK;
}

static vxm_status settle(vxm_execution *self, vxm_node *node, vxm_error *error)
{
    double *figures[VXM_MAX_FIGURES] = {NULL};
    vxm_status status = VXM_OK;
    for (int f = 0; f < node->figure_count && status == VXM_OK; f++) {
        vxm_reader *reader = self->inputs[node->figures[f].input].reader;
        figures[f] =
            malloc((size_t)vxm_product(reader->info.shape, reader->info.ndim) * sizeof(double));
        status = figures[f] ? vxm_read_doubles(reader, figures[f], error) : VXM_FAIL_MEMORY(error);
    }
    if (status == VXM_OK)
        status = node->step->settle(node, figures, &self->job->findings, error);
    for (int f = 0; f < node->figure_count; f++)
        free(figures[f]);
    if (status != VXM_OK)
        vxm_prefix_message(error, node->step->name);
    return status;
}

static vxm_status prepare_node(vxm_execution *self, int n, vxm_error *error)
{
    const vxm_job *job = self->job;
    for (int d = 0; d < job->derivation_count; d++)
        if (job->derivations[d].node == n)
            VXM_TRY(derive(self, d, error));
    if (job->chain.nodes[n].figure_count && !self->explanation && !job->is_dry_run)
        VXM_TRY(settle(self, &job->chain.nodes[n], error));
    if (!job->chain.nodes[n].surveys_sides)
        VXM_TRY(take_surveys(self, n, error));
    if (!job->chain.nodes[n].checkpoint)
        return VXM_OK;
    VXM_TRY(vxm_store_pass(self, vxm_main_leg(self, n + 1, NULL, ""), 0, error));
    self->first_node = n + 1;
    self->source_bytes = 0;
    return VXM_OK;
}

static vxm_status answer_flags(vxm_execution *self, vxm_error *error)
{
    const int write_threads = self->run.write_threads;
    for (int n = 0; n < self->job->chain.count; n++) {
        const vxm_node *node = &self->job->chain.nodes[n];
        if (node->surveys_sides && *vxm_flag_of(node))
            VXM_TRY(take_surveys(self, n, error));
        if (node->unless_flag && !*vxm_flag_of(node) && !self->explanation &&
            !self->job->is_dry_run)
            VXM_TRY(vxm_strings_add(&self->job->warnings, error, "%s: %s", node->step->name,
                                    node->unless_flag));
    }
    self->run.write_threads = write_threads;
    return VXM_OK;
}

static vxm_status perform(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    VXM_TRY(vxm_await_ranks(self, error));
    pthread_t starter;
    const bool starts_early = vxm_open_devices_early(self, &starter);
    const vxm_status opened = vxm_deferred_error_or(vxm_open_outputs(self, error), error);
    if (starts_early)
        pthread_join(starter, NULL);
    VXM_TRY(opened);
    VXM_TRY(vxm_meet_ranks(self, error));
    if (self->report->skipped)
        return VXM_OK;
    VXM_TRY(vxm_choose_devices(self, error));
    if (!job->is_dry_run)
        VXM_TRY(vxm_spill_inputs(self, error));
    for (int n = self->first_node; n < job->chain.count; n++)
        VXM_TRY(prepare_node(self, n, error));
    if (job->kind == VXM_IMAGES) {
        VXM_TRY(vxm_annotate_outputs(self, error));
        VXM_TRY(vxm_share_outputs(self, error));
        self->run.guarded = job->inputs;
        if (self->identity && vxm_grows_in_folder(job->sinks[0]->path))
            self->run.guarded_count = job->input_count;
        const vxm_leg leg = vxm_main_leg(self, job->chain.count, self->results, "");
        VXM_TRY(vxm_take_pass(self, &leg, error));
    }
    const bool leads = !vxm_rank(&self->link);
    VXM_TRY(vxm_share_flags(self, error));
    VXM_TRY(vxm_deferred_error_or(leads ? answer_flags(self, error) : VXM_OK, error));
    VXM_TRY(vxm_check_sources(job->inputs, job->input_count, error));
    /* On a network file system, the leader sees the others' files once they are closed. */
    if (!leads)
        vxm_close_outputs(self);
    VXM_TRY(vxm_gather_reports(self, error));
    return leads ? vxm_commit_outputs(self, error) : VXM_OK;
}

vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error)
{
    VXM_TRY(vxm_context_check_process(context, error));
    vxm_execution *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->job = job;
    self->context = context;
    self->explanation = explanation;
    self->report = report;
    self->link = (vxm_link){context->cluster, &monitor->stop};
    for (int i = 0; i < job->input_count; i++) {
        const vxm_source *source = job->inputs[i];
        self->inputs[i] = (vxm_endpoint){source->reader, NULL, &source->resident,
                                         vxm_image_from_info(i ? &job->operands[i] : &source->info),
                                         job->mirrored[i]};
    }
    for (int d = 0; d < job->derivation_count; d++)
        self->inputs[VXM_MAX_FEEDS + d].reader = (vxm_reader *)&vxm_plain_reader;
    self->source_bytes = vxm_image_size(vxm_job_read_image(job));

    self->run.plan = &self->plan;
    self->run.pool = context->pool;
    self->run.isa = context->isa;
    self->run.monitor = monitor;
    pthread_mutex_lock(&context->lock);
    VXM_WATCH;
    vxm_status status = perform(self, error);
    if (status != VXM_OK) {
        status = vxm_deferred_error_or(status, error);
        vxm_point_to_kept_work(self, error);
    }
    pthread_mutex_unlock(&context->lock);
    vxm_free_stores(self);
    vxm_close_outputs(self);
    vxm_metadata_clear(&self->metadata);
    vxm_pass_clear(&self->plan.pass);
    free(self);
    return status;
}
