/* HDF5 outputs. Each is made as a file of its own, which then either takes the output's name or is
 * added to a copy of the file that has it. */
#ifndef VXM_IO_FORMATS_HDF5_OUTPUT_H
#define VXM_IO_FORMATS_HDF5_OUTPUT_H

#include "base/measurements.h"
#include "io/layout/format.h"

/* Fails unless datasets of these paths may be written. Those after the first `own` only accompany
 * them, and never replace a dataset that is not ours. `bytes` is their size, or 0 if that is not
 * known yet. */
vxm_status vxm_hdf5_check_paths(const vxm_file_request *request, const vxm_output_request *output,
                                const vxm_strings *paths, size_t own, int64_t bytes,
                                vxm_error *error);
/* Judges the marker of the dataset at `path`, which holds its own since files are shared. */
vxm_status vxm_hdf5_is_finished(const vxm_file_request *request, const char *path, bool *finished,
                                vxm_error *error);
/* Commits a staged file, together with the job's other outputs in the same HDF5 file. */
extern const struct vxm_naming_ops vxm_hdf5_naming;

/* The request's image, compression and metadata are not used for these. `table` has the columns of
 * a VXM_TABLE, and is NULL while they are not known. */
vxm_status vxm_hdf5_check_table(const vxm_file_request *request, const vxm_output_request *output,
                                vxm_result_kind kind, const vxm_row_source *table,
                                vxm_error *error);
vxm_status vxm_hdf5_table_is_finished(const vxm_file_request *request, vxm_result_kind kind,
                                      const vxm_row_source *table, bool *finished,
                                      vxm_error *error);
vxm_status vxm_hdf5_write_table(const vxm_file *file, const vxm_file_request *request,
                                const vxm_measurements *found, vxm_error *error);

#endif
