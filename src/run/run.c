/* The public functions that take a source and a pipeline. */
#include <stdlib.h>

#include "base/deferred_error.h"
#include "io/meta/labels_json.h"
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

static bool is_brief(const vxm_job *job, const vxm_workload *workload)
{
    bool on_gpu = true;
    for (int i = 0; i < job->input_count + job->output_count; i++) {
        const vxm_sink *sink =
            i < job->input_count ? NULL : job->outputs[i - job->input_count].sink;
        if (sink && sink->to_report)
            continue;
        const vxm_array *array = sink ? &sink->resident.array : &job->sources[i]->resident.array;
        /* Files and callbacks may be slow whatever their size. */
        if (!array->data)
            return false;
        on_gpu &= array->memory == VXM_MEMORY_CUDA;
    }
    return on_gpu ? workload->operations < BRIEF_GPU_OPERATIONS
                  : workload->cpu_seconds < BRIEF_SECONDS && workload->bytes < BRIEF_BYTES;
}

static vxm_status bind_job(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                           const vxm_sink *sink, vxm_error *error)
{
    VXM_WATCH;
    return vxm_deferred_error_or(vxm_job_init(job, source, pipeline, sink, error), error);
}

static vxm_status monitor_run(run *self, vxm_error *error)
{
    const vxm_job *job = &self->job;
    vxm_workload workload;
    VXM_TRY(vxm_job_workload(job, self->context, &workload, error));
    VXM_TRY(vxm_job_await_streams(job, error));
    atomic_store(&self->monitor.total,
                 vxm_size_add(atomic_load(&self->monitor.done),
                              vxm_size_mul(vxm_job_read_bytes(job), vxm_job_readings(job))));
    return vxm_monitor_run(&self->monitor, is_brief(job, &workload), perform_run, self, error);
}

vxm_status vxm_run(vxm_context *context, const vxm_source *source, const vxm_pipeline *pipeline,
                   const vxm_sink *sink, const vxm_run_options *options, vxm_report **report,
                   vxm_error *error)
{
    VXM_REQUIRE(context && source && pipeline && sink, error);
    const double start = vxm_now();
    vxm_run_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    run self = {.context = context,
                .monitor = {.progress = ours.progress, .user = ours.progress_user},
                .report = calloc(1, sizeof *self.report)};
    if (!self.report)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = bind_job(&self.job, source, pipeline, sink, error);
    if (vxm_has_open_search(&self.job)) {
        atomic_store(&self.monitor.total, vxm_image_bytes(&source->info));
        self.monitor.goes_on = true;
        status =
            vxm_job_search(&self.job, status, context, &self.monitor, &self.report->passes, error);
        self.monitor.goes_on = false;
    }
    if (status == VXM_OK)
        status = monitor_run(&self, error);
    self.report->warnings = self.job.warnings;
    self.job.warnings = (vxm_strings){0};
    self.report->found = self.job.graph.found;
    self.job.graph.found = (vxm_found_list){0};
    vxm_job_clear(&self.job);
    self.report->seconds = vxm_now() - start;
    if (status == VXM_OK && report)
        *report = self.report;
    else
        vxm_report_free(self.report);
    return status;
}

static void explain_image(const char *label, const vxm_image *image, const char *remark,
                          vxm_text *text)
{
    vxm_text_add(text, "%-10s %s %s, %s%s\n", label, vxm_image_string(image).text,
                 vxm_type_name(image->type), vxm_size_string(vxm_image_size(image)).text, remark);
}

static vxm_status explain_job(vxm_job *job, vxm_context *context, vxm_text *text, vxm_error *error)
{
    static const char *const labels[] = {
        "output:", [VXM_FLAT_KEY] = "flats:", [VXM_DARK_KEY] = "darks:"};
    for (int i = 0; i < job->input_count; i++)
        if (vxm_facts_of(job->inputs[i].value)->is_data)
            explain_image("input:", job->inputs[i].value->image, "", text);
    for (int i = 0; i < job->output_count; i++)
        if (job->outputs[i].value->kind == VXM_IMAGE_VALUE)
            explain_image(
                labels[job->outputs[i].image_key], job->outputs[i].value->image,
                job->searches.decides_shape ? " (provisional until the search has run)" : "", text);
    vxm_monitor monitor = {.progress = NULL};
    vxm_report report = {.passes = 0};
    vxm_status status = vxm_explain_searches(job, context, text, &report, error);
    if (status == VXM_OK && vxm_has_open_search(job))
        vxm_text_add(text, "then, with a provisional answer:\n");
    if (status == VXM_OK)
        status = vxm_job_perform(job, context, &monitor, text, &report, error);
    vxm_report_clear(&report);
    for (int i = 0; i < job->output_count; i++) {
        const vxm_sink *sink = job->outputs[i].sink;
        struct stat existing;
        if (sink && sink->path && !sink->overwrite && !sink->resume &&
            !vxm_holds_parts(sink->path) && lstat(sink->path, &existing) == 0)
            vxm_text_add(text, "warning:   %s already exists, so the run needs --overwrite\n",
                         sink->path);
    }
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
    vxm_status status = vxm_job_init(&job, source, pipeline, sink, error);
    if (vxm_may_bind_later(&job, status)) {
        vxm_text_add(&explanation, "search:    has been run, since a step needs the true shape\n");
        status = vxm_job_search(&job, status, context, &(vxm_monitor){.progress = NULL}, &(int){0},
                                error);
    }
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
    const vxm_status status = vxm_job_describe(&job, source, pipeline, true, error);
    const vxm_image_info ours = status == VXM_OK ? vxm_info_of(job.current.value) : source->info;
    vxm_job_clear(&job);
    return status == VXM_OK ? vxm_export_struct(info, &ours, sizeof ours, error) : status;
}

static vxm_status list_channels(const vxm_value *value, char **names, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(value);
    vxm_metadata metadata = {.angles = NULL};
    const vxm_status status = vxm_metadata_of(value, &metadata, error);
    const vxm_labels *labels = vxm_labels_along(&metadata, &info, 'c');
    const int64_t count = status == VXM_OK && vxm_labels_have_names(labels) ? labels->count : 0;
    vxm_text text = {0};
    for (int64_t c = 0; c < count; c++) {
        for (const char *at = vxm_label_name(labels, c); *at; at++)
            vxm_text_add(&text, "%c", *at == '\n' ? ' ' : *at);
        vxm_text_add(&text, "\n");
    }
    vxm_metadata_clear(&metadata);
    return status == VXM_OK ? vxm_text_finish(&text, names, error) : status;
}

vxm_status vxm_result_channels(const vxm_source *source, const vxm_pipeline *pipeline, char **names,
                               vxm_error *error)
{
    VXM_REQUIRE(source && pipeline && names, error);
    vxm_job job;
    vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
    if (status == VXM_OK)
        status = list_channels(job.current.value, names, error);
    vxm_job_clear(&job);
    return status;
}

/* Channels that are each RGB lie along p, and have their names there. */
static json_t *labels_to_show(const vxm_metadata *metadata, const vxm_image_info *info)
{
    json_t *object = vxm_labels_to_json(metadata, info);
    const vxm_labels *along_p = vxm_labels_along(metadata, info, 'p');
    if (!object || json_object_get(object, "channels") || !vxm_labels_have_names(along_p))
        return object;
    json_t *names = json_array();
    int failures = 0;
    for (int64_t p = 0; p < along_p->count; p++)
        failures |= json_array_append_new(names, json_string(vxm_label_name(along_p, p)));
    if (json_object_set_new(object, "channels", names) == 0 && !failures)
        return object;
    json_decref(object);
    return NULL;
}

vxm_status vxm_result_metadata(const vxm_source *source, const vxm_pipeline *pipeline, char **json,
                               vxm_error *error)
{
    VXM_REQUIRE(source && pipeline && json, error);
    vxm_job job;
    vxm_metadata metadata = {.angles = NULL};
    vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
    if (status == VXM_OK)
        status = vxm_metadata_of(job.current.value, &metadata, error);
    if (status == VXM_OK) {
        const vxm_image_info info = vxm_info_of(job.current.value);
        status = vxm_json_dump(labels_to_show(&metadata, &info), 0, json, error);
    }
    vxm_metadata_clear(&metadata);
    vxm_job_clear(&job);
    return status;
}

static vxm_results results_of(const vxm_job *job)
{
    const vxm_value *value = job->current.value;
    vxm_results results = {.kind = value->table_kind,
                           .bins = value->bins,
                           .is_global = value->kind == VXM_TABLE_VALUE ||
                                        vxm_job_readings(job) > 1 || vxm_has_open_search(job),
                           .searches =
                               (int)vxm_max(0, job->searches.count - job->searches.answer_count),
                           .has_provisional_shape = vxm_has_provisional_shape(job),
                           .info = vxm_info_of(value),
                           .holds_objects = value->kind == VXM_IMAGE_VALUE &&
                                            vxm_meaning_of(value) & (VXM_IS_MASK | VXM_IS_LABELS)};
    for (; value && value->kind == VXM_IMAGE_VALUE;
         value = job->current.is_several ? value->next : NULL) {
        results.names[results.count] = value->name;
        results.types[results.count++] = value->image->type;
    }
    return results;
}

vxm_status vxm_describe_results(const vxm_source *source, const vxm_pipeline *pipeline,
                                vxm_results *results, vxm_error *error)
{
    VXM_REQUIRE(source && pipeline, error);
    vxm_job job;
    const vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
    const vxm_results ours = status == VXM_OK ? results_of(&job) : (vxm_results){0};
    vxm_job_clear(&job);
    return status == VXM_OK ? vxm_export_struct(results, &ours, sizeof ours, error) : status;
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
        vxm_status status = vxm_job_describe(&job, source, pipeline, false, error);
        if (status == VXM_OK)
            status = vxm_job_workload(&job, context, &workload, error);
        vxm_job_clear(&job);
        VXM_TRY(status);
        workload.cpu_seconds *= (double)job_count;
        workload.bytes *= (double)job_count;
    }
    vxm_text text = {0};
    pthread_mutex_lock(&context->lock);
    const vxm_status status = vxm_context_name_devices(context, &workload, &text, error);
    pthread_mutex_unlock(&context->lock);
    VXM_TRY(status);
    return vxm_text_finish(&text, devices, error);
}
