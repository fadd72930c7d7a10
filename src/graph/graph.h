/* The graph of one job, and the functions that add to it. */
#ifndef VXM_GRAPH_GRAPH_H
#define VXM_GRAPH_GRAPH_H

#include "base/found.h"
#include "base/table.h"
#include "graph/operator.h"
#include "io/meta/metadata.h"

enum { VXM_MAX_NODES = 4096 };

/* The table of a source node: what is known of an input besides its voxels. */
typedef struct vxm_source_facts {
    const vxm_source *source;     /* for the runner; NULL until it has opened a generated one */
    const char *name;             /* for messages */
    const vxm_image_info *stored; /* with the file's own names for the axes */
    const vxm_metadata *metadata;
    bool is_data;          /* the job's input or that of a `from`, and not just an operand */
    bool axes_are_guessed; /* nothing has named them */
    bool is_medical;       /* NIfTI or DICOM, so z is always a direction in space */
    /* The number in its scan of each frame; NULL if the file does not say. */
    const int64_t *frame_numbers;
    int64_t scan_length;         /* how many frames of all kinds those numbers count */
    const vxm_row_source *table; /* the file as named columns; may be NULL */
    vxm_column_role column;
    vxm_box_fn generate;
    void *user;
} vxm_source_facts;

struct vxm_graph {
    vxm_value **values; /* in the order in which they were added */
    int value_count, node_count;
    vxm_strings *warnings;
    vxm_found_list found;
    /* The value that a name in the pipeline stands for; NULL without an error if there is none. */
    vxm_status (*look_up)(void *user, const char *name, vxm_value **value, vxm_error *error);
    void *user;
    /* Of the steps that are being applied: the outermost, the innermost, and how many. */
    const char *step, *inner_step;
    int depth;
    struct vxm_application *applications;
    struct vxm_searches *searches; /* see graph/search.h */
    void *allocations;
};

/* Zeroed memory that lasts as long as the graph; NULL if there is none. */
void *vxm_graph_allocate(vxm_graph *graph, int64_t bytes);
void vxm_graph_clear(vxm_graph *graph);

/* Makes a zeroed node one that gives a voxel of the same type for each voxel of `in`. */
void vxm_init_node(vxm_node *node, const vxm_operator *op, const vxm_image *in);

vxm_status vxm_add_source(vxm_graph *graph, const vxm_image_info *info,
                          const vxm_source_facts *facts, vxm_value **image, vxm_error *error);
/* A source whose voxels come from a function. `user` must last as long as the graph. */
vxm_status vxm_add_generated(vxm_graph *graph, const vxm_image_info *info, vxm_box_fn generate,
                             void *user, vxm_value **image, vxm_error *error);

/* Adds a map or a reduction of `*image`, and replaces that by the node's result. The node starts as
 * one that gives a voxel of the same type for each voxel, and the caller changes what differs. */
vxm_status vxm_add_node(const vxm_operator *op, vxm_value **image, vxm_node **node,
                        vxm_error *error);
/* Gives the node a zeroed table. */
vxm_status vxm_node_table(vxm_node *node, int64_t bytes, vxm_error *error);
/* Moves each axis of `*image` to the place that the same axis, counted in the image's own order,
 * has in `laid_out`, and gives it that letter. */
vxm_status vxm_add_move(vxm_value **image, const vxm_image *laid_out, vxm_error *error);
/* Only the first is left to a reader. The second moves axes only if its node says so. */
extern const vxm_operator vxm_move_operator, vxm_copy_operator, vxm_transpose_operator;
/* The operand's axes follow the output's. Unless `laid_out` is NULL, they are first moved there. */
vxm_status vxm_add_operand(vxm_node *node, vxm_value *value, const vxm_image *laid_out,
                           vxm_error *error);
/* A further result. Call it once node->out has its final shape. */
vxm_status vxm_add_result(vxm_node *node, const char *name, vxm_type type, vxm_error *error);
/* `side` is the node's flag or its tally. */
vxm_status vxm_add_side_value(vxm_node *node, vxm_value **side, vxm_error *error);
vxm_status vxm_add_need(vxm_node *node, vxm_value *value, vxm_error *error);

/* Adds a host function of these values, with `table` as its table. One whose result nothing needs
 * is still run, last, since it is there to warn. With a count of 0, `needs` still has one value,
 * which gives the node its graph and image. */
vxm_status vxm_add_host_function(const vxm_operator *op, vxm_value *const *needs, int count,
                                 void *table, vxm_node **node, vxm_error *error);
/* Frames of one shape and type, with no z, as one image. It can only be an operand. */
vxm_status vxm_add_stack(vxm_value *const *frames, int count, vxm_value **image, vxm_error *error);

/* Adds "STEP: message" to the job's warnings, unless another step is applying this one. */
vxm_status vxm_warn(const vxm_node *node, vxm_error *error, const char *format, ...) VXM_PRINTF(3);
/* The same from the step that is being applied to the value, before it has a node. */
#define vxm_warn_of_step(value, ...)                                                         \
    vxm_warn(&(vxm_node){.graph = (value)->node->graph, .step = (value)->node->graph->step}, \
             __VA_ARGS__)

static inline vxm_node_kind vxm_kind_of(const vxm_value *value)
{
    return value->node->op->kind;
}

static inline bool vxm_is_raised(const vxm_value *flag)
{
    return *(const int32_t *)flag->node->table != 0;
}

static inline vxm_image_info vxm_info_of(const vxm_value *value)
{
    return vxm_image_to_info(value->image);
}

#endif
