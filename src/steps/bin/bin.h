#ifndef VXM_STEPS_BIN_H
#define VXM_STEPS_BIN_H

#include "steps/step.h"

enum { VXM_BIN_MEAN, VXM_BIN_SUM, VXM_BIN_MAX, VXM_BIN_MIN, VXM_BIN_NEAREST };

/* Whether the node is a `bin op=sum`. */
bool vxm_sums_blocks(const vxm_node *node);

/* The table of a node that sums is the double that it divides by, and that of any other its op. */
VXM_SIMD_VERSIONS(vxm_kernel, vxm_bin);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_pick);

#endif
