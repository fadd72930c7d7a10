/* One worker's part in a pass: loading slabs, computing them and storing tiles. The three may run
 * in threads of their own, two slabs or tiles apart at most. */
#ifndef VXM_RUN_WORKER_PIPELINE_H
#define VXM_RUN_WORKER_PIPELINE_H

#include "base/measurements.h"
#include "device/catalog.h"
#include "plan/batches.h"
#include "run/cluster.h"
#include "run/monitor.h"
#include "run/stages.h"
#include "run/transfer.h"

/* A planned pass, ready to run. */
typedef struct vxm_pass_run {
    const vxm_plan *plan;
    vxm_batches batches;
    vxm_endpoint feeds[VXM_MAX_FEEDS], results[VXM_MAX_TARGETS];
    vxm_worker *const *workers; /* those of the plan's constraints */
    vxm_pool *pool;
    vxm_isa isa;
    int write_threads;
    vxm_monitor *monitor;
    /* Checked before each tile is stored, since a job that resumes will trust what it finds. */
    const vxm_source *const *guarded;
    int guarded_count;
    vxm_link link;          /* to the ranks that share this pass */
    int64_t progress_bytes; /* what the whole pass counts for */
} vxm_pass_run;

/* A tile to be made, and how much of it a device that failed has stored already. */
typedef struct vxm_work_item {
    int64_t tile;
    int64_t slabs_stored;
    int results_stored; /* of the next slab */
    vxm_write_progress of_next;
} vxm_work_item;

typedef struct vxm_held_feed {
    vxm_region region;
    vxm_view view;
    int slot;
    bool valid;
} vxm_held_feed;

/* What one slab leaves to be stored. */
typedef struct vxm_finished_slab {
    int64_t number;
    bool is_due[VXM_MAX_TARGETS];
    int64_t first[VXM_MAX_TARGETS][VXM_AXES];
    vxm_view views[VXM_MAX_TARGETS];
} vxm_finished_slab;

typedef struct vxm_worker_pipeline {
    const vxm_pass_run *run;
    vxm_worker *worker;
    vxm_held_feed *held; /* for each feed */
    vxm_slab slabs[2];
    vxm_finished_slab finished[2];
    double compute_seconds;
} vxm_worker_pipeline;

vxm_status vxm_worker_pipeline_init(vxm_worker_pipeline *pipeline, const vxm_pass_run *run,
                                    vxm_worker *worker, vxm_error *error);
/* Waits for whatever is still queued, which may use the caller's memory. */
void vxm_worker_pipeline_clear(vxm_worker_pipeline *pipeline);
bool vxm_worker_moves_data(const vxm_worker_pipeline *pipeline);

/* A worker's slabs are counted by `turn`. It has results to store after each slab if the pass
 * streams, and otherwise after each tile; `store_turn` counts those. */
static inline int64_t vxm_slabs_per_store(const vxm_pass *pass)
{
    return pass->streams ? 1 : vxm_slabs_per_tile(pass);
}

vxm_status vxm_worker_load(vxm_worker_pipeline *pipeline, int64_t turn, int64_t tile, int64_t slab,
                           vxm_error *error);
vxm_status vxm_worker_compute(vxm_worker_pipeline *pipeline, int64_t turn, int64_t tile_turn,
                              int64_t store_turn, vxm_error *error);
/* Fails if a kernel has refused its input: see vxm_node.refusal. It uses the download queue, and so
 * belongs to the thread that stores. */
vxm_status vxm_check_refusals(const vxm_worker_pipeline *pipeline, vxm_error *error);
vxm_status vxm_worker_store(vxm_worker_pipeline *pipeline, int64_t store_turn,
                            vxm_work_item *work_item, vxm_error *error);

typedef struct vxm_tally {
    int64_t tiles;
    double compute_seconds;
} vxm_tally;

typedef struct vxm_outcome {
    vxm_tally tallies[VXM_MAX_DEVICES];
    bool is_lost[VXM_MAX_DEVICES]; /* its device failed, and the others have made up for it */
    int64_t tiles_skipped;
} vxm_outcome;

/* Runs the pass on all its workers. `outcome` starts as zeros. */
vxm_status vxm_run_pass(const vxm_pass_run *run, vxm_outcome *outcome, vxm_strings *warnings,
                        vxm_error *error);
vxm_status vxm_warn_of_loss(vxm_strings *warnings, const vxm_worker *worker, const vxm_error *why,
                            vxm_error *error);
/* Has each worker run the first and last slab of one tile, which between them use every kernel. */
vxm_status vxm_dry_run_pass(const vxm_pass_run *run, vxm_error *error);
/* Merges the states of the global reduction at that stage over workers and ranks, into its result's
 * `data`. `sink` is that of the table which will be made of it, or NULL. */
vxm_status vxm_merge_states(const vxm_pass_run *run, int stage, const vxm_sink *sink,
                            vxm_error *error);
/* Copies the flags that kernels raised on a GPU into their nodes' tables. With `has_gaps` some
 * tiles were skipped or their device was lost, so it raises every flag: that can only cost an extra
 * count or drop a warning, where a lowered flag could give a false one. */
vxm_status vxm_fetch_flags(const vxm_pass_run *run, bool has_gaps, vxm_error *error);
/* Moves a histogram's counts into the sink's array, if it has one and they are not there yet. */
vxm_status vxm_deliver_counts(const vxm_worker *worker, const vxm_sink *sink,
                              vxm_measurements *found, vxm_error *error);

#endif
