/* The planner turns a graph into a list of tasks: passes, and the host functions between them. It
 * decides which values are stored, and where. It is pure: it touches no device and no file. Each
 * pass gets its tiles only just before it runs. */
#ifndef VXM_PLAN_PLANNER_H
#define VXM_PLAN_PLANNER_H

#include "plan/budget.h"

/* What a job asks of its graph. */
typedef struct vxm_goal {
    const vxm_graph *graph;
    vxm_value *const *outputs; /* images and tables; a value may be there twice */
    int output_count;
    const vxm_cone *live; /* from vxm_find_live_nodes */
} vxm_goal;

/* The nodes that the outputs need, and the host functions that warn. */
vxm_status vxm_find_live_nodes(const vxm_graph *graph, vxm_value *const *outputs, int count,
                               vxm_cone *live, vxm_error *error);

/* For the first result of each node, by id: the region that the outputs depend on, which is empty
 * if there is none. With `as_boxes` each has one range on every axis. The caller frees the list. */
vxm_status vxm_find_needed_regions(const vxm_goal *goal, bool as_boxes, vxm_region **found,
                                   vxm_error *error);

typedef struct vxm_resources {
    const vxm_budget *workers;
    int worker_count, threads, rank_count;
    int64_t memory;
    const vxm_endpoint_traits *sources; /* by value id */
    const vxm_endpoint_traits *outputs;
    /* The largest store that the scratch folder has ample room for. A larger one is made only if
     * the job cannot run without it. */
    int64_t largest_on_disk;
    uint64_t seed; /* for tests: unless it is 0, cuts, joins and locations are drawn at random */
} vxm_resources;

/* Stores take at most this share of the host's or a device's memory. */
enum { VXM_STORE_SHARE = 3 };

typedef struct vxm_task {
    vxm_node *host; /* a host function, a stack or a node that is swept; NULL for a pass */
    vxm_value *targets[VXM_MAX_TARGETS];
    int outputs[VXM_MAX_TARGETS]; /* for each target: its number, or -1 for a store or a state */
    int target_count;
    vxm_value **reads;
    int read_count;
    bool spills;
    /* For a pass over the data, the bytes that it counts for in the progress. 0 for a short pass,
     * such as the one that averages the flats. */
    int64_t bytes;
} vxm_task;

static inline bool vxm_is_sweep(const vxm_task *task)
{
    return task->host && task->host->sweeps;
}

static inline bool vxm_is_store(const vxm_task *task, int target)
{
    return task->outputs[target] < 0 && task->targets[target]->kind == VXM_IMAGE_VALUE;
}

typedef struct vxm_task_list {
    vxm_task *tasks;
    int count;
    vxm_decision *decisions; /* by value id */
    int *last_use;           /* by value id: the last task that reads it, or -1 */
    int64_t room_on_host;    /* for all the stores in memory at one time */
} vxm_task_list;

/* The list starts as zeros. Clear it after a failure too. `trial` is scratch space, whose pass is
 * clear before and after. */
vxm_status vxm_plan_job(const vxm_goal *goal, const vxm_resources *resources, vxm_plan *trial,
                        vxm_task_list *list, vxm_error *error);
/* Makes the list's tasks anew from its decisions, as when those have come from another rank. */
vxm_status vxm_list_tasks(const vxm_goal *goal, vxm_task_list *list, vxm_error *error);
void vxm_task_list_clear(vxm_task_list *list);

#endif
