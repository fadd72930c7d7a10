/* Which values are stored, and the nodes that one pass therefore has to compute. */
#ifndef VXM_PLAN_CONE_H
#define VXM_PLAN_CONE_H

#include "graph/graph.h"

typedef enum vxm_store_reason {
    VXM_NOT_STORED,
    VXM_NEEDED_WHOLE, /* a host function, a stack or a broadcast reads it */
    VXM_CUT,          /* the tiles would not fit, or computing it again would cost more */
    VXM_SPILLED,      /* the tiles would read or decompress it again and again */
    VXM_SWEPT         /* its node takes its volumes in sweeps, which is a task of its own */
} vxm_store_reason;

typedef enum vxm_location { VXM_IN_DEVICE_MEMORY, VXM_IN_HOST_MEMORY, VXM_ON_DISK } vxm_location;

typedef struct vxm_bounds {
    int64_t first[VXM_AXES], count[VXM_AXES];
} vxm_bounds;

/* What the planner has decided for one value. A list has one for each id. It holds no pointers, so
 * that rank 0 can send it to the others. */
typedef struct vxm_decision {
    vxm_store_reason reason;
    vxm_location location;
    vxm_bounds box; /* the part of the value that the job needs; a store holds no more */
    /* These are set on a node's first result. */
    int task;             /* the position of the task that writes or runs the node, or -1 */
    int sweep_task;       /* of a node that is swept, whose `task` only copies to outputs */
    int64_t deepest_slab; /* of those sweeps */
    int position;         /* orders the nodes that share a pass */
    bool keeps_chain;     /* its pass reads an image again for each use, and so need not branch */
} vxm_decision;

static inline int64_t vxm_stored_bytes(const vxm_value *value, const vxm_decision *decisions)
{
    return vxm_product(decisions[value->id].box.count, VXM_AXES) *
           vxm_item_bytes(value->image->type);
}

/* All that the targets depend on, back to sources and stores. */
typedef struct vxm_cone {
    vxm_node **nodes; /* inputs before their users */
    int node_count;
    vxm_value **reads; /* the sources, stores and small values that those nodes use */
    int read_count;
    uint8_t *marks; /* for each value id: VXM_COMPUTED, VXM_READ or 0 */
} vxm_cone;

enum { VXM_COMPUTED = 1, VXM_READ = 2 };

/* Makes room for any cone of the graph. Clear it after a failure too. */
vxm_status vxm_cone_init(vxm_cone *cone, const vxm_graph *graph, vxm_error *error);
void vxm_cone_clear(vxm_cone *cone);
/* The targets' own nodes are computed even if their results are stored. With `decisions` NULL the
 * cone goes through stores and small values too, and so has every node that the targets need. */
void vxm_find_cone(vxm_cone *cone, vxm_value *const *targets, int count,
                   const vxm_decision *decisions);

/* Whether a box of the node's output needs just the same box of that operand, or the same whole
 * axes as of its input. Only then can the
 * operand be computed in the node's own pass. */
bool vxm_is_voxelwise(const vxm_node *node, const vxm_operand *operand);
/* The share of its input that the whole of the node's result needs. */
double vxm_coverage(const vxm_node *node);
/* The operations that the targets take if each node of their cone is computed once, for just the
 * voxels that are used, without halos. `shares` is scratch space, by value id. */
double vxm_operations_once(const vxm_cone *cone, vxm_value *const *targets, int count,
                           const vxm_decision *decisions, double *shares);

#endif
