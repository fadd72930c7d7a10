/* What the parts of the planner share. */
#ifndef VXM_PLAN_PLANNING_H
#define VXM_PLAN_PLANNING_H

#include "plan/planner.h"

/* Tiles that make more than this many times the necessary work are a reason to cut a pass. */
#define VXM_TOLERATED_WASTE 1.5

/* Of one node. */
typedef struct vxm_node_notes {
    int level;              /* its task comes after all those of lower levels */
    bool is_needed_on_host; /* of the value with this id */
    bool is_fitted;         /* its pass is known to fit */
    /* Scratch space of vxm_store_repeated_work. */
    double share, uses, nanoseconds, operations;
} vxm_node_notes;

typedef struct vxm_planning {
    const vxm_goal *goal;
    const vxm_resources *resources;
    vxm_decision *decisions;
    vxm_node_notes *notes; /* by the id of a node's first result */
    vxm_node **nodes;      /* the live ones, sources included, inputs before their users */
    int node_count;
    vxm_task *passes; /* as vxm_order_tasks last left them, host functions included */
    int pass_count;
    vxm_cone cone;
    double *shares; /* scratch space, by value id */
    vxm_plan *trial;
    uint64_t random;
} vxm_planning;

static inline int vxm_id_of(const vxm_node *node)
{
    return node->results[0]->id;
}

static inline bool vxm_draw(vxm_planning *self, unsigned one_in)
{
    self->random = self->random * 6364136223846793005U + 1442695040888963407U;
    return (self->random >> 33) % one_in == 0;
}

/* tasks.c */

/* Adds the node's stores, outputs or state to the task's targets. False if they are too many. */
bool vxm_add_targets(const vxm_goal *goal, const vxm_decision *decisions, vxm_node *node,
                     vxm_task *task);

/* trial.c: what a pass or a store would cost */

typedef struct vxm_trial {
    double nanoseconds, operations, necessary_operations;
} vxm_trial;

/* Whether the task is one pass within the caps. Its plan is left in self->trial. If all its images
 * are tiny, no tiles are searched and the costs are 0. */
bool vxm_try_pass(vxm_planning *self, const vxm_task *task, vxm_trial *trial);
/* Whether the cone's images are so small that no choice of the planner's matters. */
bool vxm_is_tiny(const vxm_planning *self, const vxm_cone *cone);
/* Where a store of that size goes, if these bytes are left on the device and in memory. */
vxm_location vxm_location_for(const vxm_planning *self, int64_t bytes, const int64_t *room);
void vxm_room_for_stores(const vxm_resources *resources, int64_t *room);
/* To write the value to a store, and to read all of it from there or from its source. */
double vxm_writing_nanoseconds(const vxm_planning *self, const vxm_value *value);
double vxm_reading_nanoseconds(const vxm_planning *self, const vxm_value *value);

/* cuts.c: which values are stored */

void vxm_store(vxm_planning *self, const vxm_value *value, vxm_store_reason reason);
void vxm_store_what_is_needed_whole(vxm_planning *self);
/* Cuts each pass that does not fit, or whose halos waste too much. */
vxm_status vxm_cut_to_fit(vxm_planning *self, vxm_error *error);
void vxm_spill_inputs(vxm_planning *self);
/* Stores the value that gains most from not being computed in several passes; false if none does. A
 * summary is a value that is far smaller than its source, and fits in memory. */
bool vxm_store_repeated_work(vxm_planning *self, bool only_summaries);

/* sweeps.c */

/* Marks the nodes whose volumes do not fit, and stores their inputs. */
void vxm_choose_sweeps(vxm_planning *self);

/* joins.c: which tasks share a pass, and in which order they run */

/* Lists the tasks in self->passes, and with `joins` as few as is worth it. */
vxm_status vxm_order_tasks(vxm_planning *self, bool joins, vxm_error *error);

#endif
