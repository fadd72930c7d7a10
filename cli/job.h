/* What `run` and `batch` share: the settings of a job, and carrying one out. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include <stdbool.h>

#include "arguments.h"
#include "text.h"

typedef struct job_settings {
    vxm_pipeline *pipeline;
    text_list outputs; /* the path after -o, and then that of each `write`; - is stdout */
    vxm_open_options opening;
    vxm_file_options writing;
    vxm_context_options context;
    bool explain;
} job_settings;

typedef struct job {
    const char *const *inputs;
    size_t input_count;
    char *const *outputs; /* one for each of the settings', with {stem} filled in */
    vxm_progress_fn progress;
    void *progress_user;
} job;

exit_status read_open_options(const arguments *given, vxm_open_options *opening);

/* Checks the options and the pipeline, touching no input or device. After a success the caller
 * clears the settings. */
exit_status job_settings_read(const arguments *given, job_settings *settings);
void job_settings_clear(job_settings *settings);

/* Whether the library can write files of these names, with these settings. */
exit_status job_check_outputs(const job_settings *settings, char *const *outputs);

/* Runs the job or, under --explain, prints its plan and leaves `report` alone. */
vxm_status job_carry_out(const job *task, const job_settings *settings, vxm_context *context,
                         vxm_report **report, vxm_error *error);

#endif
