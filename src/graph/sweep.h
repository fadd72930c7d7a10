/* Sweeps: how a map that needs whole volumes, such as `label`, takes one that does not fit.
 *
 * The node's footprint is whole along the axes of a volume, and where a volume fits the caps it is
 * a map like any other. Otherwise the planner stores its inputs and its result, and run/sweeps.c
 * cuts each volume into slabs along one axis. Such a node has no table on the device.
 *
 * A slab exists only in a packed form, in the scratch memory: bits, and some entries, such as one
 * for each run. So the emptier a volume is, the deeper are its slabs. Its voxels come and go in
 * pieces. Slabs tell each other what they have found through faces, each of which holds the entries
 * of one position. */
#ifndef VXM_GRAPH_SWEEP_H
#define VXM_GRAPH_SWEEP_H

#include "graph/operator.h"

typedef enum vxm_sweep_order {
    /* From the last slab to the second, for their faces alone, and then from the first to the last.
     */
    VXM_BACK_AND_FORTH,
    /* Every slab, and again each one whose neighbour has changed the face between them. A first
     * visit looks ahead into the next slab, to guess that one's face. */
    VXM_UNTIL_SETTLED
} vxm_sweep_order;

/* Faces lie in the output's buffer. A visit finds there the last face of the slab before it, and
 * the first of the one after it, and may replace them by its own. */
enum { VXM_LAST_FACE, VXM_FIRST_FACE, VXM_GUESSED_FACE, VXM_FACES };

/* Each is a call of the node's usual kernel, with `visit` set. */
typedef enum vxm_phase {
    VXM_COUNT, /* the entries in a piece of the inputs */
    VXM_PACK,  /* a piece of the inputs into the slab, after the earlier pieces */
    VXM_SOLVE, /* the slab, from faces to faces */
    VXM_PAINT  /* a piece of the result */
} vxm_phase;

typedef struct vxm_sweeps {
    vxm_sweep_order order;
    int axis;
    bool is_inner;    /* the axis is not the first of the volume */
    bool keeps_input; /* VXM_SOLVE reads it, so a slab must be one piece */
    int entry_voxels; /* a row has at most one entry for so many voxels */
    int face_entry_bytes[VXM_FACES];
    /* The entries are counted if slabs that are full of them would be thinner than this. */
    int64_t ample_depth;
    unsigned counted_inputs; /* a bit for the input, and then for each operand */
    /* The scratch memory for a slab of these counts, with that many CPU threads, or 0 on a GPU. */
    int64_t (*slab_bytes)(const vxm_node *node, const int64_t *count, int64_t entries,
                          int thread_count);
} vxm_sweeps;

/* The call's views are dense, and hold one piece. Positions count from the first that is held. */
typedef struct vxm_visit {
    vxm_phase phase;
    int64_t count[VXM_AXES], entries; /* that the slab holds, and has room for */
    int64_t own_end, piece_start;
    /* The first or the last position is a neighbour's, whose face is given. */
    bool has_before, has_after;
    bool paints;
    int64_t face_offsets[VXM_FACES], after_bytes; /* of the given first face */
    int64_t face_bytes[VXM_FACES]; /* VXM_SOLVE sets those of the faces that it leaves */
    uint64_t carried;              /* for the kernel to keep; 0 at the start of a sweep */
    int64_t *counted;              /* VXM_COUNT gives the entries at each position */
} vxm_visit;

static inline bool vxm_takes_whole_axis(const vxm_node *node, int axis)
{
    return node->footprint[axis].step == 0;
}

/* The most entries that views of these counts can have, in rows of that width. */
static inline int64_t vxm_most_entries(const int64_t *count, int64_t width, int entry_voxels)
{
    const int64_t voxels = vxm_min(vxm_product(count, VXM_AXES), 2 * VXM_MAX_VIEW_VOXELS);
    return vxm_ceil_div(voxels, width) * vxm_ceil_div(width, entry_voxels);
}

#endif
