/* voxmill batch: each worker pulls the next whole input. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "batch_devices.h"
#include "batch_names.h"
#include "interrupt.h"
#include "report.h"

enum { FAILURES_NAMED = 10 };

typedef struct batch batch;

typedef struct batch_worker {
    batch *all;
    const char *device;
    vxm_context *context;
    pthread_t thread;
    bool has_thread;
    double fraction; /* of the job in hand */
    uint64_t bytes;  /* of the job in hand */
    int64_t tiles;
    double compute_seconds;
    int64_t jobs;
} batch_worker;

struct batch {
    const job_settings *settings;
    const batch_names *names;
    batch_worker *workers;
    size_t worker_count;

    pthread_mutex_t lock; /* guards what follows, and the workers' figures */
    size_t taken;
    size_t finished; /* failures included */
    size_t failed;
    uint64_t bytes;
    int passes;
    json_t *warnings;
    char **errors; /* one for each job; NULL unless it failed */
};

/* Every job counts the same, since inputs are not opened ahead. Call with the lock held. */
static void show_progress(const batch *all)
{
    const size_t count = all->names->inputs.count;
    double jobs = (double)all->finished;
    for (size_t i = 0; i < all->worker_count; i++)
        jobs += all->workers[i].fraction;
    char remark[64];
    snprintf(remark, sizeof remark, "%zu of %zu", all->finished, count);
    progress_show(jobs / (double)count, all->bytes, remark);
}

static int on_progress(void *user, uint64_t done, uint64_t total)
{
    batch_worker *worker = user;
    batch *all = worker->all;
    pthread_mutex_lock(&all->lock);
    all->bytes += done - worker->bytes;
    worker->bytes = done;
    worker->fraction = total ? (double)done / (double)total : 0;
    show_progress(all);
    pthread_mutex_unlock(&all->lock);
    return interrupt_pending();
}

/* Among many jobs, a message must say which input it is about. */
static char *about_input(const char *input, const char *message)
{
    if (!strncmp(message, input, strlen(input)) && message[strlen(input)] == ':')
        return allocated(strdup(message));
    return text_format("%s: %s", input, message);
}

static void record_success(batch_worker *worker, const char *input, const vxm_report *report)
{
    batch *all = worker->all;
    int64_t tiles = 0;
    for (size_t i = 0; vxm_report_device(report, i, &tiles); i++) {
        worker->tiles += tiles;
        worker->compute_seconds += vxm_report_compute_seconds(report, i);
    }
    worker->jobs++;
    if (all->passes < vxm_report_passes(report))
        all->passes = vxm_report_passes(report);
    for (size_t i = 0; vxm_report_warning(report, i); i++) {
        char *warning = about_input(input, vxm_report_warning(report, i));
        console_warning(warning);
        json_array_append_new(all->warnings, text_to_json(warning));
        free(warning);
    }
}

static void carry_out(batch_worker *worker, size_t index)
{
    batch *all = worker->all;
    const char *input = all->names->inputs.items[index];
    const job task = {.inputs = &input,
                      .input_count = 1,
                      .output = all->names->outputs.items[index],
                      .progress = on_progress,
                      .progress_user = worker};
    vxm_error error;
    vxm_report *report = NULL;
    const vxm_status status = job_carry_out(&task, all->settings, worker->context, &report, &error);

    pthread_mutex_lock(&all->lock);
    worker->fraction = 0;
    worker->bytes = 0;
    all->finished += status != VXM_CANCELLED;
    if (report) {
        record_success(worker, input, report);
    } else if (status != VXM_OK && status != VXM_CANCELLED) {
        all->failed++;
        all->errors[index] = about_input(input, error.message);
        console_message("%s", all->errors[index]);
    }
    show_progress(all);
    pthread_mutex_unlock(&all->lock);
    vxm_report_free(report);
}

static bool take_job(batch *all, size_t *index)
{
    pthread_mutex_lock(&all->lock);
    const bool found = all->taken < all->names->inputs.count && !interrupt_pending();
    *index = all->taken;
    all->taken += found;
    pthread_mutex_unlock(&all->lock);
    return found;
}

static void *work(void *user)
{
    batch_worker *worker = user;
    size_t index;
    while (take_job(worker->all, &index))
        carry_out(worker, index);
    return NULL;
}

static void run_jobs(batch *all)
{
    for (size_t i = 1; i < all->worker_count; i++) {
        batch_worker *worker = &all->workers[i];
        const int code = pthread_create(&worker->thread, NULL, work, worker);
        worker->has_thread = code == 0;
        if (code != 0)
            console_message("warning: %s stays idle: cannot start a thread: %s", worker->device,
                            strerror(code));
    }
    work(&all->workers[0]);
    for (size_t i = 1; i < all->worker_count; i++)
        if (all->workers[i].has_thread)
            pthread_join(all->workers[i].thread, NULL);
}

/* Which worker gets a job is decided while running, so the plans take the workers in turn. */
static void explain_jobs(batch *all)
{
    const size_t count = all->names->inputs.count;
    printf("%zu job%s on %zu worker%s:", count, plural(count), all->worker_count,
           plural(all->worker_count));
    for (size_t i = 0; i < all->worker_count; i++)
        printf("%s %s", i ? "," : "", all->workers[i].device);
    putchar('\n');
    for (size_t i = 0, worker = 0; i < count; i++) {
        printf("\n%s -> %s\n", all->names->inputs.items[i], all->names->outputs.items[i]);
        fflush(stdout);
        carry_out(&all->workers[worker], i);
        worker = worker + 1 < all->worker_count ? worker + 1 : 0;
    }
}

static json_t *batch_report(const batch *all, double seconds)
{
    json_t *devices = json_array(), *failures = json_array();
    for (size_t i = 0; i < all->worker_count; i++) {
        json_t *device = report_device(all->workers[i].device, all->workers[i].tiles,
                                       all->workers[i].compute_seconds);
        json_object_set_new(device, "jobs", json_integer(all->workers[i].jobs));
        json_array_append_new(devices, device);
    }
    for (size_t i = 0; i < all->names->inputs.count; i++)
        if (all->errors[i])
            json_array_append_new(failures, json_pack("{so so}", "input",
                                                      text_to_json(all->names->inputs.items[i]),
                                                      "error", text_to_json(all->errors[i])));
    json_t *report = report_create(seconds, all->passes, devices, json_incref(all->warnings));
    json_object_set_new(report, "jobs", json_integer((json_int_t)all->names->inputs.count));
    json_object_set_new(report, "failures", failures);
    return report;
}

static exit_status list_failures(const batch *all)
{
    const text_list *inputs = &all->names->inputs;
    char *names = NULL;
    for (size_t i = 0, named = 0; i < inputs->count && named < FAILURES_NAMED; i++) {
        if (!all->errors[i])
            continue;
        char *longer =
            text_format("%s%s%s", names ? names : "", named ? ", " : "", inputs->items[i]);
        free(names);
        names = longer;
        named++;
    }
    if (!names)
        return EXIT_DONE;
    console_message("%zu of %zu input%s failed: %s%s", all->failed, inputs->count,
                    plural(inputs->count), names, all->failed > FAILURES_NAMED ? ", ..." : "");
    free(names);
    return EXIT_FAILED;
}

static exit_status run_or_explain(const arguments *given, batch *all)
{
    if (all->settings->explain) {
        explain_jobs(all);
        return list_failures(all);
    }
    const size_t count = all->names->inputs.count;
    const double started = clock_seconds();
    interrupt_defer();
    if (!given->values[OPTION_QUIET])
        progress_start();
    run_jobs(all);
    progress_stop();
    if (all->finished < count)
        return FAIL(EXIT_INTERRUPTED, "interrupted, with %zu of %zu input%s done",
                    all->finished - all->failed, count, plural(count));
    const exit_status reported = report_write(given, batch_report(all, clock_seconds() - started));
    TRY(list_failures(all));
    return reported;
}

static exit_status run_on(const arguments *given, const job_settings *settings,
                          const batch_names *names, const batch_devices *devices)
{
    batch all = {.settings = settings,
                 .names = names,
                 .workers = allocated(calloc(devices->ids.count, sizeof *all.workers)),
                 .worker_count = devices->ids.count,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .warnings = allocated(json_array()),
                 .errors = allocated(calloc(names->inputs.count, sizeof *all.errors))};
    for (size_t i = 0; i < all.worker_count; i++)
        all.workers[i] = (batch_worker){
            .all = &all, .device = devices->ids.items[i], .context = devices->contexts[i]};

    const exit_status status = run_or_explain(given, &all);
    for (size_t i = 0; i < names->inputs.count; i++)
        free(all.errors[i]);
    free(all.errors);
    json_decref(all.warnings);
    free(all.workers);
    return status;
}

exit_status command_batch(const arguments *given)
{
    job_settings settings;
    TRY(job_settings_read(given, &settings));

    batch_names names = {0};
    batch_devices devices = {0};
    char *sample_output = batch_output_name(given->values[OPTION_OUTPUT], "STEM");
    exit_status status = job_check_output(&settings, sample_output);
    free(sample_output);
    if (status == EXIT_DONE)
        status = batch_names_collect(given, &names);
    if (status == EXIT_DONE)
        status = report_check(given, (const char *const *)names.outputs.items, names.outputs.count);
    if (status == EXIT_DONE)
        status = batch_devices_open(&settings, &names.inputs, &devices);
    if (status == EXIT_DONE)
        status = run_on(given, &settings, &names, &devices);

    batch_devices_close(&devices);
    batch_names_clear(&names);
    vxm_pipeline_free(settings.pipeline);
    return status;
}
