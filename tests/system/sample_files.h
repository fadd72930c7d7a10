/* One small stack in every input format, and whole jobs on files. */
#ifndef SYSTEM_SAMPLE_FILES_H
#define SYSTEM_SAMPLE_FILES_H

#include "support/common.h"
#include "voxmill.h"

#define SAMPLE_RAW "uint16:3,12,16"

/* Writes them into the new folder "in". */
void write_sample_files(void);

typedef struct file_job {
    const char *input, *pipeline, *output;
    const char *compress, *version, *raw, *levels, *chunks;
    uint64_t memory;
    int threads;
    vxm_run_options run;
    bool resumes, spares_older; /* without the latter, it overwrites */
} file_job;

/* From parsing the pipeline to freeing the context. A pipeline that starts with @ is in that file.
 * `said` gets the number of passes, which is 0 for a skipped job, and the warnings. */
vxm_status run_file_job(const file_job *job, phrase *said, vxm_error *error);

#endif
