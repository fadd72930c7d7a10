#ifndef VXM_STEPS_BIN_H
#define VXM_STEPS_BIN_H

#include "steps/step.h"

/* The node's table is one double: what each block's sum is divided by. */
/* Whether the node is a `bin op=sum`. */
bool vxm_sums_blocks(const vxm_node *node);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_bin);

#endif
