/* The operator that interprets an expression. The table of its node is a vxm_expr_program. */
#ifndef VXM_STEPS_EXPR_KERNELS_H
#define VXM_STEPS_EXPR_KERNELS_H

#include "steps/expr/expr_shared.h"
#include "steps/step.h"

typedef struct vxm_expr_program {
    int32_t index_axis[VXM_EXPR_INDICES]; /* the axis that each index runs along; -1 if unused */
    int64_t count;
    vxm_expr_instruction instructions[];
} vxm_expr_program;

extern const vxm_operator vxm_expr_operator;

/* A call's views, with rows as long as they can be. Those of indices have no memory. */
typedef struct vxm_expr_views {
    vxm_view source[VXM_EXPR_SOURCES], out;
} vxm_expr_views;

typedef vxm_status vxm_expr_kernel(const vxm_call *call, const vxm_expr_views *views,
                                   vxm_error *error);
VXM_SIMD_VERSIONS(vxm_expr_kernel, vxm_expr_run);

/* One function of two numbers, as the kernels compute it. */
typedef double vxm_expr_function(int code, double x, double y);
VXM_SIMD_VERSIONS(vxm_expr_function, vxm_expr_evaluate);

#endif
