/* Tables in a graph: a file's table as a value, and a column as an image. */
#ifndef VXM_STEPS_COLUMNS_H
#define VXM_STEPS_COLUMNS_H

#include "base/measurements.h"
#include "graph/lineage.h"

/* The named columns of a value that is a table file just as it was read; else NULL. */
const vxm_row_source *vxm_file_table_of(const vxm_value *value);
/* Replaces such a value by a table value. */
vxm_status vxm_add_file_table(vxm_value **value, vxm_error *error);
bool vxm_has_unknown_rows(const vxm_value *value);
/* Adds a host function, as vxm_add_host_function, whose result is a table of numbers with the
 * columns, the row count and the plot of `rows`. The function starts it with vxm_start_table. */
vxm_status vxm_add_table_function(const vxm_operator *op, vxm_value *const *needs, int count,
                                  void *user, const vxm_row_source *rows, vxm_value **table,
                                  vxm_error *error);
vxm_status vxm_start_table(const vxm_node *node, double **cells, vxm_error *error);
/* An image whose voxels, in C order, the host function of `ready` fills in. They must last as long
 * as the graph. */
vxm_status vxm_add_host_image(vxm_value *ready, const vxm_image_info *info, const void *voxels,
                              vxm_value **image, vxm_error *error);
/* Whether the table or table file has a column of that name that is known to hold integers. */
bool vxm_is_whole_column(const vxm_value *value, const char *name);
/* Replaces a table, or a table file, by the float64 image of one column. That of stats has the axes
 * of its groups, and any other just x. A missing value is NaN. */
vxm_status vxm_add_column_image(vxm_value **value, const char *name, vxm_error *error);
/* The table file of which the value is such an image; else NULL. Its source can be read at once. */
const vxm_value *vxm_file_of_column(const vxm_value *value);
/* If the operand comes from a column, lays it along the frames of `data`, or fails if it does not
 * have one value for each. `name` is for messages. */
vxm_status vxm_place_column(const vxm_value *data, const char *name, vxm_value **operand,
                            vxm_error *error);

#endif
