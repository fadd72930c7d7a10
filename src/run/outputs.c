/* Matching a job's results with its sinks, and writing to them. */
#include <stdlib.h>
#include <string.h>

#include "io/base_name.h"
#include "io/name_pattern.h"
#include "io/tables/tables.h"
#include "plan/batches.h"
#include "run/execution.h"

static vxm_status take_measurement_sink(vxm_job *job, const vxm_sink *sink, vxm_error *error)
{
    job->sinks[0] = sink;
    if (sink->to_report || (sink->path && vxm_is_table_name(sink->path)))
        return VXM_OK;
    const bool plots = job->kind == VXM_HISTOGRAM;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s%s%s gives no image: write it to %s",
                    sink->path ? sink->path : "", sink->path ? ": " : "",
                    plots ? "histogram" : "stats",
                    plots ? ".json, .csv, .h5, .svg or .png" : ".json, .csv or .h5");
}

static vxm_status name_sink(vxm_job *job, int r, const vxm_sink *sink, bool is_shared,
                            vxm_error *error)
{
    const char *name = vxm_job_result_name(job, r);
    char *path = NULL;
    if (sink->path)
        VXM_TRY(vxm_fill_result_name(sink->path, name ? name : "", &path, error));
    if (sink->path && !path && job->result_count > 1 && is_shared)
        VXM_TRY(vxm_name_within(sink->path, name, &path, error));
    if (!path && job->result_count > 1 && is_shared)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the pipeline has %d results: put {name} in the output's name, write HDF5, or keep "
            "one, as with result=%s",
            job->result_count, name);
    job->sinks[r] = sink;
    if (!path)
        return VXM_OK;
    const vxm_file_options options = {sizeof options, sink->overwrite, sink->compress,
                                      sink->version,  sink->resume,    sink->keep_receipt};
    const vxm_status status =
        name ? vxm_sink_to_file(path, &options, &job->named[r], error)
             : VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: the pipeline's result has no name: leave out {name}", sink->path);
    free(path);
    job->sinks[r] = job->named[r];
    return status;
}

static vxm_status take_image_sink(vxm_job *job, int r, const vxm_sink *sink, bool is_shared,
                                  vxm_error *error)
{
    if (sink->to_report || (sink->path && !vxm_is_image_name(sink->path)))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s takes a measurement, but the result is an image: write it to .tif, or "
                        "end with histogram or stats",
                        sink->path ? sink->path : "this output");
    VXM_TRY(name_sink(job, r, sink, is_shared, error));
    const vxm_image result = vxm_job_result(job, r);
    const vxm_image_info info = vxm_image_to_info(&result);
    return vxm_sink_check(job->sinks[r], &info, job->inputs, job->input_count, error);
}

vxm_status vxm_job_take_sink(vxm_job *job, const vxm_sink *sink, vxm_error *error)
{
    if (sink->several_count && sink->several_count != job->result_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the pipeline has %d results, for %d outputs",
                        job->result_count, sink->several_count);
    if (job->kind != VXM_IMAGES)
        return take_measurement_sink(job, sink->several_count ? sink->several[0] : sink, error);
    for (int r = 0; r < job->result_count; r++)
        VXM_TRY(take_image_sink(job, r, sink->several_count ? sink->several[r] : sink,
                                !sink->several_count, error));
    return VXM_OK;
}

static vxm_output_request request_for(const vxm_execution *self, const vxm_sink *sink,
                                      const char *pipeline, vxm_reader **readers)
{
    const vxm_job *job = self->job;
    for (int i = 0; i < job->input_count; i++)
        readers[i] = job->inputs[i]->reader;
    return (vxm_output_request){.path = sink->path,
                                .compress = sink->compress,
                                .version = sink->version,
                                .overwrite = sink->overwrite,
                                .metadata = &self->metadata,
                                .pipeline = pipeline,
                                .note = self->job->findings.note.data,
                                .inputs = readers,
                                .input_count = (size_t)job->input_count,
                                .resumption = vxm_resumption_for(self, sink)};
}

/* The pipeline as outputs record it. The caller frees it. */
static vxm_status stored_pipeline(const vxm_job *job, char **text, vxm_error *error)
{
    return vxm_pipeline_text_renaming(job->pipeline, vxm_base_name, text, error);
}

vxm_status vxm_open_output(vxm_execution *self, int r, vxm_strings *warnings, vxm_error *error)
{
    const vxm_sink *sink = self->job->sinks[r];
    vxm_endpoint *endpoint = &self->results[r];
    vxm_reader *readers[VXM_MAX_FEEDS];
    vxm_output_request request = request_for(self, sink, NULL, readers);
    request.info = vxm_image_to_info(&endpoint->image);
    if (self->job->kind != VXM_IMAGES)
        return sink->path
                   ? vxm_table_check(&request, self->job->kind, &self->report->skipped, error)
                   : VXM_OK;
    if (sink->write)
        return vxm_callback_writer(&request.info, sink->write, sink->user, &endpoint->writer,
                                   error);
    if (!sink->path)
        return vxm_array_writer(&request.info, &sink->resident.array, &endpoint->writer, error);
    char *pipeline;
    VXM_TRY(stored_pipeline(self->job, &pipeline, error));
    request.pipeline = pipeline;
    const vxm_status status = vxm_writer_open(&request, warnings, &endpoint->writer, error);
    free(pipeline);
    return status;
}

vxm_status vxm_open_outputs(vxm_execution *self, vxm_error *error)
{
    vxm_job *job = self->job;
    if (job->sinks[0] && job->sinks[0]->path)
        VXM_TRY(vxm_job_metadata(job, &self->metadata, error));
    const bool leads = !vxm_rank(&self->link);
    if (leads)
        VXM_TRY(vxm_identify_inputs(self, error));
    int finished = 0;
    for (int r = 0; r < job->result_count; r++) {
        self->results[r].image = vxm_job_result(job, r);
        self->results[r].resident = job->sinks[r] ? &job->sinks[r]->resident : NULL;
        if (job->sinks[r] && !self->explanation && leads)
            VXM_TRY(vxm_open_output(self, r, &job->warnings, error));
        finished += self->results[r].writer && self->results[r].writer->is_finished;
    }
    self->report->skipped |= finished == job->result_count;
    return VXM_OK;
}

void vxm_find_unit(const vxm_endpoint *results, int count, int64_t *unit)
{
    for (int a = 0; a < VXM_AXES; a++)
        unit[a] = 1;
    for (const vxm_endpoint *result = results; count--; result++) {
        const vxm_endpoint_traits end = vxm_traits_of(result);
        for (int a = 0; a < VXM_AXES && result->writer && result->writer->journal; a++)
            unit[a] = vxm_common_extent(unit[a], end.chunk[a], result->image.shape[a]);
    }
}

vxm_status vxm_annotate_outputs(vxm_execution *self, vxm_error *error)
{
    if (self->job->findings.note.failed)
        return VXM_FAIL_MEMORY(error);
    if (!self->job->findings.note.length || !self->job->sinks[0] || !self->job->sinks[0]->path ||
        vxm_rank(&self->link))
        return VXM_OK;
    vxm_close_outputs(self);
    vxm_strings repeated = {0};
    vxm_status status = VXM_OK;
    for (int r = 0; r < self->job->result_count && !self->explanation && status == VXM_OK; r++)
        status = vxm_open_output(self, r, &repeated, error);
    vxm_strings_clear(&repeated);
    return status;
}

static vxm_status commit_measurements(vxm_execution *self, vxm_error *error)
{
    const vxm_sink *sink = self->job->sinks[0];
    vxm_measurements *found = &self->report->measurements;
    *found = self->job->findings.measurements;
    self->job->findings.measurements = (vxm_measurements){.count = 0};
    if (!sink->path)
        return vxm_deliver_counts(self->device_set.workers[0], sink, found, error);
    vxm_reader *readers[VXM_MAX_FEEDS];
    char *pipeline = NULL, *title = NULL;
    vxm_status status = stored_pipeline(self->job, &pipeline, error);
    if (status == VXM_OK)
        status = vxm_base_name(self->job->inputs[0]->name, &title, error);
    const vxm_output_request request = request_for(self, sink, pipeline, readers);
    if (status == VXM_OK)
        status = vxm_table_write(&request, found, title, &self->run.monitor->stop, error);
    free(pipeline);
    free(title);
    return status;
}

vxm_status vxm_commit_outputs(vxm_execution *self, vxm_error *error)
{
    const vxm_threads threads = {self->context->pool, self->run.write_threads,
                                 .cancel = &self->run.monitor->stop};
    if (atomic_load(threads.cancel))
        return VXM_FAIL_CANCELLED(error);
    if (self->job->findings.measurements.count)
        return commit_measurements(self, error);
    for (int r = 0; r < self->job->result_count; r++) {
        vxm_writer *writer = self->results[r].writer;
        if (writer && writer->ops->commit)
            VXM_TRY(writer->ops->commit(writer, &threads, error));
    }
    return VXM_OK;
}

/* The last first, since the first has made the folders that they share. */
void vxm_close_outputs(vxm_execution *self)
{
    for (int r = self->job->result_count - 1; r >= 0; r--) {
        if (self->results[r].writer)
            self->results[r].writer->ops->close(self->results[r].writer);
        self->results[r].writer = NULL;
    }
}
