/* One worker's part in a pass: loading pieces, computing them and storing tiles. The three may run
 * in threads of their own, two pieces or tiles apart at most. */
#ifndef VXM_RUN_LINE_H
#define VXM_RUN_LINE_H

#include "device/catalog.h"
#include "plan/lots.h"
#include "run/cluster.h"
#include "run/execute.h"
#include "run/monitor.h"
#include "run/transfer.h"

/* A planned pass, ready to run. */
typedef struct vxm_course {
    const vxm_plan *plan;
    vxm_lots lots;
    vxm_port feeds[VXM_MOST_FEEDS], results[VXM_MOST_RESULTS];
    vxm_worker *const *workers; /* those of the plan's setting */
    vxm_pool *pool;
    vxm_isa isa;
    int write_lanes;
    vxm_monitor *monitor;
    /* Checked before each tile is stored, since a job that resumes will trust what it finds. */
    const vxm_source *const *guarded;
    int guarded_count;
    vxm_link link;          /* to the ranks that share this pass */
    int64_t progress_bytes; /* what the whole pass counts for */
} vxm_course;

/* A tile to be made, and how much of it a device that failed has stored already. */
typedef struct vxm_ticket {
    int64_t tile;
    int results_stored;
    vxm_stored_part of_next;
} vxm_ticket;

typedef struct vxm_held_feed {
    vxm_region region;
    vxm_view view;
    int slot;
    bool valid;
} vxm_held_feed;

typedef struct vxm_finished_tile {
    int64_t first[VXM_AXES];
    vxm_view views[VXM_MOST_RESULTS];
} vxm_finished_tile;

typedef struct vxm_line {
    const vxm_course *course;
    vxm_worker *worker;
    vxm_held_feed *held; /* for each feed */
    vxm_piece pieces[2];
    vxm_finished_tile tiles[2];
    double compute_seconds;
} vxm_line;

vxm_status vxm_line_init(vxm_line *line, const vxm_course *course, vxm_worker *worker,
                         vxm_error *error);
/* Waits for whatever is still queued, which may use the caller's memory. */
void vxm_line_clear(vxm_line *line);
bool vxm_line_moves_data(const vxm_line *line);

/* `turn` and `tile_turn` count the line's own pieces and tiles. */
vxm_status vxm_line_load(vxm_line *line, int64_t turn, int64_t tile, int64_t piece,
                         vxm_error *error);
vxm_status vxm_line_compute(vxm_line *line, int64_t turn, int64_t tile_turn, vxm_error *error);
vxm_status vxm_line_store(vxm_line *line, int64_t tile_turn, vxm_ticket *ticket, vxm_error *error);

typedef struct vxm_tally {
    int64_t tiles;
    double compute_seconds;
} vxm_tally;

typedef struct vxm_outcome {
    vxm_tally tallies[VXM_MOST_DEVICES];
    bool is_lost[VXM_MOST_DEVICES]; /* its device failed, and the others have made up for it */
    int64_t tiles_skipped;
} vxm_outcome;

/* Runs the pass on all its workers. `outcome` starts as zeros. */
vxm_status vxm_run_course(const vxm_course *course, vxm_outcome *outcome, vxm_strings *warnings,
                          vxm_error *error);
vxm_status vxm_warn_of_loss(vxm_strings *warnings, const vxm_worker *worker, const vxm_error *why,
                            vxm_error *error);
/* Has each worker run the first and last piece of one tile, which between them use every kernel. */
vxm_status vxm_rehearse_course(const vxm_course *course, vxm_error *error);
/* After a survey: merges the workers' states, and hands the figure to the node. */
vxm_status vxm_finish_survey(const vxm_course *course, vxm_node *node, const vxm_sink *sink,
                             vxm_findings *findings, vxm_error *error);
/* After any pass: brings the alarms that kernels raised on a GPU into their nodes' tables. If the
 * workers have not seen every tile, it raises them all, which words no warning in error. */
vxm_status vxm_fetch_alarms(const vxm_course *course, bool has_gaps, vxm_error *error);
/* Moves a histogram's counts into the sink's array, if it has one and they are not there yet. */
vxm_status vxm_deliver_counts(const vxm_worker *worker, const vxm_sink *sink,
                              vxm_measurements *found, vxm_error *error);

#endif
