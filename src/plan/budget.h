/* What a pass costs with its present tiles, in memory and in time, and the choice of tiles. */
#ifndef VXM_PLAN_BUDGET_H
#define VXM_PLAN_BUDGET_H

#include "plan/pass.h"

typedef enum vxm_place { VXM_IN_STREAM, VXM_IN_HOST_ARRAY, VXM_IN_CUDA_ARRAY } vxm_place;

/* What the planner knows of a source or a sink. */
typedef struct vxm_endpoint_traits {
    vxm_place place;
    bool addressable; /* an array whose rows kernels can use where they lie */
    bool compressed;
    int64_t chunk[VXM_AXES];
} vxm_endpoint_traits;

typedef struct vxm_budget {
    const vxm_device *device;
    int64_t memory;
} vxm_budget;

/* Everything besides the steps that the tiles depend on. */
typedef struct vxm_constraints {
    vxm_endpoint_traits feeds[VXM_MAX_FEEDS], results[VXM_MAX_NODE_RESULTS];
    const vxm_budget *workers;
    int worker_count;
    int64_t host_memory;
    int compute_threads, read_threads;
    int rank_count;         /* of the processes that share the tiles; each has such workers */
    int64_t unit[VXM_AXES]; /* of the results: what one process must write whole */
    int64_t largest_tile[VXM_AXES];
} vxm_constraints;

/* How voxels get between an end and a worker's kernels. */
typedef enum vxm_route {
    VXM_IN_PLACE,       /* kernels use the array itself */
    VXM_ON_DEVICE,      /* by a copy within the device */
    VXM_THROUGH_MEMORY, /* read or written straight to or from the worker's buffer */
    VXM_THROUGH_STAGING
} vxm_route;

vxm_route vxm_feed_route(const vxm_pass *pass, const vxm_constraints *constraints, int feed,
                         const vxm_device *device);
vxm_route vxm_result_route(const vxm_constraints *constraints, int result,
                           const vxm_device *device);

/* A worker's buffers. Results and feeds have two slots each, so that one is moved while the other
 * is in use. Stages write to the two work buffers in turn. */
enum {
    VXM_TABLES,
    VXM_SCRATCH,
    VXM_STATES,
    VXM_WORK,
    VXM_RESULT_SLOTS = VXM_WORK + 2,
    VXM_FEED_SLOTS = VXM_RESULT_SLOTS + 2 * VXM_MAX_NODE_RESULTS,
    VXM_BUFFER_COUNT = VXM_FEED_SLOTS + 2 * VXM_MAX_FEEDS
};

enum { VXM_RING_BLOCKS = 4 };

typedef struct vxm_requirement {
    int64_t buffers[VXM_BUFFER_COUNT];
    int64_t device_bytes, largest_buffer;
    int64_t upload_block, download_block; /* each ring has VXM_RING_BLOCKS */
    int64_t host_bytes;
} vxm_requirement;

/* Over all the slabs of a pass, along one axis of one region. */
typedef struct vxm_extent {
    int64_t largest;
    double total, cuts;
} vxm_extent;

/* The extents of every region of vxm_locate_slab. */
typedef struct vxm_extents {
    vxm_extent of[VXM_MAX_STEPS + 1][VXM_AXES];
} vxm_extents;

void vxm_measure_extents(const vxm_pass *pass, vxm_extents *extents);
void vxm_feed_extents(const vxm_pass *pass, const vxm_extents *extents, int feed,
                      vxm_extent *along);
int64_t vxm_largest_voxels(const vxm_extent *along);
/* Where the state of a stage starts in VXM_STATES; for stage_count, the size of them all. */
int64_t vxm_state_offset(const vxm_pass *pass, const vxm_extents *extents, int stage);
void vxm_measure_requirement(const vxm_pass *pass, const vxm_constraints *constraints,
                             const vxm_extents *extents, int worker, vxm_requirement *requirement);

typedef struct vxm_estimate {
    double nanoseconds;
    double compute_nanoseconds; /* of the first worker, were it alone */
    double operations;
    double read_bytes;                   /* from all feeds */
    double decoded_bytes[VXM_MAX_FEEDS]; /* of those that are compressed */
} vxm_estimate;

vxm_estimate vxm_estimate_pass(const vxm_pass *pass, const vxm_constraints *constraints,
                               const vxm_extents *extents,
                               const vxm_requirement *first_requirement);

/* A high estimate of the longest kernel on that GPU; 0 for another kind of device. */
double vxm_longest_launch_nanoseconds(const vxm_pass *pass, const vxm_extents *extents,
                                      const vxm_device *device);

/* A pass with its tiles chosen. */
typedef struct vxm_plan {
    vxm_pass pass;
    vxm_constraints constraints;
    vxm_extents extents;
    vxm_estimate estimate, uncut; /* with these tiles, and with just one */
} vxm_plan;

/* Sets the tile and the depths of plan->pass, and may lower the constraints's compute_threads. */
vxm_status vxm_choose_tiles(vxm_plan *plan, vxm_error *error);
void vxm_explain_plan(const vxm_plan *plan, const vxm_node *nodes, vxm_text *text);

#endif
