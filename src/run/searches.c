/* Running the searches that a job's steps ask for, each as a job of its own, and binding the job
 * again with their answers. */
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "run/job.h"

static vxm_status bind_search(vxm_job *search, const vxm_job *job, int number, vxm_error *error)
{
    VXM_WATCH;
    vxm_job_prepare(search, job->source, job->pipeline, NULL);
    search->searches.answers = job->searches.answers;
    search->searches.answer_count = job->searches.answer_count;
    search->searches.wanted = number;
    search->beside = job->sink ? vxm_first_file_of(job->sink) : NULL;
    const vxm_status status = vxm_job_bind(search, error);
    if (!search->searches.last)
        return status != VXM_OK
                   ? vxm_deferred_error_or(status, error)
                   : VXM_FAIL(error, VXM_ERROR_IO, "an input has changed while it was being read");
    search->output_count = 0;
    VXM_TRY(vxm_job_open_generated(search, 0, error));
    VXM_TRY(vxm_cone_init(&search->live, &search->graph, error));
    vxm_find_cone(&search->live, &search->searches.last, 1, NULL);
    return vxm_deferred_error_or(VXM_OK, error);
}

typedef struct search_run {
    vxm_job job;
    vxm_context *context;
    vxm_monitor *monitor;
    vxm_report report;
} search_run;

static vxm_status perform_search(void *user, vxm_error *error)
{
    search_run *self = user;
    return vxm_job_perform(&self->job, self->context, self->monitor, NULL, &self->report, error);
}

/* Its warnings are dropped, since the job itself takes the same steps and gives them again. */
static vxm_status run_search(const vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                             int *passes, vxm_answer *answer, vxm_error *error)
{
    search_run self = {.context = context, .monitor = monitor};
    vxm_status status = bind_search(&self.job, job, job->searches.answer_count, error);
    if (status == VXM_OK)
        status = vxm_job_await_streams(&self.job, error);
    if (status == VXM_OK)
        status = vxm_monitor_run(monitor, false, perform_search, &self, error);
    *answer = self.job.searches.found;
    *passes += self.report.passes;
    vxm_report_clear(&self.report);
    vxm_job_clear(&self.job);
    return status;
}

static vxm_status bind_again(vxm_job *job, const vxm_answer *answer, vxm_error *error)
{
    const int known = job->searches.answer_count;
    vxm_answer *answers = malloc((size_t)(known + 1) * sizeof *answers);
    if (!answers)
        return VXM_FAIL_MEMORY(error);
    for (int i = 0; i < known; i++)
        answers[i] = job->searches.answers[i];
    answers[known] = *answer;
    vxm_job_clear(job);
    vxm_job_prepare(job, job->source, job->pipeline, job->sink);
    job->searches.answers = job->own_answers = answers;
    job->searches.answer_count = known + 1;
    VXM_WATCH;
    return vxm_deferred_error_or(vxm_job_bind(job, error), error);
}

vxm_status vxm_job_search(vxm_job *job, vxm_status bound, vxm_context *context,
                          vxm_monitor *monitor, int *passes, vxm_error *error)
{
    while (bound == VXM_OK ? vxm_has_open_search(job) : vxm_may_bind_later(job, bound)) {
        vxm_answer answer;
        VXM_TRY(run_search(job, context, monitor, passes, &answer, error));
        bound = bind_again(job, &answer, error);
    }
    return bound;
}

vxm_status vxm_job_describe(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                            bool needs_shape, vxm_error *error)
{
    const vxm_status bound = vxm_job_init(job, source, pipeline, NULL, error);
    if (bound == VXM_OK ? !(needs_shape && vxm_has_provisional_shape(job))
                        : !vxm_may_bind_later(job, bound))
        return bound;
    vxm_context *context;
    VXM_TRY(vxm_context_create(NULL, &context, error));
    const vxm_status status =
        vxm_job_search(job, bound, context, &(vxm_monitor){.progress = NULL}, &(int){0}, error);
    vxm_context_free(context);
    return status;
}

vxm_status vxm_explain_searches(const vxm_job *job, vxm_context *context, vxm_text *text,
                                vxm_report *report, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (int number = job->searches.answer_count; number < job->searches.count && status == VXM_OK;
         number++) {
        vxm_job search;
        vxm_report own = {.passes = report->passes};
        status = bind_search(&search, job, number, error);
        if (status == VXM_OK) {
            vxm_text_add(text, "search for %s, before the rest is planned\n",
                         search.searches.last->node->step);
            status = vxm_job_perform(&search, context, &(vxm_monitor){.progress = NULL}, text, &own,
                                     error);
        }
        report->passes = own.passes;
        vxm_report_clear(&own);
        vxm_job_clear(&search);
    }
    return status;
}

static vxm_status write_answers(const vxm_searches *searches, char **answers, vxm_error *error)
{
    vxm_text text = {0};
    for (int i = 0; i < searches->answer_count; i++)
        for (int n = 0; n < VXM_ANSWER_NUMBERS; n++)
            vxm_text_add(&text, "%s%c", vxm_number_string(searches->answers[i].numbers[n]).text,
                         n + 1 < VXM_ANSWER_NUMBERS ? ' ' : '\n');
    return vxm_text_finish(&text, answers, error);
}

vxm_status vxm_run_searches(vxm_context *context, const vxm_source *source,
                            const vxm_pipeline *pipeline, const vxm_run_options *options,
                            char **answers, vxm_error *error)
{
    VXM_REQUIRE(context && source && pipeline && answers, error);
    vxm_run_options ours;
    VXM_TRY(vxm_import_struct(&ours, sizeof ours, options, error));
    vxm_monitor monitor = {.progress = ours.progress, .user = ours.progress_user, .goes_on = true};
    vxm_job job;
    vxm_status status = vxm_job_init(&job, source, pipeline, NULL, error);
    atomic_store(&monitor.total, vxm_image_bytes(&source->info));
    status = vxm_job_search(&job, status, context, &monitor, &(int){0}, error);
    if (status == VXM_OK)
        status = write_answers(&job.searches, answers, error);
    vxm_job_clear(&job);
    return status;
}

vxm_status vxm_pipeline_set_answers(vxm_pipeline *pipeline, const char *answers, vxm_error *error)
{
    VXM_REQUIRE(pipeline && answers, error);
    int count = 0;
    for (const char *at = answers; (at = strchr(at, '\n')) && count < VXM_MAX_STEPS; at++)
        count++;
    vxm_answer *parsed = malloc((size_t)(count + 1) * sizeof *parsed);
    if (!parsed)
        return VXM_FAIL_MEMORY(error);
    const char *at = answers;
    for (int i = 0; i < count; i++) {
        for (int n = 0; at && n < VXM_ANSWER_NUMBERS; n++) {
            at = vxm_scan_number(at, &parsed[i].numbers[n]);
            at = at && *at == (n + 1 < VXM_ANSWER_NUMBERS ? ' ' : '\n') ? at + 1 : NULL;
        }
    }
    if (!at || *at) {
        free(parsed);
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the answers are not text from vxm_run_searches");
    }
    free(pipeline->answers);
    pipeline->answers = parsed;
    pipeline->answer_count = count;
    return VXM_OK;
}
