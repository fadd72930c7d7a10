/* voxmill batch: each worker pulls the next whole input. */
#include <stdlib.h>
#include <string.h>

#include "batch_devices.h"
#include "batch_ranks.h"
#include "found.h"
#include "interrupt.h"
#include "ranks.h"
#include "report.h"

typedef struct batch batch;

typedef struct batch_worker {
    batch *all;
    batch_tally identity; /* with no work counted */
    vxm_context *context;
    pthread_t thread;
    bool has_thread;
    bool is_lost;    /* its device has failed */
    double fraction; /* of the job in hand */
    uint64_t bytes;  /* of the job in hand */
} batch_worker;

/* The part of a batch that is in this process. */
struct batch {
    const job_settings *settings;
    batch_ledger ledger; /* empty except on the leader */
    int ranks_working;
    batch_worker *workers;
    size_t worker_count;

    pthread_mutex_t lock; /* guards what follows, and the workers' figures */
    uint64_t bytes;
    size_t workers_left;
    batch_task *orphans; /* of the lost workers */
    size_t orphan_count;
    bool has_no_device;
};

static void note_progress(batch_worker *worker, double fraction, uint64_t bytes)
{
    batch *all = worker->all;
    pthread_mutex_lock(&all->lock);
    all->bytes += bytes > worker->bytes ? bytes - worker->bytes : 0;
    worker->bytes = bytes;
    worker->fraction = fraction;
    double unfinished = 0;
    for (size_t i = 0; i < all->worker_count; i++)
        unfinished += all->workers[i].fraction;
    ledger_show_progress(&all->ledger, unfinished, all->bytes);
    pthread_mutex_unlock(&all->lock);
}

static int on_progress(void *worker, uint64_t done, uint64_t total)
{
    note_progress(worker, total ? (double)done / (double)total : 0, done);
    return interrupt_pending();
}

static void take_figures(const vxm_report *report, batch_result *result, text_list *messages)
{
    int64_t tiles = 0;
    for (size_t i = 0; vxm_report_device(report, i, &tiles); i++) {
        result->tally.tiles += tiles;
        result->tally.compute_seconds += vxm_report_compute_seconds(report, i);
    }
    result->is_skipped = vxm_report_skipped(report);
    result->tally.jobs = !result->is_skipped;
    result->passes = vxm_report_passes(report);
    for (size_t i = 0; vxm_report_warning(report, i); i++)
        text_list_take(messages, allocated(strdup(vxm_report_warning(report, i))));
    result->found_count = vxm_report_found_count(report);
    found_list(report, messages);
}

/* Returns whether another worker will do the task. A rank without a working device would take and
 * fail the jobs of all the others, so it fails itself. */
static bool lose_device(batch_worker *worker, const batch_task *task, const vxm_error *why)
{
    batch *all = worker->all;
    pthread_mutex_lock(&all->lock);
    const bool hands_on = all->workers_left > 1 && !all->settings->explain;
    if (hands_on) {
        all->workers_left--;
        all->orphans[all->orphan_count++] = *task;
    } else if (ranks_count() > 1 && !all->settings->explain) {
        all->has_no_device = true;
        if (ranks_own())
            console_message("%s", why->message);
    }
    worker->is_lost = hands_on || all->has_no_device;
    pthread_mutex_unlock(&all->lock);
    return hands_on;
}

/* Takes over the task. */
static void carry_out(batch_worker *worker, batch_task task)
{
    batch *all = worker->all;
    const job running = {.inputs = (const char *const *)task.names.items,
                         .input_count = 1,
                         .outputs = task.names.items + 1,
                         .progress = on_progress,
                         .progress_user = worker};
    vxm_error error;
    vxm_report *report = NULL;
    batch_result result = {.index = task.index, .tally = worker->identity};
    result.status = job_carry_out(&running, all->settings, worker->context, &report, &error);
    result.is_handed_on = result.status == VXM_ERROR_DEVICE && lose_device(worker, &task, &error);

    text_list messages = {0};
    if (report)
        take_figures(report, &result, &messages);
    else if (result.status != VXM_OK)
        text_list_take(&messages,
                       text_format("%s%s", error.message,
                                   result.is_handed_on ? ": the other devices did its work" : ""));
    if (ranks_own())
        batch_tell_leader(&result, &messages);
    else
        ledger_record(&all->ledger, &result, &messages);
    note_progress(worker, 0, 0);
    text_list_clear(&messages);
    vxm_report_free(report);
    if (!result.is_handed_on)
        text_list_clear(&task.names);
}

static bool take_task(batch_worker *worker, batch_task *task)
{
    batch *all = worker->all;
    pthread_mutex_lock(&all->lock);
    const bool adopts = all->orphan_count;
    if (adopts)
        *task = all->orphans[--all->orphan_count];
    pthread_mutex_unlock(&all->lock);
    return adopts || (ranks_own() ? batch_ask_leader(&worker->identity, task)
                                  : ledger_take(&all->ledger, task));
}

static void *work(void *user)
{
    batch_worker *worker = user;
    batch_task task;
    while (!worker->is_lost && take_task(worker, &task))
        carry_out(worker, task);
    return NULL;
}

static void run_workers(batch *all)
{
    for (size_t i = 1; i < all->worker_count; i++) {
        batch_worker *worker = &all->workers[i];
        const int code = pthread_create(&worker->thread, NULL, work, worker);
        worker->has_thread = code == 0;
        if (code != 0)
            console_message("warning: %s stays idle: cannot start a thread: %s",
                            worker->identity.device, strerror(code));
    }
    work(&all->workers[0]);
    for (size_t i = 1; i < all->worker_count; i++)
        if (all->workers[i].has_thread)
            pthread_join(all->workers[i].thread, NULL);
    /* A device may have failed after the others had run out of jobs. */
    for (size_t i = 0; i < all->worker_count; i++)
        work(&all->workers[i]);
}

static void *serve_ranks(void *user)
{
    batch *all = user;
    while (batch_serve(&all->ledger, &all->ranks_working))
        ;
    return NULL;
}

static exit_status lead(const arguments *given, batch *all)
{
    const double started = clock_seconds();
    pthread_t server;
    const bool serves = all->ranks_working;
    const int code = serves ? pthread_create(&server, NULL, serve_ranks, all) : 0;
    if (code != 0)
        return FAIL(EXIT_FAILED, "cannot start a thread: %s", strerror(code));
    if (!given->values[OPTION_QUIET])
        progress_start();
    run_workers(all);
    if (all->has_no_device)
        interrupt_raise();
    if (serves)
        pthread_join(server, NULL);
    progress_stop();
    return all->has_no_device ? EXIT_FAILED
                              : ledger_conclude(&all->ledger, given, clock_seconds() - started);
}

static exit_status follow(batch *all)
{
    run_workers(all);
    if (all->has_no_device)
        return EXIT_FAILED;
    batch_leave_leader();
    return interrupt_pending() ? FAIL(EXIT_INTERRUPTED, "interrupted") : EXIT_DONE;
}

/* Which worker gets a job is decided while running, so the plans take the workers in turn. */
static exit_status explain_jobs(batch *all)
{
    const size_t count = all->ledger.names->inputs.count;
    printf("%zu job%s on %zu worker%s:", count, plural(count), all->worker_count,
           plural(all->worker_count));
    for (size_t i = 0; i < all->worker_count; i++)
        printf("%s %s", i ? "," : "", all->workers[i].identity.device);
    puts(ranks_count() > 1 ? ", and those of the other ranks" : "");
    batch_task task;
    for (size_t worker = 0; take_task(all->workers, &task);) {
        printf("\n%s", task.names.items[0]);
        for (size_t i = 1; i < task.names.count; i++)
            printf("%s %s", i == 1 ? " ->" : ",", task.names.items[i]);
        putchar('\n');
        fflush(stdout);
        carry_out(&all->workers[worker], task);
        worker = worker + 1 < all->worker_count ? worker + 1 : 0;
    }
    return ledger_list_failures(&all->ledger);
}

static exit_status run_on(const arguments *given, const job_settings *settings,
                          const batch_names *names, const batch_devices *devices)
{
    const size_t count = devices->ids.count;
    batch all = {.settings = settings,
                 .ranks_working = ranks_count() - 1,
                 .workers = allocated(calloc(count, sizeof *all.workers)),
                 .worker_count = count,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .workers_left = count,
                 .orphans = allocated(calloc(count, sizeof *all.orphans))};
    ledger_init(&all.ledger, names, given->values[OPTION_QUIET] != NULL);
    for (size_t i = 0; i < count; i++) {
        batch_worker *worker = &all.workers[i];
        *worker = (batch_worker){.all = &all,
                                 .identity = {.rank = ranks_own(), .worker = (int)i},
                                 .context = devices->contexts[i]};
        snprintf(worker->identity.device, sizeof worker->identity.device, "%s",
                 devices->ids.items[i]);
        ledger_add_tally(&all.ledger, &worker->identity);
    }
    if (!settings->explain)
        interrupt_defer();
    const exit_status status = settings->explain ? explain_jobs(&all)
                               : ranks_own()     ? follow(&all)
                                                 : lead(given, &all);
    ledger_clear(&all.ledger);
    free(all.orphans);
    free(all.workers);
    return status;
}

static exit_status list_jobs(const arguments *given, const job_settings *settings,
                             batch_names *names)
{
    TRY(batch_names_collect(given, &settings->outputs, names));
    return report_check(given, &names->outputs);
}

exit_status command_batch(const arguments *given)
{
    job_settings settings;
    TRY(job_settings_read(given, &settings));

    batch_names names = {0};
    batch_devices devices = {0};
    text_list samples = {0};
    batch_name_outputs(&settings.outputs, "STEM", &samples);
    exit_status status = job_check_outputs(&settings, samples.items);
    text_list_clear(&samples);
    if (status == EXIT_DONE && !ranks_own())
        status = list_jobs(given, &settings, &names);
    if (status == EXIT_DONE)
        status = batch_devices_open(&settings, &names.inputs, &devices);
    if (status == EXIT_DONE)
        status = run_on(given, &settings, &names, &devices);

    batch_devices_close(&devices);
    batch_names_clear(&names);
    job_settings_clear(&settings);
    return status;
}
