/* A general table as a dataset for each column. All but the first are called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_COLUMNS_H
#define VXM_IO_FORMATS_HDF5_COLUMNS_H

#include "base/table.h"
#include "io/formats/hdf5/making.h"

/* An attribute that the datasets of one table share. */
#define VXM_HDF5_TABLE "voxmill_table"

/* Adds the path of each column's dataset to `paths`. */
vxm_status vxm_hdf5_column_paths(const vxm_file_request *request, const vxm_row_source *table,
                                 vxm_strings *paths, vxm_error *error);
/* `file` is the one that `made` is open on. */
vxm_status vxm_hdf5_write_columns(const vxm_file *file, hid_t made, const vxm_file_request *request,
                                  const vxm_row_source *table, vxm_error *error);
/* UTF-8 of any length. The caller releases it. */
hid_t vxm_hdf5_text_type(void);
/* If the dataset is a table's, removes that table's other datasets, so that a new table never
 * stands beside an older one's columns. */
bool vxm_hdf5_remove_other_columns(hid_t file, const char *path);

#endif
