/* A job: a pipeline bound to its inputs. */
#ifndef VXM_RUN_JOB_H
#define VXM_RUN_JOB_H

#include "run/context.h"
#include "run/ends.h"
#include "run/line.h"

typedef struct vxm_job {
    const vxm_pipeline *pipeline;
    /* The source, then the images that parameters name. */
    const vxm_source *inputs[VXM_MOST_FEEDS];
    vxm_source *opened[VXM_MOST_FEEDS];
    vxm_image_info operands[VXM_MOST_FEEDS];
    int input_count;
    vxm_image image, result;
    vxm_node *nodes;
    int node_count;
    vxm_strings warnings;
    const vxm_sink *sinks[VXM_MOST_RESULTS]; /* any may be NULL in a job that is not run */
    int result_count;
    bool rehearses; /* only enough of each pass is run to pay its set-up */
} vxm_job;

struct vxm_report {
    double seconds;
    int passes;
    vxm_strings devices, warnings;
    vxm_tally tallies[VXM_MOST_DEVICES];
};

/* `sinks` has one for each result of the pipeline, or is NULL. Clear the job after a failure too.
 */
vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *const *sinks, int sink_count, vxm_error *error);
void vxm_job_clear(vxm_job *job);
/* The part of the source that is read. */
const vxm_image *vxm_job_read_image(const vxm_job *job);
vxm_image vxm_job_result(const vxm_job *job, int result);
vxm_status vxm_job_workload(const vxm_job *job, const vxm_context *context, vxm_workload *workload,
                            vxm_error *error);

/* Runs the job's passes into its sinks or, given `explanation`, only plans and describes them. */
vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error);

/* vxm_run for a pipeline with any number of results. */
vxm_status vxm_run_into(vxm_context *context, const vxm_source *source,
                        const vxm_pipeline *pipeline, const vxm_sink *const *sinks, int sink_count,
                        const vxm_run_options *options, vxm_report **report, vxm_error *error);

#endif
