#ifndef VXM_STEPS_DENOISE_TV_CHAMBOLLE_H
#define VXM_STEPS_DENOISE_TV_CHAMBOLLE_H

#include "graph/operator.h"
#include "steps/denoise_tv/chambolle_shared.h"

/* Launches the kernel for an output of these counts. */
typedef vxm_status vxm_chambolle_fn(const vxm_call *call, vxm_chambolle *arguments,
                                    const int64_t *count, vxm_error *error);
VXM_SIMD_VERSIONS(vxm_chambolle_fn, vxm_iterate_chambolle);

#endif
