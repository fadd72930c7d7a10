/* A least-squares fit of A exp(-k t) + c to a curve on the host. */
#ifndef VXM_STEPS_CURVES_DECAY_H
#define VXM_STEPS_CURVES_DECAY_H

#include <stdint.h>

/* Gives the fit's value at each index t. Values that are not finite do not count. */
void vxm_fit_decay(const double *values, int64_t count, double *fitted);

#endif
