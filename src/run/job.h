/* A job: a pipeline bound to its inputs and outputs, as a graph. */
#ifndef VXM_RUN_JOB_H
#define VXM_RUN_JOB_H

#include "base/measurements.h"
#include "graph/search.h"
#include "plan/pipeline.h"
#include "plan/planner.h"
#include "run/context.h"
#include "run/endpoints.h"
#include "run/worker_pipeline.h"

enum { VXM_MAX_INPUTS = 32, VXM_MAX_OUTPUTS = 32 };

typedef struct vxm_input {
    vxm_value *value;
    const char *text;       /* by which the pipeline names it; NULL if it does not */
    int field;              /* as in vxm_parameter */
    const vxm_value *model; /* the source whose new names for its axes this follows, or NULL */
    vxm_source *opened;     /* by the job */
    vxm_source *frames;     /* a scan's flats or darks, whose reader is the scan's */
    bool is_column;         /* it was read while the job was bound, so no pass need read it */
} vxm_input;

typedef struct vxm_output {
    vxm_value *value;
    const char *name;     /* that of its `write`; NULL for the pipeline's last result */
    const vxm_sink *sink; /* NULL in a job that is not run */
    vxm_sink *made;       /* by the job, for a `write` or by filling in {name} */
    bool is_scan;         /* projections that are written as NXtomo */
    /* VXM_FLAT_KEY or VXM_DARK_KEY for frames that go into the file of the scan before; else 0. */
    int image_key;
} vxm_output;

/* An image or a table, or with `is_several` all the results of a step, from this one on. */
typedef struct vxm_result {
    vxm_value *value;
    bool is_several;
} vxm_result;

typedef struct vxm_job {
    const vxm_source *source;
    const vxm_pipeline *pipeline;
    const vxm_sink *sink;
    vxm_graph graph;
    vxm_searches searches;
    vxm_answer *own_answers; /* those of `searches`, unless they are the pipeline's */
    const vxm_sink *beside;  /* of a search: the file of the job that it serves; may be NULL */
    /* The source first, then the images that steps name or generate. */
    vxm_input inputs[VXM_MAX_INPUTS];
    const vxm_source *sources[VXM_MAX_INPUTS];
    int input_count;
    vxm_output outputs[VXM_MAX_OUTPUTS];
    vxm_value *targets[VXM_MAX_OUTPUTS]; /* what is computed for each output */
    int output_count;
    vxm_result current;  /* of the steps so far, and in the end the pipeline's last result */
    vxm_result *results; /* after each step or word that has been bound */
    vxm_cone live;
    vxm_strings warnings;
    bool is_dry_run; /* only enough of each pass is run to pay its set-up */
} vxm_job;

typedef struct vxm_reported_device {
    char id[24];
    int rank;
    vxm_tally tally;
} vxm_reported_device;

struct vxm_report {
    double seconds;
    int passes, threads;
    bool skipped;
    vxm_strings warnings;
    vxm_found_list found;
    vxm_reported_device *devices;
    size_t device_count;
    vxm_measurements measurements;
    /* The tables of `write NAME` follow as reports of their own. */
    char *name;
    struct vxm_report *next;
};

/* `sink` may be NULL. Steps that ask for a search get provisional answers. Clear the job after a
 * failure too. */
vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *sink, vxm_error *error);
void vxm_job_clear(vxm_job *job);

static inline vxm_goal vxm_job_goal(const vxm_job *job)
{
    return (vxm_goal){&job->graph, job->targets, job->output_count, &job->live};
}

/* The sink of the first output that is a file, or NULL. */
const vxm_sink *vxm_first_file_sink(const vxm_job *job);
/* Whether the node needs an image that a pass before its own makes of the data. */
bool vxm_waits_for_data(const vxm_node *node);
/* How often the data is likely to be read. It is known before any device is chosen. */
int vxm_job_readings(const vxm_job *job);
/* The bytes of the source that one such reading takes. */
int64_t vxm_job_read_bytes(const vxm_job *job);
vxm_status vxm_job_workload(const vxm_job *job, const vxm_context *context, vxm_workload *workload,
                            vxm_error *error);

/* On the caller's own thread, since that says which stream the per-thread default is. */
vxm_status vxm_job_await_streams(const vxm_job *job, vxm_error *error);

/* ---- searches.c ---- */

/* Whether the job has no outputs, and is there to find one answer. */
static inline bool vxm_is_search(const vxm_job *job)
{
    return job->searches.last != NULL;
}

static inline bool vxm_has_open_search(const vxm_job *job)
{
    return job->searches.count > job->searches.answer_count;
}

static inline bool vxm_has_provisional_shape(const vxm_job *job)
{
    return job->searches.decides_shape && job->current.value->image->ndim > 0;
}

/* Whether a binding may have failed only because of a provisional shape. */
static inline bool vxm_may_bind_later(const vxm_job *job, vxm_status bound)
{
    return bound == VXM_ERROR_ARGUMENT && job->searches.decides_shape;
}

/* Takes a job for which vxm_job_init has returned `bound`, runs its open searches, and returns the
 * status of its last binding. It adds their passes over the whole data to `passes`. */
vxm_status vxm_job_search(vxm_job *job, vxm_status bound, vxm_context *context,
                          vxm_monitor *monitor, int *passes, vxm_error *error);
/* vxm_job_init for a caller with no context. It searches only if the shape is needed and depends on
 * that, or if a step refuses the provisional one. */
vxm_status vxm_job_describe(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                            bool needs_shape, vxm_error *error);
vxm_status vxm_explain_searches(const vxm_job *job, vxm_context *context, vxm_text *text,
                                vxm_report *report, vxm_error *error);

/* ---- The parts of vxm_job_init ---- */

void vxm_job_prepare(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                     const vxm_sink *sink);

/* binding.c: carries out the pipeline's steps and words. */
vxm_status vxm_job_bind(vxm_job *job, vxm_error *error);

/* inputs.c */
vxm_status vxm_job_add_source(vxm_job *job, const vxm_source *source, vxm_error *error);
/* Sets value->image for a parameter that names a file or a bound source, or that is left out and
 * stands for the current scan's own flats or darks. */
vxm_status vxm_job_open_operand(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                                vxm_error *error);
/* Sets value->column from value->image. */
vxm_status vxm_job_read_column(vxm_job *job, const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error);
/* Opens the sources that steps have generated, from the value with this id on. */
vxm_status vxm_job_open_generated(vxm_job *job, int first, vxm_error *error);
vxm_status vxm_job_warn_of_unused_fields(vxm_job *job, vxm_error *error);

/* orientation.c: renames and mirrors the operand's axes so that its voxels lie where those of
 * `data` do, if both their files say where that is. Fails if that cannot be done. */
vxm_status vxm_orient_operand(const vxm_value *data, const vxm_parameter *parameter,
                              vxm_value **operand, vxm_error *error);

/* sinks.c: adds the outputs of the current result, for a `write` or, if that is NULL, for the end
 * of the pipeline. `sink` is the job's. */
vxm_status vxm_job_add_outputs(vxm_job *job, const vxm_invocation *write, const vxm_sink *sink,
                               vxm_error *error);
/* One output, as yet without a sink. */
vxm_status vxm_job_add_output(vxm_job *job, vxm_value *value, const char *name, vxm_error *error);
/* The sink itself or the first within it that is a file; NULL if none is. */
const vxm_sink *vxm_first_file_of(const vxm_sink *sink);
vxm_status vxm_job_check_sinks(const vxm_job *job, const vxm_sink *sink, vxm_error *error);

/* ---- Running ---- */

/* Runs the job's passes into its sinks or, given `explanation`, only plans and describes them. */
vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error);
vxm_status vxm_report_add_device(vxm_report *report, const char *id, int rank, vxm_tally tally,
                                 vxm_error *error);
void vxm_report_clear(vxm_report *report);

#endif
