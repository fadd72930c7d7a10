#include "job.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "interrupt.h"
#include "ranks.h"
#include "text.h"

enum { MAX_THREADS = 4096 };
static const char axis_letters[] = "ptczyx";

static bool are_distinct_axes(const char *letters)
{
    for (; *letters; letters++)
        if (!strchr(axis_letters, *letters) || strchr(letters + 1, *letters))
            return false;
    return true;
}

/* The library checks these too, but in a batch it would do so once for every input. */
exit_status read_open_options(const arguments *given, vxm_open_options *opening)
{
    const char *axes = given->values[OPTION_AXES], *join = given->values[OPTION_JOIN];
    if (axes && !are_distinct_axes(axes))
        return FAIL(EXIT_USAGE, "--axes %s: give each axis its own letter of %s, as in zyx", axes,
                    axis_letters);
    if (join && (join[1] || !are_distinct_axes(join)))
        return FAIL(EXIT_USAGE, "--join %s: give one axis letter, such as z or t", join);
    const char *missing = given->values[OPTION_MISSING];
    if (missing && strcasecmp(missing, "refuse") != 0 && strcasecmp(missing, "fill") != 0)
        return FAIL(EXIT_USAGE, "--missing %s: give refuse or fill", missing);
    const char *interval = given->values[OPTION_INTERVAL];
    char *end = NULL;
    const double seconds = interval ? strtod(interval, &end) : 0;
    if (interval && ((*end && strcmp(end, "s") != 0) || !(seconds > 0) || isinf(seconds)))
        return FAIL(EXIT_USAGE, "--interval %s: give the seconds between time points, such as 0.5",
                    interval);
    *opening = (vxm_open_options){.size = sizeof *opening,
                                  .axes = axes,
                                  .join = join,
                                  .raw = given->values[OPTION_RAW],
                                  .pages = given->values[OPTION_PAGES],
                                  .missing = missing,
                                  .spacing = given->values[OPTION_SPACING],
                                  .interval = seconds};
    return EXIT_DONE;
}

static exit_status read_size(const arguments *given, option_id id, uint64_t *bytes)
{
    vxm_error error;
    if (given->values[id] && vxm_parse_size(given->values[id], bytes, &error) != VXM_OK)
        return FAIL(EXIT_USAGE, "--%s: %s", options[id].name, error.message);
    return EXIT_DONE;
}

static exit_status read_threads(const char *text, int *threads)
{
    if (!text)
        return EXIT_DONE;
    char *end;
    const double value = strtod(text, &end);
    if (*end || !(value >= 1 && value <= MAX_THREADS) || value != floor(value))
        return FAIL(EXIT_USAGE, "--threads %s: give a whole number from 1 to %d", text,
                    MAX_THREADS);
    *threads = (int)value;
    return EXIT_DONE;
}

static exit_status read_context_options(const arguments *given, vxm_context_options *context)
{
    *context = (vxm_context_options){.size = sizeof *context,
                                     .devices = given->values[OPTION_DEVICES],
                                     .scratch = given->values[OPTION_SCRATCH]};
    TRY(read_size(given, OPTION_MEMORY, &context->memory));
    TRY(read_size(given, OPTION_DEVICE_MEMORY, &context->device_memory));
    TRY(read_threads(given->values[OPTION_THREADS], &context->threads));
    return ranks_share_node(context);
}

static bool is_misplaced_step(const char *word)
{
    size_t step;
    char *name = allocated(strndup(word, strcspn(word, " ")));
    const bool is_step = vxm_step_find(name, &step, NULL) == VXM_OK;
    free(name);
    return is_step && access(word, F_OK) != 0;
}

static exit_status check_word_order(const arguments *given)
{
    const command *used = given->command;
    if (!given->values[OPTION_OUTPUT])
        return FAIL(EXIT_USAGE, "no output: write voxmill %s %s", used->name, used->usage);
    if (given->operand_count == 0)
        return FAIL(EXIT_USAGE, "no input before -o: write voxmill %s %s", used->name, used->usage);
    for (size_t i = 0; i < given->operand_count; i++)
        if (is_misplaced_step(given->operands[i]))
            return FAIL(EXIT_USAGE, "'%s' is a step, not an input: put the pipeline after -o %s",
                        given->operands[i], given->values[OPTION_OUTPUT]);
    return EXIT_DONE;
}

static exit_status read_pipeline(const arguments *given, vxm_pipeline **pipeline)
{
    const char *file = given->values[OPTION_PIPELINE];
    if (file && given->pipeline_count > 0)
        return FAIL(EXIT_USAGE, "there is a pipeline in %s and another from '%s' on: give one",
                    file, given->pipeline[0]);
    vxm_error error;
    const vxm_status status =
        file ? vxm_pipeline_load(file, pipeline, &error)
             : vxm_pipeline_from_words(given->pipeline, given->pipeline_count, pipeline, &error);
    return console_outcome(status, &error);
}

static bool is_stdout(const char *output)
{
    return output && !strcmp(output, "-");
}

/* Each `write` finds its sink by its path, so no two may have the same. The library refuses other
 * spellings of one path. */
static exit_status check_repeats(const text_list *outputs)
{
    for (size_t i = 2; i < outputs->count; i++)
        for (size_t earlier = 1; earlier < i; earlier++)
            if (!strcmp(outputs->items[earlier], outputs->items[i]))
                return FAIL(EXIT_USAGE, "write %s is there twice: give each output its own name",
                            outputs->items[i]);
    return EXIT_DONE;
}

static exit_status check_stdout(const arguments *given, const text_list *outputs)
{
    const char *user = NULL;
    for (size_t i = 0; i < outputs->count; i++) {
        if (!is_stdout(outputs->items[i]))
            continue;
        const char *word = i ? "write" : "-o";
        if (given->command->run == command_batch)
            return FAIL(EXIT_USAGE, "a batch writes files: give %s a name such as '{stem}.json'",
                        word);
        if (user || is_stdout(given->values[OPTION_REPORT]))
            return FAIL(EXIT_USAGE, "%s and %s cannot both be stdout: give one of them a file",
                        user ? user : word, user ? word : "--report");
        user = word;
    }
    return EXIT_DONE;
}

static void list_outputs(const arguments *given, job_settings *settings)
{
    text_list_take(&settings->outputs, allocated(strdup(given->values[OPTION_OUTPUT])));
    const vxm_pipeline *pipeline = settings->pipeline;
    for (size_t at = 0; vxm_pipeline_step(pipeline, at) != SIZE_MAX; at++)
        if (vxm_pipeline_step(pipeline, at) == VXM_WORD_WRITE)
            text_list_take(&settings->outputs,
                           allocated(strdup(vxm_pipeline_value(pipeline, at, 0))));
}

exit_status job_settings_read(const arguments *given, job_settings *settings)
{
    *settings = (job_settings){.writing = {.size = sizeof settings->writing,
                                           .overwrite = given->values[OPTION_OVERWRITE] != NULL,
                                           .compress = given->values[OPTION_COMPRESS],
                                           .format_version = given->values[OPTION_FORMAT_VERSION],
                                           .levels = given->values[OPTION_LEVELS],
                                           .chunks = given->values[OPTION_CHUNKS],
                                           .resume = given->values[OPTION_RESUME] != NULL,
                                           .keep_receipt = given->command->run == command_batch},
                               .explain = given->values[OPTION_EXPLAIN] != NULL};
    TRY(check_word_order(given));
    TRY(read_open_options(given, &settings->opening));
    TRY(read_context_options(given, &settings->context));
    TRY(read_pipeline(given, &settings->pipeline));
    list_outputs(given, settings);
    exit_status status = check_stdout(given, &settings->outputs);
    if (status == EXIT_DONE)
        status = check_repeats(&settings->outputs);
    if (status != EXIT_DONE)
        job_settings_clear(settings);
    return status;
}

void job_settings_clear(job_settings *settings)
{
    vxm_pipeline_free(settings->pipeline);
    text_list_clear(&settings->outputs);
}

typedef struct job_sinks {
    vxm_sink **each; /* one for each output */
    size_t count;
    vxm_sink *named; /* all of them, if there are several */
} job_sinks;

/* The caller frees the sinks, also after a failure. */
static vxm_status open_sinks(const job_settings *settings, char *const *outputs, job_sinks *sinks,
                             vxm_error *error)
{
    const size_t count = settings->outputs.count;
    *sinks = (job_sinks){allocated(calloc(count, sizeof(vxm_sink *))), count, NULL};
    vxm_file_options writing = settings->writing;
    vxm_status status = VXM_OK;
    for (size_t i = 0; i < count && status == VXM_OK; i++) {
        status = is_stdout(settings->outputs.items[i])
                     ? vxm_sink_to_report(NULL, 0, &sinks->each[i], error)
                     : vxm_sink_to_file(outputs[i], &writing, &sinks->each[i], error);
        /* These options are for -o alone. The library applies those of a `write` itself. */
        writing.compress = writing.format_version = writing.levels = writing.chunks = NULL;
    }
    if (status != VXM_OK || count == 1)
        return status;
    const char **names = allocated(calloc(count, sizeof *names));
    for (size_t i = 1; i < count; i++)
        names[i] = settings->outputs.items[i];
    status =
        vxm_sink_to_named(names, (const vxm_sink *const *)sinks->each, count, &sinks->named, error);
    free(names);
    return status;
}

static void free_sinks(job_sinks *sinks)
{
    vxm_sink_free(sinks->named);
    for (size_t i = 0; i < sinks->count; i++)
        vxm_sink_free(sinks->each[i]);
    free(sinks->each);
}

static vxm_status print_measurement(const job_settings *settings, const vxm_report *report,
                                    vxm_error *error)
{
    const vxm_report *printed =
        is_stdout(settings->outputs.items[0]) ? report : vxm_report_named(report, "-");
    if (!printed)
        return VXM_OK;
    char *text = NULL;
    const vxm_status status = vxm_report_measurement_json(printed, &text, error);
    progress_stop();
    if (status == VXM_OK)
        fputs(text, stdout);
    vxm_free(text);
    return status;
}

exit_status job_check_outputs(const job_settings *settings, char *const *outputs)
{
    vxm_error error;
    job_sinks sinks;
    const vxm_status status = open_sinks(settings, outputs, &sinks, &error);
    free_sinks(&sinks);
    return console_outcome(status, &error);
}

static vxm_status print_plan(vxm_context *context, const vxm_source *source,
                             const vxm_pipeline *pipeline, const vxm_sink *sink, vxm_error *error)
{
    char *plan = NULL;
    const vxm_status status = vxm_explain(context, source, pipeline, sink, &plan, error);
    if (status == VXM_OK) {
        console_source_warnings(source);
        fputs(plan, stdout);
    }
    vxm_free(plan);
    return status;
}

vxm_status job_carry_out(const job *task, const job_settings *settings, vxm_context *context,
                         vxm_report **report, vxm_error *error)
{
    const vxm_run_options running = {
        .size = sizeof running, .progress = task->progress, .progress_user = task->progress_user};
    vxm_source *source = NULL;
    job_sinks sinks;
    vxm_status status = open_sinks(settings, task->outputs, &sinks, error);
    const vxm_sink *sink = sinks.named ? sinks.named : sinks.each[0];
    if (status == VXM_OK)
        status =
            vxm_source_open(task->inputs, task->input_count, &settings->opening, &source, error);
    if (status == VXM_OK && settings->explain) {
        status = print_plan(context, source, settings->pipeline, sink, error);
    } else if (status == VXM_OK) {
        interrupt_defer();
        status = vxm_run(context, source, settings->pipeline, sink, &running, report, error);
        if (status == VXM_OK && !ranks_own())
            status = print_measurement(settings, *report, error);
    }
    free_sinks(&sinks);
    vxm_source_free(source);
    return status;
}
