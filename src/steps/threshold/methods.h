/* Thresholds from a histogram, as scikit-image defines them, but with sums in float64. */
#ifndef VXM_STEPS_THRESHOLD_METHODS_H
#define VXM_STEPS_THRESHOLD_METHODS_H

#include "steps/measure/statistics_shared.h"

/* There are at least two bins, and neither the first nor the last is empty. */
typedef struct vxm_counted_values {
    const uint64_t *counts;
    vxm_bins bins;
} vxm_counted_values;

double vxm_otsu_threshold(const vxm_counted_values *histogram);
double vxm_li_threshold(const vxm_counted_values *histogram);
double vxm_triangle_threshold(const vxm_counted_values *histogram);
double vxm_yen_threshold(const vxm_counted_values *histogram);

#endif
