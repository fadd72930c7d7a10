/* A table's column as an image, whose axes are told by the index columns beside it. */
#ifndef VXM_IO_FORMATS_CSV_INDEX_COLUMNS_H
#define VXM_IO_FORMATS_CSV_INDEX_COLUMNS_H

#include "base/table.h"
#include "io/layout/reader.h"

/* Describes the float64 image that `column` fills in C order. If the columns named p, t, c and z
 * step through a grid, as those of `stats` do, it has that grid's axes. Otherwise it has one axis:
 * t or z if just one column of those names rises or falls, and else x. */
vxm_status vxm_column_axes(const vxm_row_source *table, size_t column, vxm_image_info *info,
                           vxm_column_role *role, vxm_error *error);

#endif
