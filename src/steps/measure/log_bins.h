/* Logarithmic bins. Values are replaced by the numbers of their bins, which are then counted. */
#ifndef VXM_STEPS_LOG_BINS_H
#define VXM_STEPS_LOG_BINS_H

#include "base/measurements.h"
#include "steps/measure/log_bins_shared.h"
#include "steps/step.h"

vxm_status vxm_make_log_bins(vxm_graph *graph, double width, const vxm_log_bins **bins,
                             vxm_error *error);
vxm_status vxm_add_log_bins(vxm_value **image, const vxm_log_bins *bins, vxm_error *error);
/* Makes histograms of those numbers ones of the values, with any densities. */
vxm_status vxm_restore_log_edges(const vxm_log_bins *bins, bool has_densities, bool are_whole,
                                 vxm_measurements *found, vxm_error *error);

#endif
