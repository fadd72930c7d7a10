/* Taking one pass: its endpoints are opened, its tiles chosen, and it is run or explained. */
#include <string.h>

#include "run/execution.h"

#define WASTE_WORTH_A_WARNING 4.0
#define TINY_SLAB_BYTES (16e3)

enum { MANY_SLABS = 10000 };

bool vxm_is_shared(const vxm_execution *self, const vxm_task *task)
{
    bool has_output = false;
    for (int t = 0; t < task->target_count; t++)
        has_output |= task->outputs[t] >= 0;
    return self->link.cluster && (has_output || (task->bytes && !task->spills));
}

static vxm_status warn_of_waste(const vxm_execution *self, vxm_error *error)
{
    const vxm_plan *plan = self->plan;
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

/* Lists the endpoints of the task's images in self->run, and guards the inputs if any can resume.
 */
static void list_results(vxm_execution *self, const vxm_task *task)
{
    self->run.guarded = self->job->sources;
    self->run.guarded_count = 0;
    for (int t = 0, r = 0; t < task->target_count; t++) {
        if (task->targets[t]->kind != VXM_IMAGE_VALUE)
            continue;
        vxm_endpoint *result = &self->run.results[r++];
        *result = task->outputs[t] < 0 ? self->stores[task->targets[t]->id].endpoint
                                       : self->outputs[task->outputs[t]].endpoint;
        result->reader = NULL;
        if (self->identity && result->writer && (result->writer->journal || result->writer->holds))
            self->run.guarded_count = self->job->input_count;
    }
}

static vxm_status open_stores(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    for (int t = 0; t < task->target_count; t++)
        if (vxm_is_store(task, t))
            VXM_TRY(vxm_open_store(self, task, task->targets[t], error));
    for (int t = 0; t < task->target_count; t++) {
        if (!vxm_is_store(task, t) || !vxm_is_kept(self, task, task->targets[t]))
            continue;
        list_results(self, task);
        VXM_TRY(vxm_plan_pass(self, task, error));
        VXM_TRY(vxm_open_kept_store(self, task->targets[t], self->plan->pass.tile, error));
    }
    return VXM_OK;
}

void vxm_explain_targets(const vxm_execution *self, const vxm_task *task)
{
    static const char *const locations[] = {"on the device", "in memory", "on disk"};
    for (int t = 0; t < task->target_count; t++) {
        const vxm_value *value = task->targets[t];
        if (task->outputs[t] >= 0 && self->job->output_count > 1) {
            const vxm_output *output = &self->job->outputs[task->outputs[t]];
            vxm_text_add(self->explanation, "  writes:  %s\n",
                         output->sink && output->sink->path ? output->sink->path
                         : output->name                     ? output->name
                                                            : "the last result");
        }
        if (!vxm_is_store(task, t))
            continue;
        int last_use = 0;
        for (int before = 0; before <= self->list.last_use[value->id]; before++)
            last_use += self->list.tasks[before].bytes > 0;
        vxm_text_add(self->explanation, "  stores:  %s%s, %s %s",
                     value->node->input ? "the result of " : "the input",
                     value->node->input ? value->node->name : "",
                     vxm_size_string(vxm_stored_bytes(value, self->list.decisions)).text,
                     locations[self->stores[value->id].location]);
        if (last_use > self->report->passes)
            vxm_text_add(self->explanation, ", until pass %d", last_use);
        vxm_text_add(self->explanation, "\n");
    }
}

/* Many samples are taken alike, so only the first of a step is described. This counts the others
 * for that one, and is -1 for each of them. */
static int count_further_samples(const vxm_execution *self, const vxm_value *sample)
{
    int count = -1;
    for (const vxm_task *task = self->list.tasks; task < self->list.tasks + self->list.count;
         task++) {
        const vxm_value *other = task->target_count ? task->targets[0] : NULL;
        if (!other || !other->is_sample || other->node->step != sample->node->step)
            continue;
        if (count < 0 && other != sample)
            return -1;
        count++;
    }
    return count;
}

static void explain(vxm_execution *self, const vxm_task *task)
{
    self->operations += self->plan->estimate.operations;
    const vxm_value *target = task->targets[0];
    const int further = target->is_sample ? count_further_samples(self, target) : 0;
    if (further < 0)
        return;
    const char *purpose = !task->spills ? ""
                          : vxm_facts_of(task->targets[0])->is_data
                              ? ": spill the input, so as not to read it again and again"
                              : ": spill an operand, so as not to read it again and again";
    if (task->bytes)
        vxm_text_add(self->explanation, "pass %d%s\n", self->report->passes, purpose);
    else if (further)
        vxm_text_add(self->explanation, "%d short passes for %s, like this one\n", further + 1,
                     target->node->step);
    else
        vxm_text_add(self->explanation, "short pass for %s\n", task->targets[0]->node->step);
    vxm_explain_plan(self->plan, self->explanation);
    vxm_explain_targets(self, task);
}

static vxm_status run_pass(vxm_execution *self, bool is_reported, vxm_error *error)
{
    vxm_outcome outcome = {.tiles_skipped = 0};
    self->run.batches = vxm_choose_batches(self->plan);
    VXM_TRY(vxm_broadcast(&self->run.link, &self->run.batches, sizeof self->run.batches, error));
    VXM_TRY(vxm_run_pass(&self->run, &outcome, &self->job->warnings, error));
    bool has_gaps = outcome.tiles_skipped > 0;
    for (int w = self->plan->constraints.worker_count - 1; w >= 0; w--) {
        if (is_reported) {
            vxm_tally *tally = vxm_tally_of_worker(self, w);
            tally->tiles += outcome.tallies[w].tiles;
            tally->compute_seconds += outcome.tallies[w].compute_seconds;
        }
        has_gaps |= outcome.is_lost[w];
        if (outcome.is_lost[w])
            vxm_drop_worker(self, w);
    }
    return vxm_fetch_flags(&self->run, has_gaps, error);
}

/* The sink of the table that is made of this state, if that has just one. */
static const vxm_sink *only_sink_of(const vxm_job *job, const vxm_value *state)
{
    const vxm_sink *sink = NULL;
    int uses = 0;
    for (int n = 0; n < job->live.node_count; n++)
        for (int i = 0; i < job->live.nodes[n]->need_count; i++)
            uses += job->live.nodes[n]->needs[i]->kind == VXM_TABLE_VALUE;
    for (const vxm_output *output = job->outputs; output < job->outputs + job->output_count;
         output++) {
        if (output->value->kind == VXM_TABLE_VALUE && output->value->node->needs[0] == state) {
            sink = output->sink;
            uses++;
        }
    }
    return uses == 1 ? sink : NULL;
}

/* Brings what the workers and ranks have made to where later tasks look for it. */
static vxm_status collect(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    const vxm_pass *pass = &self->plan->pass;
    for (int s = 0; s < pass->stage_count; s++)
        if (vxm_reduces_globally(&pass->stages[s]))
            VXM_TRY(vxm_merge_states(
                &self->run, s, only_sink_of(self->job, pass->stages[s].node.results[0]), error));
    for (int t = 0; t < task->target_count && self->run.link.cluster; t++) {
        const vxm_store *store = &self->stores[task->targets[t]->id];
        if (vxm_is_store(task, t))
            VXM_TRY(store->is_kept ? vxm_await_ranks(self, error)
                                   : vxm_share_store(self, &store->endpoint, error));
    }
    return VXM_OK;
}

static vxm_status plan_and_run(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    VXM_TRY(vxm_plan_pass(self, task, error));
    self->report->passes += task->bytes > 0;
    self->run.progress_bytes = task->bytes;
    if (self->explanation) {
        explain(self, task);
        return warn_of_waste(self, error);
    }
    VXM_TRY(vxm_provide_buffers(self, error));
    VXM_TRY(warn_of_waste(self, error));
    VXM_TRY(self->job->is_dry_run ? vxm_dry_run_pass(&self->run, error)
                                  : run_pass(self, task->bytes && !task->spills, error));
    return collect(self, task, error);
}

vxm_status vxm_take_pass(vxm_execution *self, const vxm_task *planned, vxm_error *error)
{
    /* A host function may have called a reduction off. */
    vxm_task task = *planned;
    task.target_count = 0;
    for (int t = 0; t < planned->target_count; t++) {
        if (planned->targets[t]->kind == VXM_IMAGE_VALUE ||
            planned->targets[t]->node->reduction.state_bytes) {
            task.targets[task.target_count] = planned->targets[t];
            task.outputs[task.target_count++] = planned->outputs[t];
        }
    }
    if (!task.target_count) {
        atomic_fetch_add(&self->run.monitor->done, task.bytes);
        return VXM_OK;
    }
    VXM_TRY(vxm_choose_pass_devices(self, &task, error));
    self->writes_in_parallel = false;
    VXM_TRY(vxm_annotate_outputs(self, &task, error));
    VXM_TRY(open_stores(self, &task, error));
    list_results(self, &task);
    vxm_writer *remote[VXM_MAX_TARGETS] = {NULL};
    vxm_status status = vxm_share_results(self, &task, remote, error);
    if (status == VXM_OK)
        status = plan_and_run(self, &task, error);
    for (int r = 0; r < VXM_MAX_TARGETS; r++)
        if (remote[r])
            remote[r]->ops->close(remote[r]);
    return status;
}
