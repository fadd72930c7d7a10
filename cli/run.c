/* voxmill run */
#include "found.h"
#include "interrupt.h"
#include "job.h"
#include "ranks.h"
#include "report.h"

/* Never freed after a success: the process is about to end, and closing a GPU takes time. */
static vxm_context *context;

static int on_progress(void *user, uint64_t done, uint64_t total)
{
    progress_show(total ? (double)done / (double)total : 0, done, "");
    return interrupt_pending();
}

static exit_status conclude(const arguments *given, const job_settings *settings,
                            const vxm_report *report)
{
    json_t *devices = json_array(), *warnings = json_array(), *found = json_array();
    int64_t tiles = 0;
    const char *text;
    for (size_t i = 0; (text = vxm_report_device(report, i, &tiles)); i++)
        json_array_append_new(devices, report_device(text, ranks_of_device(report, i), tiles,
                                                     vxm_report_compute_seconds(report, i)));
    for (size_t i = 0; (text = vxm_report_warning(report, i)); i++) {
        console_warning(text);
        json_array_append_new(warnings, text_to_json(text));
    }
    const bool quiet = given->values[OPTION_QUIET] != NULL;
    text_list entries = {0};
    found_list(report, &entries);
    found_announce(&entries, NULL, quiet, found);
    text_list_clear(&entries);
    for (size_t i = 0; vxm_report_skipped(report) && !quiet && i < settings->outputs.count; i++)
        console_message("%s: is finished already", settings->outputs.items[i]);
    return report_write(given, report_create(vxm_report_seconds(report), vxm_report_passes(report),
                                             vxm_report_skipped(report), devices, warnings, found));
}

static exit_status run_with(const arguments *given, const job_settings *settings)
{
    const job task = {.inputs = given->operands,
                      .input_count = given->operand_count,
                      .outputs = settings->outputs.items,
                      .progress = on_progress};
    vxm_error error;
    TRY(job_check_outputs(settings, task.outputs));
    if (!ranks_own())
        TRY(report_check(given, &settings->outputs));
    TRY(console_outcome(vxm_context_create(&settings->context, &context, &error), &error));
    ranks_join(context);

    vxm_report *report = NULL;
    if (!given->values[OPTION_QUIET])
        progress_start();
    const vxm_status ran = job_carry_out(&task, settings, context, &report, &error);
    progress_stop();
    if (ran != VXM_OK)
        vxm_context_free(context);

    const exit_status status = ran == VXM_OK && report && !ranks_own()
                                   ? conclude(given, settings, report)
                                   : console_outcome(ran, &error);
    vxm_report_free(report);
    return status;
}

exit_status command_run(const arguments *given)
{
    job_settings settings;
    TRY(job_settings_read(given, &settings));
    const exit_status status = run_with(given, &settings);
    job_settings_clear(&settings);
    return status;
}
