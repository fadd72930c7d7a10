/* A job under way, and the parts of the runner that share it. */
#ifndef VXM_RUN_EXECUTION_H
#define VXM_RUN_EXECUTION_H

#include "io/storage/pending.h"
#include "run/job.h"

typedef struct vxm_store {
    vxm_endpoint endpoint;
    vxm_resident resident;
    vxm_location location;
    vxm_device *device; /* that holds it, or NULL */
    bool is_open;
    bool is_kept; /* as chunk files: see kept_stores.c */
} vxm_store;

typedef struct vxm_open_output {
    vxm_endpoint endpoint;
    vxm_metadata metadata;
    bool is_finished; /* by an earlier run of the job */
} vxm_open_output;

typedef struct vxm_execution {
    vxm_job *job;
    vxm_context *context;
    vxm_text *explanation;
    vxm_report *report;
    vxm_link link;
    vxm_device_set device_set; /* it shrinks as devices fail */
    vxm_device_set reported;   /* the same before any failed, in the order of the report */
    /* The CPU, if it is in the device set only for the passes that another device cannot take. */
    const vxm_worker *stand_in;
    bool keeps_one_model; /* a step whose last bits vary is computed in several passes */
    vxm_open_output *outputs;
    size_t found_at_opening; /* how many found numbers the outputs were first opened with */
    int commit_threads;      /* the fewest that the cap has left to any pass that wrote files */
    uint64_t identity;       /* of the inputs; 0 unless they are files */

    vxm_task_list list;
    vxm_cone cone;           /* scratch space */
    vxm_store *stores;       /* by value id */
    int64_t stored_bytes[3]; /* by vxm_location */
    char *store_folder;      /* of the kept stores; NULL if there are none */
    bool holds_store_folder; /* so no other job is using it */
    vxm_strings made_folders;
    bool has_skipped_passes;
    double operations; /* of the passes so far */

    /* Of the present pass. */
    vxm_device_set pass_devices;
    bool writes_in_parallel; /* if there are several ranks, and not all through rank 0 */
    vxm_budget budgets[VXM_MAX_DEVICES];
    vxm_pass_run run;
    vxm_plan *plan;
} vxm_execution;

/* ---- device_set.c ---- */

/* Starts the devices on a new thread while a large output is opened, unless that is likely to be
 * refused or skipped. If it returns true, join the thread before any other use of the context. */
bool vxm_open_devices_early(vxm_execution *self, pthread_t *thread);
vxm_status vxm_choose_devices(vxm_execution *self, vxm_error *error);
/* Sets pass_devices. */
vxm_status vxm_choose_pass_devices(vxm_execution *self, const vxm_task *task, vxm_error *error);
/* Takes that one of pass_devices out of the job. */
void vxm_drop_worker(vxm_execution *self, int worker);
/* The report's tally of that one of pass_devices. */
vxm_tally *vxm_tally_of_worker(const vxm_execution *self, int worker);

/* ---- scratch_room.c ---- */

/* `is_finished` says for each task whether an earlier run has done it. */
vxm_status vxm_check_scratch_room(vxm_execution *self, const bool *is_finished, vxm_error *error);

/* ---- one_pass.c ---- */

/* Whether the ranks divide the pass among them. Otherwise each takes all of it for itself. */
bool vxm_is_shared(const vxm_execution *self, const vxm_task *task);
/* Opens the task's stores, chooses its tiles, and runs or explains it. */
vxm_status vxm_take_pass(vxm_execution *self, const vxm_task *planned, vxm_error *error);
/* Adds what the task writes and stores to the explanation. */
void vxm_explain_targets(const vxm_execution *self, const vxm_task *task);

/* ---- sweeps.c ---- */

vxm_status vxm_take_sweeps(vxm_execution *execution, const vxm_task *task, vxm_error *error);
/* Fails if the caps are too small for them. Gives the scratch room that they need beside stores. */
vxm_status vxm_foresee_sweeps(vxm_execution *execution, const vxm_task *task, int64_t *disk_bytes,
                              vxm_error *error);

/* ---- tiles.c ---- */

/* The host's memory that stores and the results of earlier reductions take from the cap. */
int64_t vxm_memory_held(const vxm_execution *self);
/* Makes self->plan, for the endpoints in self->run.results. */
vxm_status vxm_plan_pass(vxm_execution *self, const vxm_task *task, vxm_error *error);
/* Gets every worker its buffers, with smaller tiles if it must, and the same ones on every rank. */
vxm_status vxm_provide_buffers(vxm_execution *self, vxm_error *error);

/* ---- stores.c ---- */

/* One that vxm_is_kept is only prepared here, since its files follow the pass's tiles. */
vxm_status vxm_open_store(vxm_execution *self, const vxm_task *task, const vxm_value *value,
                          vxm_error *error);
vxm_status vxm_open_stack(vxm_execution *self, const vxm_node *stack, vxm_error *error);
/* Closes a store after the task, or leaves it to a later value of its shape. */
void vxm_retire_store(vxm_execution *self, const vxm_task *task, const vxm_value *value);
/* Does nothing if the value has no open store. */
void vxm_close_store(vxm_execution *self, const vxm_value *value);
vxm_endpoint vxm_endpoint_of_source(const vxm_value *value);

/* ---- kept_stores.c ---- */

/* --scratch, or else the folder of the first output, or else the system's. */
vxm_path vxm_scratch_folder(const vxm_execution *self);
/* Sets store_folder if the job has large stores, and can resume or has several ranks. */
vxm_status vxm_choose_store_folder(vxm_execution *self, vxm_error *error);
bool vxm_is_kept(const vxm_execution *self, const vxm_task *task, const vxm_value *value);
vxm_status vxm_open_kept_store(vxm_execution *self, const vxm_value *value, const int64_t *tile,
                               vxm_error *error);
bool vxm_kept_store_is_whole(const vxm_execution *self, const vxm_value *value);
vxm_status vxm_remove_kept_store(vxm_execution *self, const vxm_value *value, vxm_error *error);
/* After a failure it leaves the stores that a later run can go on from. */
void vxm_remove_store_folder(vxm_execution *self, bool has_failed);

/* ---- resuming.c ---- */

/* Sets the identity, where an output can keep it. */
vxm_status vxm_identify_inputs(vxm_execution *self, vxm_error *error);
vxm_resumption vxm_resumption_for(const vxm_execution *self, const vxm_sink *sink);
/* Adds to the message of a failure where its work is kept, if it can be resumed. */
void vxm_point_to_kept_work(const vxm_execution *self, vxm_error *error);

/* ---- ranks.c: every rank calls these in step. A process on its own passes through them. ---- */

/* Returns once all have got this far. */
vxm_status vxm_await_ranks(vxm_execution *self, vxm_error *error);
/* Checks that all have the same job, and tells them what rank 0 has found of its outputs. */
vxm_status vxm_meet_ranks(vxm_execution *self, vxm_error *error);
vxm_status vxm_check_rank_models(vxm_execution *self, const char *varying, vxm_error *error);
/* Whether all have planned the same tile. If not, it lowers constraints.largest_tile to the least.
 */
vxm_status vxm_compare_tiles(vxm_execution *self, bool *agreed, vxm_error *error);
/* Gives the other ranks their writers in self->run.results: their own for an output or a store of
 * many files, and otherwise one that sends to rank 0, which is put in `remote` too. */
vxm_status vxm_share_results(vxm_execution *self, const vxm_task *task, vxm_writer **remote,
                             vxm_error *error);
/* Copies rank 0's store into those of the others. */
vxm_status vxm_share_store(vxm_execution *self, const vxm_endpoint *store, vxm_error *error);
/* Raises the flag on all ranks if any has raised it, or adds up their tallies. */
vxm_status vxm_share_flag(vxm_execution *self, const vxm_value *flag, vxm_error *error);
/* Once this returns on rank 0, all have done their part, and its report tells of it. */
vxm_status vxm_gather_reports(vxm_execution *self, vxm_error *error);

/* ---- outputs.c ---- */

/* Only rank 0 opens them here. The others open each output once it has been begun. */
vxm_status vxm_open_outputs(vxm_execution *self, vxm_error *error);
vxm_status vxm_open_one_output(vxm_execution *self, int output, vxm_strings *warnings,
                               vxm_error *error);
/* The box of the results that one process must write whole: all 1 unless they are sets of files. */
void vxm_find_unit(const vxm_endpoint *results, int count, const int64_t *domain, int64_t *unit);
/* Begins the task's outputs afresh if steps have found numbers that belong in their metadata. */
vxm_status vxm_annotate_outputs(vxm_execution *self, const vxm_task *task, vxm_error *error);
vxm_status vxm_commit_outputs(vxm_execution *self, vxm_error *error);
void vxm_close_outputs(vxm_execution *self);

#endif
