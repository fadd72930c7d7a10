#ifndef VXM_STEPS_ROLLING_BALL_H
#define VXM_STEPS_ROLLING_BALL_H

#include "steps/rolling_ball/rolling_ball_shared.h"
#include "steps/step.h"

/* Gives the counts of the cells that these outputs may need, and returns their product. */
int64_t vxm_count_ball_cells(const vxm_ball *ball, const int64_t *out, int64_t *count);
VXM_SIMD_VERSIONS(vxm_kernel, vxm_roll_ball);

#endif
