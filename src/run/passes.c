/* Running a job: its outputs are opened, its tasks planned and taken in order, and its outputs
 * committed. */
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/deferred_error.h"
#include "run/execution.h"

/* A chain holds two stores at a time, and the outputs may go to the same disk. A job of one node
 * stores nothing by choice, and so does not ask. */
static int64_t largest_on_disk(const vxm_execution *self)
{
    struct statvfs disk;
    if (self->job->live.node_count < 2 || statvfs(vxm_scratch_folder(self).text, &disk) != 0)
        return INT64_MAX;
    return vxm_size_mul((int64_t)disk.f_bavail, (int64_t)disk.f_frsize) / 3;
}

static vxm_status plan_on_rank_0(vxm_execution *self, const vxm_goal *goal, int64_t memory,
                                 vxm_error *error)
{
    const vxm_job *job = self->job;
    vxm_endpoint_traits outputs[VXM_MAX_OUTPUTS],
        *sources = malloc((size_t)job->graph.value_count * sizeof *sources);
    if (!sources)
        return VXM_FAIL_MEMORY(error);
    for (int i = 0; i < job->input_count; i++) {
        const vxm_endpoint source = vxm_endpoint_of_source(job->inputs[i].value);
        sources[job->inputs[i].value->id] = vxm_traits_of(&source);
    }
    for (int i = 0; i < job->output_count; i++)
        outputs[i] = vxm_traits_of(&self->outputs[i].endpoint);
    vxm_context_budgets(self->context, &self->device_set, self->budgets);
    const char *seed = getenv("VOXMILL_RANDOM_CUTS");
    const vxm_resources resources = {self->budgets,
                                     self->device_set.count,
                                     self->context->threads,
                                     vxm_rank_count(&self->link),
                                     memory,
                                     sources,
                                     outputs,
                                     largest_on_disk(self),
                                     seed ? strtoull(seed, NULL, 10) : 0};
    const vxm_status status = vxm_plan_job(goal, &resources, self->plan, &self->list, error);
    free(sources);
    return status;
}

/* All ranks must take the same passes, so rank 0 plans them within the smallest cap. */
static vxm_status plan(vxm_execution *self, vxm_error *error)
{
    const vxm_goal goal = vxm_job_goal(self->job);
    const vxm_link link = {self->explanation ? NULL : self->link.cluster, self->link.stop};
    const size_t bytes = (size_t)goal.graph->value_count * sizeof(vxm_decision);
    int64_t memory = self->context->memory;
    VXM_TRY(vxm_least_over_ranks(&link, &memory, 1, error));
    if (!vxm_rank(&link))
        VXM_TRY(plan_on_rank_0(self, &goal, memory, error));
    else if (!(self->list.decisions = malloc(bytes)))
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_broadcast(&link, self->list.decisions, (int64_t)bytes, error));
    return vxm_rank(&link) ? vxm_list_tasks(&goal, &self->list, error) : VXM_OK;
}

/* Marks the passes whose stores an earlier run has finished, and those that only served them. */
static vxm_status find_finished_passes(vxm_execution *self, bool *is_finished, vxm_error *error)
{
    bool *is_wanted = calloc((size_t)self->job->graph.value_count, sizeof *is_wanted);
    if (!is_wanted)
        return VXM_FAIL_MEMORY(error);
    for (int t = self->list.count - 1; t >= 0 && !vxm_rank(&self->link); t--) {
        const vxm_task *task = &self->list.tasks[t];
        is_finished[t] = !task->host || vxm_is_sweep(task);
        for (int i = 0; i < task->target_count && is_finished[t]; i++) {
            const vxm_value *value = task->targets[i];
            is_finished[t] = task->outputs[i] >= 0
                                 ? self->outputs[task->outputs[i]].is_finished
                                 : !is_wanted[value->id] || (vxm_is_kept(self, task, value) &&
                                                             vxm_kept_store_is_whole(self, value));
        }
        for (int r = 0; r < task->read_count; r++)
            is_wanted[task->reads[r]->id] |= !is_finished[t];
    }
    free(is_wanted);
    return vxm_broadcast(&self->link, is_finished, self->list.count * (int64_t)sizeof(bool), error);
}

static vxm_status skip_pass(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    self->has_skipped_passes = true;
    atomic_fetch_add(&self->run.monitor->done, task->bytes);
    for (int i = 0; i < task->target_count; i++) {
        const vxm_value *value = task->targets[i];
        if (task->outputs[i] >= 0 || !vxm_is_kept(self, task, value))
            continue;
        VXM_TRY(vxm_open_store(self, task, value, error));
        VXM_TRY(vxm_open_kept_store(self, value, self->list.decisions[value->id].box.count, error));
    }
    return VXM_OK;
}

static vxm_status fetch_image(vxm_execution *self, vxm_value *image, vxm_error *error)
{
    const vxm_store *store = &self->stores[image->id];
    image->bytes = vxm_product(image->image->shape, VXM_AXES) * (int64_t)sizeof(double);
    image->data = malloc((size_t)image->bytes);
    if (!image->data)
        return VXM_FAIL_MEMORY(error);
    return vxm_read_doubles(store->is_open ? store->endpoint.reader
                                           : vxm_endpoint_of_source(image).reader,
                            image->data, error);
}

static vxm_status run_host_function(vxm_execution *self, vxm_node *node, vxm_error *error)
{
    for (int n = 0; n < node->need_count; n++) {
        vxm_value *needed = node->needs[n];
        /* A dry run leaves most of each store unwritten, and so makes no table of one. */
        if (needed->kind != VXM_SMALL_VALUE && !needed->data && self->job->is_dry_run)
            return VXM_OK;
        if (needed->kind == VXM_IMAGE_VALUE && !needed->data)
            VXM_TRY(fetch_image(self, needed, error));
        if (vxm_is_flag_or_tally(needed))
            VXM_TRY(vxm_share_flag(self, needed, error));
    }
    const vxm_status status = node->op->compute(node, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, node->step);
    return status;
}

static vxm_status release(vxm_execution *self, const vxm_task *task, vxm_value *value,
                          vxm_error *error)
{
    if (value->kind != VXM_TABLE_VALUE) {
        free(value->data);
        value->data = NULL;
    }
    if (self->stores[value->id].is_kept)
        return vxm_remove_kept_store(self, value, error);
    vxm_retire_store(self, task, value);
    return VXM_OK;
}

static vxm_status take_task(vxm_execution *self, int t, bool is_finished, vxm_error *error)
{
    const vxm_task *task = &self->list.tasks[t];
    if (is_finished)
        VXM_TRY(skip_pass(self, task, error));
    else if (!task->host)
        VXM_TRY(vxm_take_pass(self, task, error));
    else if (vxm_is_sweep(task))
        VXM_TRY(vxm_take_sweeps(self, task, error));
    else if (task->host->op->kind == VXM_STACK)
        VXM_TRY(vxm_open_stack(self, task->host, error));
    else if (!self->explanation)
        VXM_TRY(run_host_function(self, task->host, error));
    for (int v = 0; v < self->job->graph.value_count; v++)
        if (self->list.last_use[v] == t)
            VXM_TRY(release(self, task, self->job->graph.values[v], error));
    return VXM_OK;
}

static vxm_status explain_work(const vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    double *shares = malloc((size_t)job->graph.value_count * sizeof *shares);
    if (!shares)
        return VXM_FAIL_MEMORY(error);
    const double once = vxm_operations_once(&job->live, job->targets, job->output_count,
                                            self->list.decisions, shares);
    free(shares);
    vxm_text_add(self->explanation, "work:      %ld%% of that of each step done once\n",
                 lround(100 * self->operations / once));
    return VXM_OK;
}

static vxm_status take_tasks(vxm_execution *self, vxm_error *error)
{
    /* A search adds to the estimate for the job that follows it, and that job to what is done. */
    vxm_monitor *monitor = self->run.monitor;
    int64_t total = atomic_load(vxm_is_search(self->job) ? &monitor->total : &monitor->done);
    for (int t = 0; t < self->list.count; t++)
        total = vxm_size_add(total, self->list.tasks[t].bytes);
    atomic_store(&monitor->total, total);
    VXM_TRY(vxm_choose_store_folder(self, error));
    bool *is_finished = calloc((size_t)self->list.count + 1, sizeof *is_finished);
    vxm_status status = is_finished ? VXM_OK : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK && self->store_folder)
        status = find_finished_passes(self, is_finished, error);
    if (status == VXM_OK)
        status = vxm_check_scratch_room(self, is_finished, error);
    for (int t = 0; t < self->list.count && status == VXM_OK; t++)
        status = take_task(self, t, is_finished[t], error);
    free(is_finished);
    return status == VXM_OK && self->explanation && self->report->passes > 1 &&
                   !vxm_is_search(self->job)
               ? explain_work(self, error)
               : status;
}

static vxm_status search_alone(vxm_execution *self, vxm_error *error)
{
    VXM_TRY(vxm_choose_devices(self, error));
    VXM_TRY(vxm_deferred_error_or(plan(self, error), error));
    VXM_TRY(vxm_deferred_error_or(take_tasks(self, error), error));
    return vxm_check_sources(self->job->sources, self->job->input_count, error);
}

/* Rank 0 searches for all, so that they build the same graph whatever their devices. */
static vxm_status perform_search(vxm_execution *self, vxm_error *error)
{
    VXM_TRY(vxm_meet_ranks(self, error));
    const vxm_link all = {self->explanation ? NULL : self->link.cluster, self->link.stop};
    self->link.cluster = NULL;
    if (!vxm_rank(&all))
        VXM_TRY(search_alone(self, error));
    vxm_answer *answer = &self->job->searches.found;
    return vxm_broadcast(&all, answer, sizeof *answer, error);
}

static vxm_status perform(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    VXM_TRY(vxm_cone_init(&self->cone, &job->graph, error));
    VXM_TRY(vxm_await_ranks(self, error));
    if (vxm_is_search(job))
        return perform_search(self, error);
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
    VXM_TRY(vxm_deferred_error_or(plan(self, error), error));
    VXM_TRY(vxm_deferred_error_or(take_tasks(self, error), error));
    VXM_TRY(vxm_check_sources(job->sources, job->input_count, error));
    /* On a network file system, rank 0 sees the others' files once they are closed. */
    const bool leads = !vxm_rank(&self->link);
    if (!leads)
        vxm_close_outputs(self);
    VXM_TRY(vxm_gather_reports(self, error));
    return leads && !self->explanation ? vxm_commit_outputs(self, error) : VXM_OK;
}

static void clear_execution(vxm_execution *self)
{
    for (int i = 0; self->outputs && i < self->job->output_count; i++)
        vxm_metadata_clear(&self->outputs[i].metadata);
    vxm_task_list_clear(&self->list);
    vxm_cone_clear(&self->cone);
    vxm_strings_clear(&self->made_folders);
    free(self->store_folder);
    free(self->stores);
    free(self->outputs);
    free(self);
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
    self->outputs = calloc((size_t)job->output_count + 1, sizeof *self->outputs);
    self->stores = calloc((size_t)job->graph.value_count, sizeof *self->stores);
    self->run.plan = self->plan = &context->plan;
    if (!self->outputs || !self->stores) {
        clear_execution(self);
        return VXM_FAIL_MEMORY(error);
    }
    self->commit_threads = context->threads;
    self->run.pool = context->pool;
    self->run.isa = context->isa;
    self->run.monitor = monitor;
    pthread_mutex_lock(&context->lock);
    VXM_WATCH;
    vxm_status status = perform(self, error);
    if (status != VXM_OK)
        status = vxm_deferred_error_or(status, error);
    for (int v = 0; v < job->graph.value_count; v++)
        vxm_close_store(self, job->graph.values[v]);
    vxm_pass_clear(&self->plan->pass);
    pthread_mutex_unlock(&context->lock);
    vxm_remove_store_folder(self, status != VXM_OK);
    if (status != VXM_OK)
        vxm_point_to_kept_work(self, error);
    vxm_close_outputs(self);
    clear_execution(self);
    return status;
}
