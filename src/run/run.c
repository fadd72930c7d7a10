/* The public functions that take a source and a pipeline, and the report of a run. */
#include <stdlib.h>

#include "run/job.h"

/* Less work than this is over before a progress report would be due. */
#define BRIEF_SECONDS 0.005
#define BRIEF_BYTES (4 * VXM_MIB)
#define BRIEF_GPU_OPERATIONS (50e6 * VXM_GPU_OPERATIONS_PER_NS)

typedef struct run {
    vxm_job job;
    vxm_context *context;
    vxm_monitor monitor;
    vxm_report *report;
} run;

static vxm_status perform_run(void *user, vxm_error *error)
{
    run *self = user;
    return vxm_job_perform(&self->job, self->context, &self->monitor, NULL, self->report, error);
}

/* On the caller's own thread, since that says which stream the per-thread default is. */
static vxm_status await_streams(const vxm_job *job, vxm_error *error)
{
    const vxm_resident *last = NULL;
    for (int i = 0; i < job->input_count + job->result_count; i++) {
        const vxm_resident *resident = i < job->input_count
                                           ? &job->inputs[i]->resident
                                           : &job->sinks[i - job->input_count]->resident;
        if (resident->array.memory != VXM_MEMORY_CUDA ||
            (last && last->array.stream == resident->array.stream))
            continue;
        VXM_TRY(vxm_cuda_await_stream(resident->cuda_ordinal, resident->array.stream, error));
        last = resident;
    }
    return VXM_OK;
}

static bool is_brief(const vxm_job *job, const vxm_workload *workload)
{
    bool on_gpu = true;
    for (int i = 0; i <= job->input_count; i++) {
        const vxm_array *array =
            i < job->input_count ? &job->inputs[i]->resident.array : &job->sinks[0]->resident.array;
        /* Files and callbacks may be slow whatever their size. */
        if (!array->data)
            return false;
        on_gpu &= array->memory == VXM_MEMORY_CUDA;
    }
    return on_gpu ? workload->operations < BRIEF_GPU_OPERATIONS
                  : workload->cpu_seconds < BRIEF_SECONDS && workload->bytes < BRIEF_BYTES;
}

static vxm_status monitor_run(run *self, vxm_error *error)
{
    const vxm_job *job = &self->job;
    vxm_workload workload;
    VXM_TRY(vxm_job_workload(job, self->context, &workload, error));
    VXM_TRY(await_streams(job, error));
    atomic_store(&self->monitor.total, vxm_image_size(vxm_job_read_image(job)));
    return vxm_monitor_run(&self->monitor, is_brief(job, &workload), perform_run, self, error);
}

vxm_status vxm_run_into(vxm_context *context, const vxm_source *source,
                        const vxm_pipeline *pipeline, const vxm_sink *const *sinks, int sink_count,
                        const vxm_run_options *options, vxm_report **report, vxm_error *error)
{
    const double start = vxm_now();
    vxm_run_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    run self = {.context = context,
                .monitor = {.progress = ours.progress, .user = ours.progress_user},
                .report = calloc(1, sizeof *self.report)};
    if (!self.report)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = vxm_job_init(&self.job, source, pipeline, sinks, sink_count, error);
    if (status == VXM_OK)
        status = monitor_run(&self, error);
    self.report->warnings = self.job.warnings;
    self.job.warnings = (vxm_strings){0};
    vxm_job_clear(&self.job);
    self.report->seconds = vxm_now() - start;
    if (status == VXM_OK && report)
        *report = self.report;
    else
        vxm_report_free(self.report);
    return status;
}

vxm_status vxm_run(vxm_context *context, const vxm_source *source, const vxm_pipeline *pipeline,
                   const vxm_sink *sink, const vxm_run_options *options, vxm_report **report,
                   vxm_error *error)
{
    VXM_REQUIRE(context && source && pipeline && sink, error);
    return vxm_run_into(context, source, pipeline, &sink, 1, options, report, error);
}

static vxm_status explain_job(vxm_job *job, vxm_context *context, vxm_text *text, vxm_error *error)
{
    vxm_text_add(text, "input:     %s %s, %s\n", vxm_image_words(&job->image).text,
                 vxm_type_name(job->image.type), vxm_size_words(vxm_image_size(&job->image)).text);
    vxm_text_add(text, "output:    %s %s, %s\n", vxm_image_words(&job->result).text,
                 vxm_type_name(job->result.type),
                 vxm_size_words(vxm_image_size(&job->result)).text);
    vxm_monitor monitor = {.progress = NULL};
    vxm_report report = {.passes = 0};
    const vxm_status status = vxm_job_perform(job, context, &monitor, text, &report, error);
    vxm_strings_clear(&report.devices);
    const vxm_sink *sink = job->sinks[0];
    struct stat existing;
    if (sink && sink->path && !sink->overwrite && lstat(sink->path, &existing) == 0)
        vxm_text_add(text, "warning:   %s already exists, so the run needs --overwrite\n",
                     sink->path);
    for (size_t i = 0; i < job->warnings.count; i++)
        vxm_text_add(text, "warning:   %s\n", job->warnings.items[i]);
    return status;
}

vxm_status vxm_explain(vxm_context *context, const vxm_source *source, const vxm_pipeline *pipeline,
                       const vxm_sink *sink, char **text, vxm_error *error)
{
    VXM_REQUIRE(context && source && pipeline && text, error);
    vxm_job job;
    vxm_text explanation = {0};
    vxm_status status = vxm_job_init(&job, source, pipeline, sink ? &sink : NULL, 1, error);
    if (status == VXM_OK)
        status = explain_job(&job, context, &explanation, error);
    if (status == VXM_OK)
        status = vxm_text_finish(&explanation, text, error);
    free(explanation.data);
    vxm_job_clear(&job);
    return status;
}

vxm_status vxm_result_info(const vxm_source *source, const vxm_pipeline *pipeline,
                           vxm_image_info *info, vxm_error *error)
{
    VXM_REQUIRE(source && pipeline, error);
    vxm_job job;
    const vxm_status status = vxm_job_init(&job, source, pipeline, NULL, 0, error);
    const vxm_image_info ours = vxm_image_to_info(&job.result);
    vxm_job_clear(&job);
    return status == VXM_OK ? vxm_export_struct(info, &ours, sizeof ours, error) : status;
}

vxm_status vxm_context_choose_devices(vxm_context *context, const vxm_source *source,
                                      const vxm_pipeline *pipeline, size_t job_count,
                                      char **devices, vxm_error *error)
{
    VXM_REQUIRE(context && devices && (pipeline || !source), error);
    VXM_TRY(vxm_context_check_process(context, error));
    vxm_workload workload = {.cpu_seconds = INFINITY, .cuda_ordinal = -1};
    if (source) {
        vxm_job job;
        vxm_status status = vxm_job_init(&job, source, pipeline, NULL, 0, error);
        if (status == VXM_OK)
            status = vxm_job_workload(&job, context, &workload, error);
        vxm_job_clear(&job);
        VXM_TRY(status);
        workload.cpu_seconds *= (double)job_count;
        workload.bytes *= (double)job_count;
    }
    bool chosen[VXM_MOST_DEVICES];
    vxm_text text = {0};
    pthread_mutex_lock(&context->lock);
    const vxm_status status = vxm_context_choose(context, &workload, chosen, error);
    for (int i = 0; status == VXM_OK && i < context->selected.count; i++)
        if (chosen[i])
            vxm_text_add(&text, "%s%s", text.length ? "," : "", context->selected.entries[i].id);
    pthread_mutex_unlock(&context->lock);
    VXM_TRY(status);
    if (!text.length)
        vxm_text_add(&text, "cpu");
    return vxm_text_finish(&text, devices, error);
}

double vxm_report_seconds(const vxm_report *report)
{
    return report ? report->seconds : 0;
}

int vxm_report_passes(const vxm_report *report)
{
    return report ? report->passes : 0;
}

const char *vxm_report_device(const vxm_report *report, size_t index, int64_t *tiles)
{
    if (!report || index >= report->devices.count)
        return NULL;
    if (tiles)
        *tiles = report->tallies[index].tiles;
    return report->devices.items[index];
}

double vxm_report_compute_seconds(const vxm_report *report, size_t index)
{
    return report && index < report->devices.count ? report->tallies[index].compute_seconds : 0;
}

const char *vxm_report_warning(const vxm_report *report, size_t index)
{
    return report && index < report->warnings.count ? report->warnings.items[index] : NULL;
}

void vxm_report_free(vxm_report *report)
{
    if (!report)
        return;
    vxm_strings_clear(&report->devices);
    vxm_strings_clear(&report->warnings);
    free(report);
}
