/* Opening a job's outputs, and committing them. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/base_name.h"
#include "io/layout/commit.h"
#include "io/tables/tables.h"
#include "plan/batches.h"
#include "run/scans.h"

/* Incomplete chunks may wait in this part of the memory cap, and beyond it go to the disk. */
enum { WAITING_SHARE = 16 };

/* A vxm_output_request, and what it points to. */
typedef struct request {
    vxm_output_request asked;
    vxm_reader *readers[VXM_MAX_INPUTS];
    vxm_found_list found; /* its entries borrow the graph's values */
    char *pipeline;
} request;

static void clear_request(request *self)
{
    free(self->found.entries);
    free(self->pipeline);
}

/* Lists the numbers found so far that went into the output. */
static vxm_status list_found(vxm_execution *self, int output, vxm_found_list *list,
                             vxm_error *error)
{
    const vxm_found_list *all = &self->job->graph.found;
    *list = (vxm_found_list){all->count ? malloc(all->count * sizeof *all->entries) : NULL, 0};
    if (!list->entries)
        return all->count ? VXM_FAIL_MEMORY(error) : VXM_OK;
    vxm_find_cone(&self->cone, &self->job->outputs[output].value, 1, NULL);
    for (size_t i = 0; i < all->count; i++)
        if (self->cone.marks[all->entries[i].value])
            list->entries[list->count++] = all->entries[i];
    return VXM_OK;
}

/* For an output that is a file. Clear the request after a failure too. */
static vxm_status make_request(vxm_execution *self, int output, request *made, vxm_error *error)
{
    const vxm_job *job = self->job;
    const vxm_sink *sink = job->outputs[output].sink;
    *made = (request){.pipeline = NULL};
    for (int i = 0; i < job->input_count; i++)
        made->readers[i] = job->sources[i]->reader;
    VXM_TRY(list_found(self, output, &made->found, error));
    VXM_TRY(vxm_pipeline_text_renaming(job->pipeline, vxm_base_name, &made->pipeline, error));
    made->asked = (vxm_output_request){
        .path = sink->path,
        .compress = sink->compress,
        .version = sink->version,
        .layout = sink->layout,
        .waiting_bytes = self->context->memory / WAITING_SHARE / job->output_count,
        .rank_count = self->link.cluster ? vxm_rank_count(&self->link) : 0,
        .overwrite = sink->overwrite,
        .metadata = &self->outputs[output].metadata,
        .info = vxm_info_of(job->outputs[output].value),
        .pipeline = made->pipeline,
        .found = &made->found,
        .inputs = made->readers,
        .input_count = (size_t)job->input_count,
        .resumption = vxm_resumption_for(self, sink)};
    return VXM_OK;
}

vxm_status vxm_open_one_output(vxm_execution *self, int output, vxm_strings *warnings,
                               vxm_error *error)
{
    const vxm_sink *sink = self->job->outputs[output].sink;
    const vxm_value *value = self->job->outputs[output].value;
    vxm_open_output *opened = &self->outputs[output];
    vxm_writer **writer = &opened->endpoint.writer;
    const vxm_image_info info = vxm_info_of(value);
    if (!sink->path)
        return sink->to_report ? VXM_OK
               : sink->write   ? vxm_callback_writer(&info, sink->write, sink->user, writer, error)
                               : vxm_array_writer(&info, &sink->resident.array, writer, error);
    request made;
    vxm_status status = make_request(self, output, &made, error);
    if (status == VXM_OK)
        status = value->kind == VXM_TABLE_VALUE
                     ? vxm_table_check(&made.asked, value->table_kind,
                                       value->outline->table && value->outline->table->plot,
                                       &opened->is_finished, error)
                 : self->job->outputs[output].is_scan
                     ? vxm_open_scan_output(self, output, &made.asked, warnings, error)
                     : vxm_writer_open(&made.asked, warnings, writer, error);
    clear_request(&made);
    if (*writer)
        opened->is_finished = (*writer)->is_finished;
    return status;
}

vxm_status vxm_open_outputs(vxm_execution *self, vxm_error *error)
{
    vxm_job *job = self->job;
    const bool leads = !vxm_rank(&self->link);
    if (leads)
        VXM_TRY(vxm_identify_inputs(self, error));
    int finished = 0;
    for (int i = 0; i < job->output_count; i++) {
        const vxm_output *output = &job->outputs[i];
        vxm_open_output *opened = &self->outputs[i];
        opened->endpoint.image = *output->value->image;
        if (output->sink && output->value->kind == VXM_IMAGE_VALUE)
            opened->endpoint.resident = &output->sink->resident;
        if (output->sink && output->sink->path && output->value->kind == VXM_IMAGE_VALUE)
            VXM_TRY(vxm_metadata_of(output->value, &opened->metadata, error));
    }
    for (int i = 0; i < job->output_count && !self->explanation && leads; i++) {
        if (job->outputs[i].sink && !job->outputs[i].image_key)
            VXM_TRY(vxm_open_one_output(self, i, &job->warnings, error));
        finished += self->outputs[i].is_finished;
    }
    self->report->skipped = finished == job->output_count;
    self->found_at_opening = job->graph.found.count;
    return VXM_OK;
}

void vxm_find_unit(const vxm_endpoint *results, int count, const int64_t *domain, int64_t *unit)
{
    for (int a = 0; a < VXM_AXES; a++)
        unit[a] = 1;
    for (const vxm_endpoint *result = results; count--; result++) {
        const vxm_writer *writer = result->writer;
        for (int i = 0; writer && writer->journal && i < result->image.ndim; i++) {
            const int a = result->image.order[i];
            const int64_t extent = writer->unit[i] ? writer->unit[i] : vxm_max(writer->chunk[i], 1);
            if (result->image.shape[a] == domain[a])
                unit[a] = vxm_common_extent(unit[a], extent, domain[a]);
        }
    }
}

static void close_output(vxm_open_output *output)
{
    if (output->endpoint.writer)
        output->endpoint.writer->ops->close(output->endpoint.writer);
    output->endpoint.writer = NULL;
}

/* Such outputs are written in several passes, and no found number goes into them. */
static bool shares_file_with_fields(const vxm_job *job, int output)
{
    return job->outputs[output].image_key ||
           (output + 1 < job->output_count && job->outputs[output + 1].image_key);
}

vxm_status vxm_annotate_outputs(vxm_execution *self, const vxm_task *task, vxm_error *error)
{
    if (self->job->graph.found.count == self->found_at_opening || vxm_rank(&self->link))
        return VXM_OK;
    int outputs[VXM_MAX_TARGETS], count = 0;
    for (int t = 0; t < task->target_count; t++)
        if (task->outputs[t] >= 0 && self->job->outputs[task->outputs[t]].sink->path &&
            !shares_file_with_fields(self->job, task->outputs[t]))
            outputs[count++] = task->outputs[t];
    for (int i = count - 1; i >= 0; i--)
        close_output(&self->outputs[outputs[i]]);
    vxm_strings repeated = {0};
    vxm_status status = VXM_OK;
    for (int i = 0; i < count && status == VXM_OK; i++)
        status = vxm_open_one_output(self, outputs[i], &repeated, error);
    vxm_strings_clear(&repeated);
    return status;
}

static vxm_status stage_table(vxm_execution *self, int output, vxm_writer **writer,
                              vxm_error *error)
{
    const vxm_value *table = self->job->outputs[output].value;
    request made;
    char *title = NULL;
    vxm_status status = make_request(self, output, &made, error);
    if (status == VXM_OK)
        status = vxm_base_name(vxm_facts_of(table)->name, &title, error);
    if (status == VXM_OK)
        status = vxm_table_stage(&made.asked, table->data, title, &self->run.monitor->stop, writer,
                                 error);
    clear_request(&made);
    free(title);
    return status;
}

/* Gives the caller every table: the last result's in the report itself, and each of the others in
 * one that follows it. The first report of a table owns it. */
static vxm_status report_tables(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    for (int i = 0; i < job->output_count; i++) {
        const vxm_output *output = &job->outputs[i];
        if (output->value->kind != VXM_TABLE_VALUE || !output->value->data)
            continue;
        vxm_report *report = self->report;
        if (output->name) {
            if (!(report = calloc(1, sizeof *report)))
                return VXM_FAIL_MEMORY(error);
            report->next = self->report->next;
            self->report->next = report;
            if (!(report->name = strdup(output->name)))
                return VXM_FAIL_MEMORY(error);
        }
        vxm_measurements *table = output->value->data;
        report->threads = self->context->threads;
        report->measurements = *table;
        table->is_borrowed = true;
    }
    return VXM_OK;
}

vxm_status vxm_commit_outputs(vxm_execution *self, vxm_error *error)
{
    const vxm_job *job = self->job;
    const vxm_threads threads = {self->context->pool, self->commit_threads,
                                 .cancel = &self->run.monitor->stop};
    if (atomic_load(threads.cancel))
        return VXM_FAIL_CANCELLED(error);
    VXM_TRY(report_tables(self, error));
    vxm_writer *writers[VXM_MAX_OUTPUTS];
    for (int i = 0; i < job->output_count; i++) {
        const vxm_output *output = &job->outputs[i];
        vxm_writer **writer = &self->outputs[i].endpoint.writer;
        if (output->sink->to_report)
            VXM_TRY(vxm_deliver_counts(self->device_set.workers[0], output->sink,
                                       output->value->data, error));
        else if (output->value->kind == VXM_TABLE_VALUE && !self->outputs[i].is_finished)
            VXM_TRY(stage_table(self, i, writer, error));
        writers[i] = *writer;
    }
    return vxm_commit_together(writers, (size_t)job->output_count, &threads, error);
}

/* The last first, since the first has made the folders that they share. */
void vxm_close_outputs(vxm_execution *self)
{
    for (int i = self->job->output_count - 1; i >= 0; i--)
        close_output(&self->outputs[i]);
}
