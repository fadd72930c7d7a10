#ifndef VXM_STEPS_EXPONENTIAL_FIT_SHARED_H
#define VXM_STEPS_EXPONENTIAL_FIT_SHARED_H

#include "kernel/shared.h"

enum { VXM_FITTED_T2, VXM_FITTED_AMPLITUDE, VXM_FITTED_R2, VXM_FITTED_RESULTS };
enum { VXM_GAUSS_NEWTON_ROUNDS = 16 };

/* The start of the node's table. The echoes' times follow as reals: from the earliest on, and as
 * shares of their span, so that no sum depends on the unit. */
typedef struct vxm_exponential_fit {
    double earliest, span;
    int32_t axis, echo_count, round_count, first_result;
} vxm_exponential_fit;

/* The results lie in the buffers `out`, `scratch` and `operand0`. */
typedef struct vxm_exponential_arguments {
    vxm_items items;
    vxm_exponential_fit fit;
    vxm_layout in, out[VXM_FITTED_RESULTS];
    int64_t echo_step, times;
    int32_t in_type, result_count;
} vxm_exponential_arguments;

#ifndef VXM_ON_GPU
/* In brackets, so that it is not pasted into a GPU's source. */
#include <graph/operator.h>

VXM_SIMD_VERSIONS(vxm_kernel, vxm_fit_exponentials);
#endif

#endif
