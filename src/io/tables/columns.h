/* A histogram as columns of pixels. */
#ifndef VXM_IO_TABLES_COLUMNS_H
#define VXM_IO_TABLES_COLUMNS_H

#include <stdbool.h>

#include "voxmill.h"

/* Gives each column the count of its fullest bin. A sum would ripple with the number of bins or
 * grey levels in a column, and a mean would lose spikes. */
void vxm_reduce_to_columns(const vxm_measurement *histogram, int width, uint64_t *columns);

/* Whether the bins are so fine that the fullest is mostly counting noise, and so many are filled
 * that sums do not ripple. */
bool vxm_bins_are_sparse(const vxm_measurement *histogram, int width);
void vxm_sum_to_columns(const vxm_measurement *histogram, int width, uint64_t *columns);

#endif
