/* An expression as a tree of terms. Terms lie in one array, each after its children, so the last is
 * the root. */
#ifndef VXM_STEPS_EXPR_TREE_H
#define VXM_STEPS_EXPR_TREE_H

#include "base/status.h"
#include "steps/expr/expr_shared.h"

/* The limits that docs/expr.md states. Only chained comparisons can make more terms than bytes. */
enum { VXM_EXPR_MAX_BYTES = 4096, VXM_EXPR_MAX_NESTING = 64, VXM_EXPR_MAX_TERMS = 8192 };

typedef enum vxm_term_kind {
    VXM_TERM_FUNCTION, /* or an operator */
    VXM_TERM_NUMBER,
    VXM_TERM_NAME, /* becomes a number, an image or an index once it has been looked up */
    VXM_TERM_IMAGE,
    VXM_TERM_INDEX
} vxm_term_kind;

typedef struct vxm_term {
    vxm_term_kind kind;
    vxm_expr_code code;
    int children[3], child_count;
    double number;
    int start, length; /* of a name in the text */
    int source;        /* which image, or which of ix, iy, iz and it */
    bool is_mask;      /* a comparison or a logical result */
} vxm_term;

typedef struct vxm_tree {
    vxm_term *terms;
    int count;
} vxm_tree;

/* The caller frees tree->terms, after a failure too. */
vxm_status vxm_parse_expression(const char *text, vxm_tree *tree, vxm_error *error);

bool vxm_is_function_name(const char *name);

/* Fails with a message that gives the column of text[at], and quotes the text round it. */
void vxm_set_column_message(vxm_error *error, const char *text, int at, const char *format, ...)
    VXM_PRINTF(4);
#define VXM_FAIL_AT_COLUMN(error, text, at, ...) \
    (vxm_set_column_message(error, text, at, __VA_ARGS__), VXM_ERROR_ARGUMENT)

#endif
