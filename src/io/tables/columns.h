/* A histogram as columns of pixels. */
#ifndef VXM_IO_TABLES_COLUMNS_H
#define VXM_IO_TABLES_COLUMNS_H

#include "voxmill.h"

/* Gives each column the count of its fullest bin. A sum would ripple with the number of bins or
 * grey levels in a column, and a mean would lose spikes. */
void vxm_reduce_to_columns(const vxm_measurement *histogram, int width, uint64_t *columns);

#endif
