/* Turning a tree whose names have been looked up into the program of one node. */
#ifndef VXM_STEPS_EXPR_COMPILE_H
#define VXM_STEPS_EXPR_COMPILE_H

#include "steps/expr/kernels.h"
#include "steps/expr/tree.h"

/* Computes what is constant, in float64 as Python does before NumPy sees it, and rounds every
 * number to `bits`. Powers of 2, 0.5 and -1 become a square, a root and a division, as in NumPy. */
void vxm_fold_constants(vxm_tree *tree, int bits);

/* What vxm_compile_instructions is given. */
typedef struct vxm_subtree {
    const vxm_term *terms;
    const int *slots; /* for each term, what vxm_slots_needed gave */
    int root;
    /* The `source` of the images that are the node's input and then its operands. */
    int images[VXM_EXPR_IMAGES], image_count;
} vxm_subtree;

/* The slots that the interpreter needs for a term, given those for its children. */
int vxm_slots_needed(const vxm_term *terms, const int *slots, int term);

/* Writes the subtree as the vxm_ops of a per-voxel node, if they can give the same bits, and
 * returns their count, or else 0. `ops` has room for VXM_MAX_OPS. */
int vxm_compile_ops(const vxm_subtree *subtree, int bits, vxm_op *ops);

/* Gives a node of vxm_expr_operator its table and its cost. `index_axis` has the axis of each of
 * ix, iy, iz and it. */
vxm_status vxm_compile_instructions(const vxm_subtree *subtree, const int *index_axis,
                                    vxm_node *node, vxm_error *error);

#endif
