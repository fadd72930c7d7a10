#include "batch_ledger.h"

#include <stdlib.h>
#include <string.h>

#include "found.h"
#include "interrupt.h"
#include "report.h"

enum { FAILURES_NAMED = 10 };

void ledger_init(batch_ledger *ledger, const batch_names *names, bool is_quiet)
{
    *ledger = (batch_ledger){
        .names = names,
        .warnings = allocated(json_array()),
        .found = allocated(json_array()),
        .is_quiet = is_quiet,
        .errors = allocated(calloc(names->inputs.count + 1, sizeof *ledger->errors))};
    pthread_mutex_init(&ledger->lock, NULL);
}

void ledger_clear(batch_ledger *ledger)
{
    for (size_t i = 0; i < ledger->names->inputs.count; i++)
        free(ledger->errors[i]);
    free(ledger->errors);
    free(ledger->tallies);
    json_decref(ledger->warnings);
    json_decref(ledger->found);
    pthread_mutex_destroy(&ledger->lock);
}

static int compare_workers(const void *first, const void *second)
{
    const batch_tally *a = first, *b = second;
    return a->rank != b->rank ? a->rank - b->rank : a->worker - b->worker;
}

void ledger_add_tally(batch_ledger *ledger, const batch_tally *tally)
{
    pthread_mutex_lock(&ledger->lock);
    batch_tally *sum = ledger->tallies ? bsearch(tally, ledger->tallies, ledger->tally_count,
                                                 sizeof *tally, compare_workers)
                                       : NULL;
    if (sum) {
        sum->jobs += tally->jobs;
        sum->tiles += tally->tiles;
        sum->compute_seconds += tally->compute_seconds;
    } else {
        ledger->tallies =
            allocated(realloc(ledger->tallies, (ledger->tally_count + 1) * sizeof *tally));
        ledger->tallies[ledger->tally_count++] = *tally;
        qsort(ledger->tallies, ledger->tally_count, sizeof *tally, compare_workers);
    }
    pthread_mutex_unlock(&ledger->lock);
}

bool ledger_take(batch_ledger *ledger, batch_task *task)
{
    const batch_names *names = ledger->names;
    if (interrupt_pending())
        return false;
    pthread_mutex_lock(&ledger->lock);
    /* Going on would mix the outputs of two jobs. */
    const bool found = ledger->taken < names->inputs.count && !ledger->has_mismatch;
    const size_t index = ledger->taken;
    ledger->taken += found;
    pthread_mutex_unlock(&ledger->lock);
    if (!found)
        return false;
    *task = (batch_task){.index = index};
    text_list_copy(&task->names, &names->inputs.items[index], 1);
    text_list_copy(&task->names, &names->outputs.items[index * names->per_job], names->per_job);
    return true;
}

/* Without a URL's secrets. The caller frees it. */
static char *shown_input(const batch_ledger *ledger, size_t index)
{
    char *input = allocated(strdup(ledger->names->inputs.items[index]));
    vxm_redact(input);
    return input;
}

/* Among many jobs, a message must say which input it is about. */
static char *about_input(const char *input, const char *message)
{
    if (!strncmp(message, input, strlen(input)) && message[strlen(input)] == ':')
        return allocated(strdup(message));
    return text_format("%s: %s", input, message);
}

void ledger_record(batch_ledger *ledger, const batch_result *result, const text_list *messages)
{
    if (result->status == VXM_CANCELLED)
        return;
    ledger_add_tally(ledger, &result->tally);
    const bool failed = result->status != VXM_OK && !result->is_handed_on;
    pthread_mutex_lock(&ledger->lock);
    ledger->finished += !result->is_handed_on;
    ledger->failed += failed;
    ledger->skipped += result->is_skipped;
    ledger->has_mismatch |= result->status == VXM_ERROR_MISMATCH;
    if (ledger->passes < result->passes)
        ledger->passes = result->passes;
    char *input = shown_input(ledger, result->index);
    const size_t first_found = messages->count - result->found_count;
    if (result->found_count)
        found_announce(
            &(text_list){.items = messages->items + first_found, .count = result->found_count},
            input, ledger->is_quiet, ledger->found);
    for (size_t i = 0; i < first_found; i++) {
        char *message = about_input(input, messages->items[i]);
        if (failed) {
            console_message("%s", message);
            ledger->errors[result->index] = message;
        } else {
            console_warning(message);
            json_array_append_new(ledger->warnings, text_to_json(message));
            free(message);
        }
    }
    free(input);
    pthread_mutex_unlock(&ledger->lock);
}

/* Every job counts the same, since inputs are not opened ahead. */
void ledger_show_progress(batch_ledger *ledger, double unfinished, uint64_t bytes)
{
    const size_t count = ledger->names->inputs.count;
    char remark[64];
    pthread_mutex_lock(&ledger->lock);
    snprintf(remark, sizeof remark, "%zu of %zu", ledger->finished, count);
    progress_show(((double)ledger->finished + unfinished) / (double)count, bytes, remark);
    pthread_mutex_unlock(&ledger->lock);
}

static json_t *report_of(const batch_ledger *ledger, double seconds)
{
    const text_list *inputs = &ledger->names->inputs;
    json_t *devices = json_array(), *failures = json_array();
    for (size_t i = 0; i < ledger->tally_count; i++) {
        const batch_tally *tally = &ledger->tallies[i];
        json_t *device =
            report_device(tally->device, tally->rank, tally->tiles, tally->compute_seconds);
        json_object_set_new(device, "jobs", json_integer(tally->jobs));
        json_array_append_new(devices, device);
    }
    for (size_t i = 0; i < inputs->count; i++) {
        char *input = shown_input(ledger, i);
        if (ledger->errors[i])
            json_array_append_new(failures, json_pack("{so so}", "input", text_to_json(input),
                                                      "error", text_to_json(ledger->errors[i])));
        free(input);
    }
    json_t *report = report_create(seconds, ledger->passes, (int64_t)ledger->skipped, devices,
                                   json_incref(ledger->warnings), json_incref(ledger->found));
    json_object_set_new(report, "jobs", json_integer((json_int_t)inputs->count));
    json_object_set_new(report, "failures", failures);
    return report;
}

exit_status ledger_list_failures(const batch_ledger *ledger)
{
    const text_list *inputs = &ledger->names->inputs;
    char *names = NULL;
    for (size_t i = 0, named = 0; i < inputs->count && named < FAILURES_NAMED; i++) {
        if (!ledger->errors[i])
            continue;
        char *longer =
            text_format("%s%s%s", names ? names : "", named ? ", " : "", inputs->items[i]);
        free(names);
        names = longer;
        named++;
    }
    if (!names)
        return EXIT_DONE;
    console_message("%zu of %zu input%s failed: %s%s", ledger->failed, inputs->count,
                    plural(inputs->count), names, ledger->failed > FAILURES_NAMED ? ", ..." : "");
    free(names);
    return EXIT_FAILED;
}

exit_status ledger_conclude(const batch_ledger *ledger, const arguments *given, double seconds)
{
    const size_t count = ledger->names->inputs.count, done = ledger->finished - ledger->failed;
    if (ledger->finished < count && ledger->has_mismatch)
        return FAIL(EXIT_FAILED,
                    "stopped at an output of another job, with %zu of %zu input%s done", done,
                    count, plural(count));
    if (ledger->finished < count)
        return FAIL(EXIT_INTERRUPTED, "interrupted, with %zu of %zu input%s done", done, count,
                    plural(count));
    if (ledger->skipped && !ledger->is_quiet)
        console_message("skipped %zu of %zu input%s, as finished already", ledger->skipped, count,
                        plural(count));
    const exit_status reported = report_write(given, report_of(ledger, seconds));
    TRY(ledger_list_failures(ledger));
    return reported;
}
