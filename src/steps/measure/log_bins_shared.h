#ifndef VXM_STEPS_LOG_BINS_SHARED_H
#define VXM_STEPS_LOG_BINS_SHARED_H

#include "kernel/shared.h"

/* The edges 10^(k width) that positive numbers of float64 can lie between. They follow this. */
typedef struct vxm_log_bins {
    double width;
    int32_t first, count; /* the first edge's k, and how many there are */
} vxm_log_bins;

typedef struct vxm_log_arguments {
    vxm_items items;
    vxm_layout in, out;
    int64_t bins; /* their offset in the table buffer */
    int32_t type, unused;
} vxm_log_arguments;

/* The k of the value's bin. What is not positive lies below all, and NaN stays. */
INLINE float vxm_log_bin_of(GLOBAL const vxm_log_bins *bins, double value)
{
    GLOBAL const double *edges = (GLOBAL const double *)(bins + 1);
    if (!(value >= edges[0] && value < edges[bins->count - 1]))
        return value < edges[0] ? -(float)INFINITY : value > 0 ? (float)INFINITY : (float)NAN;
    int32_t bin = 0;
    for (int32_t count = bins->count; count > 1; count -= count / 2)
        bin += edges[bin + count / 2] <= value ? count / 2 : 0;
    return (float)(bins->first + bin);
}

#endif
