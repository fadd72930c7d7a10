/* A pass is one trip of the data through some steps. Its result is cut into tiles, each of which
 * one worker makes. Where steps reduction an axis, a tile's input arrives in several slabs. */
#ifndef VXM_PLAN_PASS_H
#define VXM_PLAN_PASS_H

#include "plan/pipeline.h"
#include "plan/region.h"

enum { VXM_MAX_FEEDS = 32 };

/* One kernel's worth of steps. */
typedef struct vxm_stage {
    vxm_node node;       /* borrows its table */
    int step_count;      /* how many of the chain's nodes are fused into it */
    bool into_reduction; /* it raises the next stage's state itself */
    bool surveys;        /* it gathers its survey, and gives no image */
    int feeds[VXM_MAX_OPERANDS];
    int64_t depth; /* for a reduction: how much of its axis a slab holds */
    int64_t program_offset, table_offset;
} vxm_stage;

/* An input of a pass. Index i of an axis is the input's origin + i * step. */
typedef struct vxm_feed {
    int input;
    int stage;       /* whose side input it is; -1 for the first feed, the image itself */
    vxm_image image; /* the whole input */
    unsigned whole;  /* as in vxm_operand */
    bool listed;
    int64_t origin[VXM_AXES], step[VXM_AXES];
} vxm_feed;

typedef struct vxm_pass {
    vxm_stage *stages; /* at least one */
    int stage_count;
    int selected_count; /* the steps at its head that the first feed does */
    vxm_feed feeds[VXM_MAX_FEEDS];
    int feed_count;
    vxm_type result_types[VXM_MAX_NODE_RESULTS];
    int result_count; /* 0 for a survey */
    bool wraps;
    int64_t table_bytes;
    int64_t tile[VXM_AXES];
} vxm_pass;

/* Nodes in a row; start from {.image = ...}. */
typedef struct vxm_chain {
    vxm_node *nodes;
    int count;
    vxm_image image; /* what comes out of them */
} vxm_chain;

/* Binds a step to the chain's end, as one node or several. Clear the chain after a failure too. */
vxm_status vxm_chain_add(vxm_chain *chain, const vxm_invocation *invocation, vxm_binder *binder,
                         vxm_strings *warnings, vxm_error *error);
/* Adds a node, if one is needed, that moves the axes to where a file with those axes would have
 * them, or with `as_frames` that moves the last two space axes to y and x. So a step does the same
 * in a pipeline as on its own. */
vxm_status vxm_chain_place_axes(vxm_chain *chain, bool as_frames, vxm_error *error);
void vxm_chain_clear(vxm_chain *chain);
int vxm_count_selections(const vxm_node *nodes, int count);

/* Fuses the nodes into a pass of one tile over `image`, which is input 0. With `surveys`, the last
 * node gathers its survey. */
vxm_status vxm_pass_init(vxm_pass *pass, const vxm_image *image, const vxm_node *nodes, int count,
                         bool surveys, vxm_error *error);
void vxm_pass_clear(vxm_pass *pass);

static inline const int64_t *vxm_pass_shape(const vxm_pass *pass)
{
    return pass->stages[pass->stage_count - 1].node.out.shape;
}

static inline bool vxm_stage_reduces(const vxm_stage *stage)
{
    return stage->node.reduction.planes && !stage->surveys;
}

static inline int64_t vxm_tiles_along(const vxm_pass *pass, int axis)
{
    return vxm_ceil_div(vxm_pass_shape(pass)[axis], pass->tile[axis]);
}

int64_t vxm_tile_count(const vxm_pass *pass);
int64_t vxm_slabs_per_tile(const vxm_pass *pass);
/* Whether neighbours along the stack axis share input, and so are taken one after the other. */
bool vxm_overlaps_along_z(const vxm_pass *pass);
/* The axes as tiles are numbered, fastest first. */
const int *vxm_tile_order(const vxm_pass *pass);
vxm_region vxm_locate_tile(const vxm_pass *pass, int64_t tile);

/* Fills regions[s] with the input of stage s, and regions[stage_count] with the tile. Returns how
 * many stages the slab goes through: all of them, or up to a reduction that awaits more slabs. */
int vxm_locate_slab(const vxm_pass *pass, int64_t tile, int64_t slab, vxm_region *regions);
vxm_region vxm_feed_region(const vxm_pass *pass, int feed, const vxm_region *regions);
/* For the region of a reduction's input. */
bool vxm_is_first_slab(const vxm_stage *stage, const vxm_region *in);
bool vxm_is_last_slab(const vxm_stage *stage, const vxm_region *in);

#endif
