/* Values and nodes: the plain structs that steps build, the planner reads and kernels are given. */
#ifndef VXM_GRAPH_NODE_H
#define VXM_GRAPH_NODE_H

#include "graph/image.h"

enum { VXM_MAX_OPERANDS = 3, VXM_MAX_NODE_RESULTS = 4, VXM_MAX_OPS = 16 };

typedef struct vxm_graph vxm_graph;
typedef struct vxm_node vxm_node;

typedef enum vxm_value_kind {
    VXM_IMAGE_VALUE,
    VXM_SMALL_VALUE, /* numbers in host memory, such as a reduction's state */
    VXM_TABLE_VALUE  /* `data` is a vxm_measurements */
} vxm_value_kind;

typedef struct vxm_value {
    vxm_value_kind kind;
    int id; /* its position in the graph's list */
    vxm_node *node;
    const vxm_image *image; /* of a table: the axes of its groups */
    /* A step with several results names them, and links them in order. */
    const char *name;
    struct vxm_value *next;
    /* A table that the step gives beside this image, such as the shifts of `register`. */
    struct vxm_value *extra;
    const struct vxm_application *made_by; /* the step that returned it; may be NULL */
    /* The image whose display ranges still suit this one, after a step that keeps the scale of the
     * values; otherwise NULL. */
    const struct vxm_value *same_scale;
    vxm_result_kind table_kind;
    /* Of a table: what is known before the run. Only its first measurement exists, without figures.
     */
    const struct vxm_measurements *outline;
    int64_t bins; /* of a histogram; 0 if the data decides */
    /* A few voxels that a host function looks at. They get a short pass of their own, since one
     * shared with others would read all that lies between. */
    bool is_sample;
    /* While a job runs: the contents of a small value or a table, or the voxels, as doubles, of an
     * image that a host function needs. The function may take `data` over, and then sets it to
     * NULL. */
    void *data;
    int64_t bytes;
} vxm_value;

/* ---- Accesses: the part of an input that a box of the output needs ---- */

enum { VXM_NO_BORDER = -1 };

/* Along one axis, output i needs `width` inputs from origin + i * step. A filter's window has step
 * 1, is centred, and has a border. Step 0 means the same inputs for every output. */
typedef struct vxm_footprint {
    int64_t origin, step, width;
    int border;
    /* If not 0, a window's outputs are made in blocks of this many, counted from index 0, and each
     * needs the inputs of its whole block. */
    int64_t block;
} vxm_footprint;

/* Along one axis, the output at index o needs the inputs within `radius` of
 * origin + gain * (offset + the sum of slope[a] * o[a]), for each gain between two positive limits.
 * Those are 1 for an affine map, and differ under perspective. An index beyond the axis stands for
 * the nearest one inside it. */
typedef struct vxm_affine_access {
    double origin, offset, slope[VXM_AXES];
    double least_gain, most_gain;
    double radius; /* at least 1/2 */
} vxm_affine_access;

typedef enum vxm_axis_access {
    VXM_FOLLOWS, /* the output's index; an axis of length 1 is broadcast */
    VXM_WHOLE,
    VXM_REDUCTION_INDEX /* the entries that the present slab of an ordered reduction takes */
} vxm_axis_access;

/* An input besides the first. */
typedef struct vxm_operand {
    vxm_value *value;
    vxm_axis_access access[VXM_AXES];
} vxm_operand;

/* Where a resampled image lies in its input: along z, y and x, the input's index is this matrix
 * times the output's indices and a 1. */
typedef struct vxm_mapping {
    double matrix[3][4];
    const vxm_value *onto; /* the image whose grid the result takes; may be NULL */
} vxm_mapping;

/* Whether the axis `w` of z, y and x is only scaled and moved, apart from the other two. */
static inline bool vxm_only_scales(const vxm_mapping *mapping, int w)
{
    bool is_apart = true;
    for (int other = 0; other < 3; other++)
        is_apart &= other == w || (!mapping->matrix[w][other] && !mapping->matrix[other][w]);
    return is_apart;
}

/* ---- Nodes ---- */

typedef enum vxm_node_kind {
    VXM_MAP,               /* any box of the output can be computed on its own */
    VXM_ORDERED_REDUCTION, /* takes one axis in order, a slab at a time */
    VXM_GLOBAL_REDUCTION,  /* takes tiles in any order, so its arithmetic must be exact */
    VXM_HOST_FUNCTION,     /* runs between passes, on the values that the node `needs` */
    VXM_STACK,             /* the images that it `needs`, one after another along z */
    VXM_SOURCE
} vxm_node_kind;

/* What the voxels of a node's result are known to be. Those from 4 to 32 describe labels. */
enum {
    VXM_IS_MASK = 1,
    VXM_IS_LABELS = 2,
    VXM_IS_COUNTED = 4,   /* each volume has all the labels from 1 to its highest */
    VXM_IS_PER_FRAME = 8, /* the numbers start afresh in each frame, although there is a z */
    VXM_JOINS_TIME = 16,  /* an object keeps its number along t */
    VXM_IS_COMPUTED = 32, /* from labels, by a step that may as well have made a mask of them */
    VXM_IS_BLENDED = 64   /* interpolated, so that it is no labels even if its values are whole */
};

/* The state of an ordered reduction is `planes` images of `type`, shaped like its output. That of
 * a global one is `state_bytes`, a multiple of 8, on each worker. Both start as zeros. */
typedef struct vxm_reduction {
    int axis, planes;
    vxm_type type;
    int extremum; /* as in vxm_epilogue, if the filter before may update the state itself */
    /* If not 0, slabs hold the whole axis and cut a list of this many entries instead. */
    int64_t entries;
    int64_t state_bytes; /* a host function may set it to 0 to skip the reduction */
    /* This many uint64 end the state, and are the final counts of the table made from it. If that
     * table goes to an array on the device, they are not fetched, and the value's `bytes` shrink.
     */
    int64_t final_counts;
} vxm_reduction;

struct vxm_node {
    const struct vxm_operator *op;
    vxm_graph *graph;
    const char *step; /* the pipeline's step that added it */
    const char *name; /* for --explain: that step, or the one that it applied */

    vxm_value *input; /* NULL for a host function, a stack or a source */
    vxm_image in, out;
    /* For each axis of `in`: the axis of `out` that it follows, and its footprint there. */
    int follows[VXM_AXES];
    vxm_footprint footprint[VXM_AXES];
    /* If not NULL, this says what is needed along that axis of `in`, and the footprint only gives
     * the result its grid. */
    const vxm_affine_access *affine[VXM_AXES];
    /* If not NULL, the result lies on this image's grid, and takes its metadata from there. */
    const vxm_value *like;
    const vxm_mapping *mapping; /* if not NULL, the calibration follows this */
    bool new_space; /* its z, y and x are not the input's, whose place and angles it drops */
    bool renames;   /* each axis takes the letter of the one that it follows */
    /* Its result is stored. An iteration that many passes need says so, which spares the planner a
     * long search. */
    bool is_stored;
    /* If not NULL, each channel of the result is a copy of one, and these are their indices in the
     * source. */
    const int64_t *source_channels;
    vxm_operand operands[VXM_MAX_OPERANDS];
    int operand_count;
    /* Values that are complete before the node runs. A pass is tiled only then, so a host function
     * among them may still change the node's table, program and footprints. */
    vxm_value **needs;
    int need_count;

    vxm_value *results[VXM_MAX_NODE_RESULTS]; /* all of the shape of `out`, which is the first */
    int result_count;
    vxm_value *tally; /* if not NULL, that many counts: see graph/tally.h */
    int tally_count;
    /* If not NULL, the int32 that starts the table, which kernels set to report something rare. */
    vxm_value *flag;
    /* If not NULL, kernels set that int32 for input that they cannot take. The job then fails with
     * this message, before the tile is stored. */
    const char *refusal;

    /* If not NULL, how a map that needs whole volumes takes one that does not fit. */
    const struct vxm_sweeps *sweeps;
    unsigned meaning;       /* VXM_IS_MASK and the like */
    unsigned read_meanings; /* those of its input and its operands together */
    vxm_reduction reduction;
    int bits;          /* the precision of its kernels: 32 or 64 */
    double operations; /* roughly, for each input voxel */
    /* If not 0, kernels make this many outputs at a time along that axis of `out`, and take as long
     * over fewer. Tiles are multiples of it where the caps allow. */
    int64_t grain[VXM_AXES];
    /* Raise it above every other node's when a release changes this node's results. The journal's
     * checksums start from it, so a resumed job makes the older chunks again. */
    int revision;
    /* A per-voxel node's instructions; on another node, those fused into its epilogue. */
    vxm_op program[VXM_MAX_OPS];
    int op_count;
    /* Settings, weights and the like. The first `table_bytes` are copied to the device. */
    void *table;
    int64_t table_bytes;
};

static inline bool vxm_is_window(const vxm_footprint *footprint)
{
    return footprint->border != VXM_NO_BORDER && footprint->width > 1;
}

static inline vxm_footprint vxm_whole_axis(int64_t length)
{
    return (vxm_footprint){.step = 0, .width = length, .border = VXM_NO_BORDER};
}

/* Whether kernels keep the value on the side, in whichever passes run its node. */
static inline bool vxm_is_flag_or_tally(const vxm_value *value)
{
    return value == value->node->flag || value == value->node->tally;
}

/* The axis of the node's input that follows this axis of its output. */
static inline int vxm_input_axis(const vxm_node *node, int output_axis)
{
    int axis = 0;
    while (node->follows[axis] != output_axis)
        axis++;
    return axis;
}

static inline int64_t vxm_reduction_length(const vxm_node *node)
{
    return node->reduction.entries ? node->reduction.entries : node->in.shape[node->reduction.axis];
}

#endif
