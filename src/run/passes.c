/* The passes of a job: a spill if the input would be decoded too often, a survey for each global
 * figure that a step needs, and the pass that writes the results. */
#include <stdlib.h>

#include "run/performance.h"

static vxm_status take_surveys(vxm_performance *self, vxm_error *error)
{
    for (int n = self->first_node; n < self->job->node_count; n++) {
        vxm_node *node = &self->job->nodes[n];
        while (node->survey_bytes) {
            atomic_fetch_add(&self->course.monitor->total, self->course.progress_bytes);
            VXM_TRY(vxm_plan_pass(self, &self->team, 0, n + 1, NULL, error));
            VXM_TRY(vxm_take_pass(self, &self->team, ": survey the whole image", error));
            if (self->explanation)
                break;
            VXM_TRY(vxm_finish_survey(&self->course, node, error));
        }
    }
    return VXM_OK;
}

static vxm_status open_writer(vxm_job *job, const vxm_sink *sink, vxm_port *port, vxm_error *error)
{
    const vxm_image_info info = vxm_image_to_info(&port->image);
    if (sink->write)
        return vxm_callback_writer(&info, sink->write, sink->user, &port->writer, error);
    if (!sink->path)
        return vxm_array_writer(&info, &sink->resident.array, &port->writer, error);
    vxm_reader *readers[VXM_MOST_FEEDS];
    for (int i = 0; i < job->input_count; i++)
        readers[i] = job->inputs[i]->reader;
    const vxm_output_request request = {.path = sink->path,
                                        .compress = sink->compress,
                                        .overwrite = sink->overwrite,
                                        .info = info,
                                        .pipeline = job->pipeline->text,
                                        .inputs = readers,
                                        .input_count = (size_t)job->input_count};
    return vxm_writer_open(&request, &job->warnings, &port->writer, error);
}

/* Outputs are opened first, so that one that exists is refused before a GPU has started. */
static vxm_status prepare(vxm_performance *self, vxm_error *error)
{
    vxm_job *job = self->job;
    for (int r = 0; r < job->result_count; r++) {
        self->results[r].image = vxm_job_result(job, r);
        self->results[r].resident = job->sinks[r] ? &job->sinks[r]->resident : NULL;
        if (job->sinks[r] && !self->explanation)
            VXM_TRY(open_writer(job, job->sinks[r], &self->results[r], error));
    }
    vxm_workload workload;
    bool chosen[VXM_MOST_DEVICES];
    VXM_TRY(vxm_job_workload(job, self->context, &workload, error));
    workload.wants_gpu = job->rehearses;
    VXM_TRY(vxm_context_choose(self->context, &workload, chosen, error));
    VXM_TRY(vxm_context_muster(self->context, chosen, &self->team, error));
    if (!self->explanation)
        vxm_context_note(self->context, &workload);
    for (int w = 0; w < self->team.count; w++)
        VXM_TRY(vxm_strings_add(&self->report->devices, error, "%s",
                                self->team.workers[w]->device->id));
    return VXM_OK;
}

static vxm_status perform(vxm_performance *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    VXM_TRY(prepare(self, error));
    if (!job->rehearses)
        VXM_TRY(vxm_spill_inputs(self, error));
    VXM_TRY(take_surveys(self, error));
    VXM_TRY(vxm_plan_pass(self, &self->team, 0, job->node_count, self->results, error));
    VXM_TRY(vxm_take_pass(self, &self->team, "", error));
    const vxm_crew crew = {self->context->pool, self->course.write_lanes,
                           &self->course.monitor->stop};
    if (atomic_load(crew.cancel))
        return VXM_FAIL_CANCELLED(error);
    for (int r = 0; r < job->result_count; r++) {
        vxm_writer *writer = self->results[r].writer;
        if (writer && writer->ops->commit)
            VXM_TRY(writer->ops->commit(writer, &crew, error));
    }
    return VXM_OK;
}

static void close_port(const vxm_port *port)
{
    if (port->writer)
        port->writer->ops->close(port->writer);
    if (port->reader)
        port->reader->ops->close(port->reader);
}

vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error)
{
    VXM_TRY(vxm_context_check_process(context, error));
    vxm_performance *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    self->job = job;
    self->context = context;
    self->explanation = explanation;
    self->report = report;
    for (int i = 0; i < job->input_count; i++) {
        const vxm_source *source = job->inputs[i];
        self->inputs[i] =
            (vxm_port){source->reader, NULL, &source->resident, vxm_image_from_info(&source->info)};
    }
    self->course.plan = &self->plan;
    self->course.pool = context->pool;
    self->course.isa = context->isa;
    self->course.monitor = monitor;
    self->course.progress_bytes = atomic_load(&monitor->total);
    pthread_mutex_lock(&context->lock);
    const vxm_status status = perform(self, error);
    pthread_mutex_unlock(&context->lock);
    for (int i = 0; i < job->input_count; i++)
        close_port(&self->spills[i]);
    for (int r = 0; r < job->result_count; r++)
        close_port(&self->results[r]);
    vxm_pass_clear(&self->plan.pass);
    free(self);
    return status;
}
