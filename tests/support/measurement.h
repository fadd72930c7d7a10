/* Comparing the results of histogram and stats. */
#ifndef SUPPORT_MEASUREMENT_H
#define SUPPORT_MEASUREMENT_H

#include "support/common.h"
#include "voxmill.h"

vxm_measurement group_in(const vxm_report *report, int64_t group);
/* The lower edge of a bin, as numpy.histogram computes it. */
double reference_edge(const vxm_measurement *m, int64_t index);
/* Notes a failure unless the numbers are within `allowed` of each other, or both NaN. */
bool expect_near(const char *label, const char *name, double got, double wanted, double allowed);
/* Notes each difference. `precision` is for sums and means, relative to the largest value. */
void compare_measurements(const char *label, const vxm_measurement *got,
                          const vxm_measurement *wanted, double precision);

#endif
