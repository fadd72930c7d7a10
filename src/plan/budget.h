/* What a pass costs with its present tiles, in memory and in time, and the choice of tiles. */
#ifndef VXM_PLAN_BUDGET_H
#define VXM_PLAN_BUDGET_H

#include "plan/extents.h"

typedef enum vxm_place { VXM_IN_STREAM, VXM_IN_HOST_ARRAY, VXM_IN_DEVICE_ARRAY } vxm_place;

/* What the planner knows of a source, a store or a sink. */
typedef struct vxm_endpoint_traits {
    vxm_place place;
    bool addressable; /* an array whose rows kernels can use where they lie */
    bool fillable;    /* an array on the host that is aligned, and dense along its own last axis */
    bool compressed;
    bool is_remote;       /* each read waits for a server */
    int64_t thread_bytes; /* what each thread of its reader or codec holds */
    int64_t chunk[VXM_AXES];
    /* The same for a pass that reads from start to end, in which a decoder can go on where it was.
     */
    int64_t sequential_chunk[VXM_AXES];
} vxm_endpoint_traits;

/* The traits of an image whose axes a feed has moved. A pass that `spills` reads from top to
 * bottom, with no halo to step back for. */
vxm_endpoint_traits vxm_traits_of_feed(const vxm_endpoint_traits *stored, const vxm_feed *feed,
                                       bool spills);

typedef struct vxm_budget {
    const vxm_device *device;
    int64_t memory;
} vxm_budget;

/* Everything besides the nodes that the tiles depend on. */
typedef struct vxm_constraints {
    vxm_endpoint_traits feeds[VXM_MAX_FEEDS], results[VXM_MAX_TARGETS];
    const vxm_budget *workers;
    int worker_count;
    int64_t host_memory;
    int compute_threads, read_threads;
    int64_t read_ahead;     /* for each worker, as in vxm_threads */
    int rank_count;         /* of the processes that share the tiles; each has such workers */
    int64_t unit[VXM_AXES]; /* of the results: what one process must write whole */
    int64_t largest_tile[VXM_AXES];
    /* The pass only copies, and its reader fills the result's array without buffer or kernel. */
    bool reads_into_result;
} vxm_constraints;

/* How voxels get between an endpoint and a worker's kernels. */
typedef enum vxm_route {
    VXM_IN_PLACE,       /* kernels use the array itself */
    VXM_ON_DEVICE,      /* by a copy within the device */
    VXM_THROUGH_MEMORY, /* read or written straight to or from the worker's buffer */
    VXM_THROUGH_STAGING
} vxm_route;

/* `in_place` says whether kernels could use the endpoint where it lies, were it an array. */
vxm_route vxm_route_of(const vxm_endpoint_traits *end, bool in_place, const vxm_device *device);
vxm_route vxm_feed_route(const vxm_pass *pass, const vxm_constraints *constraints, int feed,
                         const vxm_device *device);
vxm_route vxm_result_route(const vxm_constraints *constraints, int result,
                           const vxm_device *device);

/* A worker's buffers. Results and feeds have two slots each, so that one is moved while the other
 * is in use. */
enum {
    VXM_TABLES,
    VXM_SCRATCH,
    VXM_STATES,
    VXM_WORK,
    VXM_RESULT_SLOTS = VXM_WORK + VXM_WORK_BUFFERS,
    VXM_FEED_SLOTS = VXM_RESULT_SLOTS + 2 * VXM_MAX_TARGETS,
    VXM_BUFFER_COUNT = VXM_FEED_SLOTS + 2 * VXM_MAX_FEEDS
};

/* Readers and writers each get this much for their threads without charge to the cap. */
#define VXM_FREE_THREAD_BYTES (16 * VXM_MIB)

enum { VXM_RING_BLOCKS = 4 };

typedef struct vxm_requirement {
    int64_t buffers[VXM_BUFFER_COUNT];
    int64_t device_bytes, largest_buffer;
    int64_t upload_block, download_block; /* each ring has VXM_RING_BLOCKS */
    int64_t host_bytes;
} vxm_requirement;

/* Where the state of a stage starts in VXM_STATES; for stage_count, the size of them all. */
int64_t vxm_state_offset(const vxm_pass *pass, const vxm_extents *extents, int stage);
void vxm_measure_requirement(const vxm_pass *pass, const vxm_constraints *constraints,
                             const vxm_extents *extents, int worker, vxm_requirement *requirement);

typedef struct vxm_estimate {
    double nanoseconds;
    double compute_nanoseconds; /* of the first worker, were it alone */
    double operations;
    double read_bytes;                   /* from all feeds */
    double decoded_bytes[VXM_MAX_FEEDS]; /* whole chunks if compressed, or else the bytes read */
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
    vxm_region regions[VXM_MAX_FEEDS + VXM_MAX_STAGES]; /* scratch space of the tile search */
    vxm_estimate estimate, uncut;                       /* with these tiles, and with just one */
} vxm_plan;

/* Sets the tile and the depths of plan->pass, and may lower constraints.compute_threads. */
vxm_status vxm_choose_tiles(vxm_plan *plan, vxm_error *error);
void vxm_explain_plan(const vxm_plan *plan, vxm_text *text);

#endif
