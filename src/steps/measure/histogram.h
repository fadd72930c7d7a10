/* Laying out a histogram's bins, for the steps that take one. */
#ifndef VXM_STEPS_HISTOGRAM_H
#define VXM_STEPS_HISTOGRAM_H

#include "steps/measure/statistics.h"

/* Positions in vxm_questions.settings. The range counts only without `extremes`, and the count only
 * without a width. */
enum { VXM_BIN_COUNT, VXM_BINS_LOW, VXM_BINS_HIGH, VXM_BIN_WIDTH };

vxm_status vxm_lay_out_even_bins(vxm_statistics *statistics, vxm_error *error);

#endif
