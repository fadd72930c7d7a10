/* One worker's part in a pass: loading pieces, computing them and storing tiles. The three may run
 * in threads of their own, two pieces or tiles apart at most. */
#ifndef VXM_RUN_LINE_H
#define VXM_RUN_LINE_H

#include "run/execute.h"
#include "run/monitor.h"
#include "run/transfer.h"

/* A planned pass, ready to run. */
typedef struct vxm_course {
    const vxm_plan *plan;
    vxm_port feeds[VXM_MOST_FEEDS], results[VXM_MOST_RESULTS];
    vxm_worker *const *workers; /* those of the plan's setting */
    vxm_pool *pool;
    vxm_isa isa;
    int write_lanes;
    vxm_monitor *monitor;
    int64_t progress_bytes; /* what the whole pass counts for */
} vxm_course;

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
vxm_status vxm_line_store(vxm_line *line, int64_t tile_turn, vxm_error *error);

typedef struct vxm_tally {
    int64_t tiles;
    double compute_seconds;
} vxm_tally;

/* Runs the pass on all its workers, and adds what each did to its tally. */
vxm_status vxm_run_course(const vxm_course *course, vxm_tally *tallies, vxm_error *error);
/* Has each worker run the first and last piece of one tile, which between them use every kernel. */
vxm_status vxm_rehearse_course(const vxm_course *course, vxm_error *error);
/* After a survey: merges the workers' states, and hands the figure to the node. */
vxm_status vxm_finish_survey(const vxm_course *course, vxm_node *node, const vxm_sink *sink,
                             vxm_findings *findings, vxm_error *error);
/* After any pass: brings the alarms that kernels raised on a GPU into their nodes' tables. */
vxm_status vxm_fetch_alarms(const vxm_course *course, vxm_error *error);
/* Moves a histogram's counts into the sink's array, if it has one and they are not there yet. */
vxm_status vxm_deliver_counts(const vxm_worker *worker, const vxm_sink *sink,
                              vxm_measurements *found, vxm_error *error);

#endif
