/* A pass is one trip of the data through some nodes. Its domain is cut into tiles, and one worker
 * makes each. If a node reduces an axis in order, a tile's input arrives in several slabs.
 *
 * Most passes are chains: each stage takes the result of the one before, and the domain is the last
 * one's. A pass that branches has several ends, or stages that share an input. Each end then gets
 * the same share of its axes as the tile is of the domain, and a shared image is computed for the
 * box round all that is needed of it. If one branch reduces an axis in order, the others
 * give their results slab by slab beside it: the pass `streams`. */
#ifndef VXM_PLAN_PASS_H
#define VXM_PLAN_PASS_H

#include "plan/cone.h"
#include "plan/region.h"

enum {
    VXM_MAX_FEEDS = 32,
    VXM_MAX_STAGES = 256,
    VXM_MAX_TARGETS = 8,
    VXM_WORK_BUFFERS = 12,
    /* The extents of a pass that branches are found tile by tile, which this bounds. */
    VXM_MAX_BRANCHING_CUTS = 1 << 12,
    VXM_FEED = -1
};

/* An image within a pass: result `index` of a stage or, if `stage` is VXM_FEED, that feed. */
typedef struct vxm_edge {
    int stage, index;
} vxm_edge;

/* What a stage does in each slab, if its pass branches and has a sliced reduction. */
typedef enum vxm_timing {
    VXM_UNSLICED,    /* there is no such pass or reduction */
    VXM_STREAMS,     /* it makes the slab's share of its result */
    VXM_ACCUMULATES, /* it reduces the sliced axis, and takes in the slab's share */
    VXM_WAITS        /* it runs in the last slab alone */
} vxm_timing;

/* One kernel's worth of nodes. */
typedef struct vxm_stage {
    vxm_node node;        /* the first, with the others' programs and operands appended */
    const vxm_node *last; /* the graph's last node that is fused into it */
    int node_count;
    vxm_edge input, operands[VXM_MAX_OPERANDS];
    int work[VXM_MAX_NODE_RESULTS]; /* the buffer of each result; -1 if it needs none */
    int last_use;                   /* the last stage that reads it; -1 for an end of the pass */
    vxm_bounds box;                 /* of an end: the part of its result that the pass makes */
    bool into_reduction;            /* it updates the next stage's state itself */
    bool is_sliced;                 /* an ordered reduction whose depth the tile search may lower */
    int64_t depth, smallest_depth;  /* how much of such a reduction's axis a slab holds */
    vxm_timing timing;
    int64_t program_offset, table_offset;
} vxm_stage;

/* What a pass reads: a source or a store, through the crops and moves that follow it. Index i of an
 * axis is the stored image's origin + i * step. */
typedef struct vxm_feed {
    const vxm_value *stored, *selected;
    bool is_from_store;
    int places[VXM_AXES]; /* where each of the stored image's axes has been moved to */
    vxm_image image;      /* the stored one, so moved */
    int64_t origin[VXM_AXES], step[VXM_AXES];
    int first_use, last_use;    /* stages */
    const vxm_operand *operand; /* if it serves as this alone, of the stage `first_use` */
} vxm_feed;

typedef struct vxm_pass {
    vxm_stage *stages; /* at least one */
    int stage_count;
    vxm_feed feeds[VXM_MAX_FEEDS]; /* the first is the first target's own image */
    int feed_count;
    vxm_edge results[VXM_MAX_TARGETS]; /* for each target that is an image, in order */
    int result_count;
    int sliced; /* the one such stage of a pass that branches, or -1 */
    bool branches, streams, wraps, reduces_globally;
    int64_t table_bytes;
    int64_t domain[VXM_AXES], smallest_tile[VXM_AXES], tile[VXM_AXES];
} vxm_pass;

/* Fuses the targets' cone into a pass of one tile. Targets are images, or the states of global
 * reductions. It gives VXM_ERROR_ARGUMENT if they need more than one pass, as when a branch moves
 * axes. Clear the pass after a failure too. */
vxm_status vxm_pass_init(vxm_pass *pass, vxm_cone *cone, vxm_value *const *targets, int count,
                         const vxm_decision *decisions, vxm_error *error);
void vxm_pass_clear(vxm_pass *pass);
/* Part of vxm_pass_init: slices the first ordered reduction that the other branches allow. */
void vxm_slice_branches(vxm_pass *pass);

/* Regions and extents are listed for the feeds, and then for the stages' results. */
static inline int vxm_region_number(const vxm_pass *pass, vxm_edge edge)
{
    return edge.stage == VXM_FEED ? edge.index : pass->feed_count + edge.stage;
}

static inline vxm_type vxm_edge_type(const vxm_pass *pass, vxm_edge edge)
{
    if (edge.stage == VXM_FEED)
        return pass->feeds[edge.index].image.type;
    const vxm_node *node = &pass->stages[edge.stage].node;
    return edge.index ? node->results[edge.index]->image->type : node->out.type;
}

static inline bool vxm_reduces_in_order(const vxm_stage *stage)
{
    return stage->node.op->kind == VXM_ORDERED_REDUCTION;
}

static inline bool vxm_reduces_globally(const vxm_stage *stage)
{
    return stage->node.op->kind == VXM_GLOBAL_REDUCTION;
}

static inline int64_t vxm_tiles_along(const vxm_pass *pass, int axis)
{
    return vxm_ceil_div(pass->domain[axis], pass->tile[axis]);
}

int64_t vxm_tile_count(const vxm_pass *pass);
int64_t vxm_slabs_per_tile(const vxm_pass *pass);
/* Whether neighbours along the stack axis share input, and so are taken one after the other. */
bool vxm_overlaps_along_z(const vxm_pass *pass);
/* The axes as tiles are numbered, fastest first. */
const int *vxm_tile_order(const vxm_pass *pass);
/* The position of a tile along each axis of the grid of tiles. */
void vxm_locate_tile(const vxm_pass *pass, int64_t tile, int64_t *position);
/* Where the tile lies in the output or store of that result. If the result comes slab by slab, it
 * is only that slab's part, unless `slab` is -1. */
vxm_bounds vxm_box_of_result(const vxm_pass *pass, int result, const int64_t *position,
                             int64_t slab);
/* Whether it comes slab by slab, and not at the end of the tile. */
bool vxm_result_streams(const vxm_pass *pass, int result);

/* Fills in every region for one slab of a tile. Those of the stages that wait for more slabs are
 * left empty, and so are those of their feeds. */
void vxm_locate_slab(const vxm_pass *pass, const int64_t *position, int64_t slab,
                     vxm_region *regions);
/* These take the region of an ordered reduction's result. */
bool vxm_is_first_slab(const vxm_region *region);
bool vxm_is_last_slab(const vxm_stage *stage, const vxm_region *region);

#endif
