/* A job under way, and the parts of the runner that share it. */
#ifndef VXM_RUN_EXECUTION_H
#define VXM_RUN_EXECUTION_H

#include "run/job.h"

/* An image that one pass makes for later ones, in memory or in a nameless file. */
typedef struct vxm_store {
    struct vxm_store *next;
    vxm_endpoint endpoint;
    vxm_resident resident;
} vxm_store;

/* What one pass is to do. */
typedef struct vxm_leg {
    const vxm_device_set *device_set;
    int input;
    const vxm_node *nodes;
    int count;
    const vxm_endpoint *results; /* NULL if the last node gathers its survey */
    bool spills;
    const char *purpose;
    bool is_shared; /* by the ranks; otherwise each that wants it takes all of it */
} vxm_leg;

typedef struct vxm_execution {
    vxm_job *job;
    vxm_context *context;
    vxm_text *explanation;
    vxm_report *report;
    vxm_link link;
    vxm_device_set device_set;   /* it shrinks as devices fail */
    int places[VXM_MAX_DEVICES]; /* of its workers in the report */
    /* What passes read: the job's inputs or, once they are stashed, their stores. */
    vxm_endpoint inputs[VXM_MAX_INPUTS], results[VXM_MAX_NODE_RESULTS];
    vxm_metadata metadata;   /* of the results */
    uint64_t identity;       /* of the inputs; 0 unless they are files */
    bool writes_in_parallel; /* if there are several ranks, and not all through the leader */
    int first_node;          /* those before it have made inputs[0] */
    int64_t source_bytes;    /* what a pass over inputs[0] counts for in the progress */
    vxm_store *stores;
    int64_t stashed_bytes; /* in memory */

    vxm_budget budgets[VXM_MAX_DEVICES];
    vxm_pass_run run;
    vxm_plan plan;
} vxm_execution;

/* Starts the devices on a new thread while a large output is opened, unless that is likely to be
 * refused or skipped. If it returns true, join the thread before any other use of the context. */
bool vxm_open_devices_early(vxm_execution *self, pthread_t *thread);
vxm_status vxm_choose_devices(vxm_execution *self, vxm_error *error);

/* A pass of the data through the job's nodes up to `end`. */
vxm_leg vxm_main_leg(const vxm_execution *self, int end, const vxm_endpoint *results,
                     const char *purpose);
vxm_status vxm_plan_pass(vxm_execution *self, const vxm_leg *leg, vxm_error *error);
/* Plans a pass, and runs or explains it. */
vxm_status vxm_take_pass(vxm_execution *self, const vxm_leg *leg, vxm_error *error);

/* Stands in for the reader of a store that is not there yet. */
extern const vxm_reader vxm_plain_reader;
/* Takes the leg into a new store, which then is `input`. */
vxm_status vxm_store_pass(vxm_execution *self, vxm_leg leg, int input, vxm_error *error);
/* Makes `input` the last `count` stores, in turn along a new first axis. */
vxm_status vxm_stack_stores(vxm_execution *self, int count, int input, vxm_error *error);
/* Spills each compressed input that the first long pass would decode over and over. */
vxm_status vxm_spill_inputs(vxm_execution *self, vxm_error *error);
void vxm_free_stores(vxm_execution *self);

/* Sets the identity, where an output can keep it. */
vxm_status vxm_identify_inputs(vxm_execution *self, vxm_error *error);
vxm_resumption vxm_resumption_for(const vxm_execution *self, const vxm_sink *sink);
/* Adds to the message of a failure where its work is kept, if it can be resumed. */
void vxm_point_to_kept_work(const vxm_execution *self, vxm_error *error);

/* What ranks do in step. A process on its own passes through all of these. */

/* Returns once all have got this far, and so will clean up after a signal. */
vxm_status vxm_await_ranks(vxm_execution *self, vxm_error *error);
/* Checks that all have the same job, and tells them what the leader has found of its outputs. */
vxm_status vxm_meet_ranks(vxm_execution *self, vxm_error *error);
vxm_status vxm_check_rank_models(vxm_execution *self, const char *varying, vxm_error *error);
/* Whether all have planned the same tile. If not, it lowers the constraints's largest to the least.
 */
vxm_status vxm_compare_tiles(vxm_execution *self, bool *agreed, vxm_error *error);
/* Gives the others their ways into the leader's outputs. */
vxm_status vxm_share_outputs(vxm_execution *self, vxm_error *error);
/* Copies the leader's store into those of the others. */
vxm_status vxm_share_store(vxm_execution *self, const vxm_endpoint *store, vxm_error *error);
vxm_status vxm_share_flags(vxm_execution *self, vxm_error *error);
/* Once this returns on the leader, all have done their part, and its report tells of it. */
vxm_status vxm_gather_reports(vxm_execution *self, vxm_error *error);

/* Only the leader's: the other ranks open each output once it has been begun. */
vxm_status vxm_open_outputs(vxm_execution *self, vxm_error *error);
vxm_status vxm_open_output(vxm_execution *self, int result, vxm_strings *warnings,
                           vxm_error *error);
/* The box of the results that one process must write whole: all 1 unless they are sets of files. */
void vxm_find_unit(const vxm_endpoint *results, int count, int64_t *unit);
/* Begins them afresh if the surveys have found something to store in them. */
vxm_status vxm_annotate_outputs(vxm_execution *self, vxm_error *error);
vxm_status vxm_commit_outputs(vxm_execution *self, vxm_error *error);
void vxm_close_outputs(vxm_execution *self);

#endif
