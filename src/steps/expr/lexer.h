/* Cutting an expression into tokens. */
#ifndef VXM_STEPS_EXPR_LEXER_H
#define VXM_STEPS_EXPR_LEXER_H

#include "steps/expr/tree.h"

typedef struct vxm_expr_token {
    enum { VXM_END_TOKEN, VXM_NUMBER_TOKEN, VXM_NAME_TOKEN, VXM_SYMBOL_TOKEN } kind;
    int start, length;
    double number;
} vxm_expr_token;

/* Replaces `token` by the one after it; start from {0}. `and`, `or` and `not` are symbols. */
vxm_status vxm_next_token(const char *text, vxm_expr_token *token, vxm_error *error);

bool vxm_token_is(const char *text, const vxm_expr_token *token, const char *word);

#endif
