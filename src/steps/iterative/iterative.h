/* The passes that sirt and cgls are made of. */
#ifndef VXM_STEPS_ITERATIVE_H
#define VXM_STEPS_ITERATIVE_H

#include "graph/operator.h"
#include "steps/iterative/iterative_shared.h"

typedef enum vxm_solver_pass {
    VXM_PROJECTING,      /* VXM_IMAGE and VXM_TURNED to VXM_RAYS */
    VXM_BACK_PROJECTING, /* VXM_RESIDUAL to VXM_GRADIENT */
    VXM_UPDATING
} vxm_solver_pass;

/* A cell has 4, 8 or 16 floats, and at most those of a vector. */
typedef vxm_status vxm_solver_kernel(const vxm_call *call, const vxm_solver *solver,
                                     vxm_solver_pass pass, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_solver_kernel, vxm_run_solver_pass);
/* The floats in a vector. */
VXM_SIMD_VERSIONS(extern const int32_t, vxm_widest_cell);

#endif
