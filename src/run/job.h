/* A job: a pipeline bound to its inputs and outputs. */
#ifndef VXM_RUN_JOB_H
#define VXM_RUN_JOB_H

#include "run/context.h"
#include "run/endpoints.h"
#include "run/worker_pipeline.h"

/* Inputs are numbered: the source, the images that parameters name, and from VXM_MAX_FEEDS on
 * those that are derived. */
enum { VXM_MAX_DERIVED = 64, VXM_MAX_INPUTS = VXM_MAX_FEEDS + VXM_MAX_DERIVED };

/* A side input that is made by a pass of its own. */
typedef struct vxm_derivation {
    int node; /* the one that it is for */
    int from; /* an input, or VXM_OWN_INPUT */
    vxm_chain chain;
    /* If there are more chains, each gives a frame, and the side input is all of them in turn. */
    vxm_chain *more;
    int more_count;
} vxm_derivation;

typedef struct vxm_job {
    vxm_binder binder; /* first, so that a binder is its job */
    const vxm_pipeline *pipeline;
    const vxm_source *inputs[VXM_MAX_FEEDS];
    vxm_source *opened[VXM_MAX_FEEDS];
    vxm_source *fields[VXM_MAX_FEEDS]; /* flats and darks, whose readers are their scan's */
    bool uses_own_fields;
    int revision; /* as in vxm_resumption: the highest of its nodes and operands */
    vxm_image_info operands[VXM_MAX_FEEDS];
    unsigned mirrored[VXM_MAX_FEEDS]; /* of each operand, as in vxm_endpoint */
    int input_count;
    vxm_derivation derivations[VXM_MAX_DERIVED];
    int derivation_count;
    vxm_findings findings;
    vxm_image image;
    vxm_chain chain;
    int first_nodes[VXM_MAX_STEPS]; /* in the chain, of each step that is bound */
    vxm_strings warnings;
    vxm_result_kind kind;
    int result_count;                            /* 1 for a measurement */
    const vxm_sink *sinks[VXM_MAX_NODE_RESULTS]; /* any may be NULL in a job that is not run */
    vxm_sink *named[VXM_MAX_NODE_RESULTS];       /* those made by filling in {name} */
    bool is_dry_run; /* only enough of each pass is run to pay its set-up */
} vxm_job;

typedef struct vxm_reported_device {
    char id[24];
    int rank;
    vxm_tally tally;
} vxm_reported_device;

struct vxm_report {
    double seconds;
    int passes;
    bool skipped;
    vxm_strings warnings;
    vxm_reported_device *devices;
    size_t device_count;
    vxm_measurements measurements;
};

/* `sink` may be NULL. Clear the job after a failure too. */
vxm_status vxm_job_init(vxm_job *job, const vxm_source *source, const vxm_pipeline *pipeline,
                        const vxm_sink *sink, vxm_error *error);
void vxm_job_clear(vxm_job *job);
/* The part of the source that is read. */
const vxm_image *vxm_job_read_image(const vxm_job *job);
vxm_image vxm_job_result(const vxm_job *job, int result);
/* NULL for an only result that has none. */
const char *vxm_job_result_name(const vxm_job *job, int result);
/* Where the voxels that come out of the first `count` nodes lie in the source, along one of the
 * source's axes. */
vxm_grid vxm_job_grid(const vxm_job *job, int count, int axis);
/* That of what comes out of the nodes so far. Clear it after a failure too. */
vxm_status vxm_job_metadata(const vxm_job *job, vxm_metadata *metadata, vxm_error *error);
/* Renames and mirrors the axes of the next operand so that its voxels lie where the data's do, if
 * both files say where that is. Fails if that cannot be done. */
vxm_status vxm_job_orient_operand(vxm_job *job, const vxm_source *operand,
                                  const vxm_parameter *parameter, vxm_error *error);
/* How often a node's input is expected to be read or computed; node 0's is the source. */
int vxm_job_readings(const vxm_job *job, int first);
vxm_status vxm_job_workload(const vxm_job *job, const vxm_context *context, vxm_workload *workload,
                            vxm_error *error);

/* Fails if the input may be a colour picture that nothing has labelled. `user` is what needs to
 * know its axes. */
vxm_status vxm_job_check_guessed_axes(const vxm_job *job, const char *user, vxm_error *error);

/* The parts of vxm_job_init. */
vxm_binder vxm_job_binder(vxm_job *job);
vxm_status vxm_job_bind(vxm_job *job, vxm_error *error);
vxm_status vxm_job_take_sink(vxm_job *job, const vxm_sink *sink, vxm_error *error);

/* Runs the job's passes into its sinks or, given `explanation`, only plans and describes them. */
vxm_status vxm_job_perform(vxm_job *job, vxm_context *context, vxm_monitor *monitor,
                           vxm_text *explanation, vxm_report *report, vxm_error *error);
vxm_status vxm_report_add_device(vxm_report *report, const char *id, int rank, vxm_tally tally,
                                 vxm_error *error);
void vxm_report_clear(vxm_report *report);

#endif
