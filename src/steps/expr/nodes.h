/* Adding an expression to the graph, as one node or, if it is too much for one, as several. */
#ifndef VXM_STEPS_EXPR_NODES_H
#define VXM_STEPS_EXPR_NODES_H

#include "steps/expr/compile.h"

/* An image that an expression reads. */
typedef struct vxm_expr_image {
    vxm_value *value;
    vxm_image laid_out; /* on the axes of the result */
    /* It is `a`, or has been computed from `a`. So it has the result's shape and metadata. */
    bool continues_input;
} vxm_expr_image;

typedef struct vxm_expression {
    vxm_tree tree;
    /* The first is `a`. There is room for one more than the tree has terms. */
    vxm_expr_image *images;
    int image_count;
    int index_axis[VXM_EXPR_INDICES];
    int bits;
} vxm_expression;

/* Uses the tree up. */
vxm_status vxm_add_expression(vxm_expression *expression, vxm_value **result, vxm_error *error);

#endif
