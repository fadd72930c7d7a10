/* Sweeps: how a map that needs whole volumes, such as `label`, takes one that does not fit.
 *
 * The node's footprint is whole along the axes of a volume, and where a volume fits the caps it is
 * a map like any other. Otherwise the planner stores its inputs and its result, and run/sweeps.c
 * cuts each volume into slabs along one axis. It calls the node's usual kernel for each slab of
 * each sweep, with `visit` set in the call. Such a node has no table on the device. */
#ifndef VXM_GRAPH_SWEEP_H
#define VXM_GRAPH_SWEEP_H

#include "graph/operator.h"

enum { VXM_MAX_SWEEPS = 3, VXM_MAX_PLANES = 3 };

typedef enum vxm_sweep_order {
    /* From the last slab to the second. A visit finds the face that the slab after it has left, and
     * replaces it by its own. */
    VXM_BACKWARD,
    /* From the first slab to the last. A visit finds that face again, and the plane's last position
     * before the slab. */
    VXM_FORWARD,
    /* Every slab, and again each one whose neighbour has changed the position between them. A visit
     * finds its own and its neighbours' voxels of this plane and of the earlier sweeps'. Those that
     * no visit has written are 0. */
    VXM_UNTIL_SETTLED
} vxm_sweep_order;

typedef struct vxm_sweep {
    vxm_sweep_order order;
    int plane; /* that it writes, unless it goes backward */
    /* A bit for the input, and then for each operand, that need not be loaded. */
    unsigned unused_inputs;
} vxm_sweep;

typedef struct vxm_sweeps {
    int axis;
    bool is_inner; /* the axis is not the first of the volume, so a slab's positions interleave */
    int count;
    vxm_sweep each[VXM_MAX_SWEEPS];
    /* Planes are images of the result's shape, and the first is the result. */
    int plane_count;
    vxm_type plane_types[VXM_MAX_PLANES];
    int64_t face_bytes; /* a multiple of 8 */
} vxm_sweeps;

enum { VXM_CHANGED_FIRST = 1, VXM_CHANGED_LAST = 2 };

/* The call's views hold the slab, and the neighbouring position on each side that has one. They are
 * dense, and call->first is 0. The planes are in call->out, and share a buffer with the face. */
typedef struct vxm_visit {
    int sweep;
    bool has_before, has_after;
    int64_t face_offset;
    uint64_t carried; /* for the kernel to keep from visit to visit; 0 at the start of a sweep */
    unsigned changed; /* the kernel sets this in a sweep that goes on until it is settled */
} vxm_visit;

static inline bool vxm_takes_whole_axis(const vxm_node *node, int axis)
{
    return node->footprint[axis].step == 0;
}

/* What a device holds for one slab or volume of these counts, with that many CPU threads, or 0. */
typedef struct vxm_slab_bytes {
    int64_t inputs[1 + VXM_MAX_OPERANDS], planes, scratch;
    int64_t total, largest;
} vxm_slab_bytes;

/* `plane_count` is 1 for a volume that is taken whole. */
vxm_slab_bytes vxm_measure_slab(const vxm_node *node, const int64_t *count, int plane_count,
                                int thread_count);

#endif
