/* What images and tables share when they make a file. All are called within a turn. */
#ifndef VXM_IO_FORMATS_HDF5_MAKING_H
#define VXM_IO_FORMATS_HDF5_MAKING_H

#include "io/formats/hdf5/library.h"

#define VXM_HDF5_MARKER "voxmill_job"

/* The library does not recover from a write that fails, so this is asked before each large one.
 * `bytes` are to be added to the file. */
vxm_status vxm_hdf5_check_room(const vxm_file *file, int64_t bytes, vxm_error *error);
/* Makes its groups too, and signs it with the request's pipeline. `settings` may be H5P_DEFAULT. */
hid_t vxm_hdf5_make_dataset(hid_t file, const char *path, hid_t type, int ndim,
                            const int64_t *shape, hid_t settings, const vxm_file_request *request);
/* Makes or opens a group, and gives it a NeXus class and one more attribute. */
bool vxm_hdf5_mark_group(hid_t file, const char *path, const char *nx_class, const char *key,
                         const char *value);

/* Gives an empty file the links and groups of an output, to stand in for it beside `older`. */
typedef bool vxm_hdf5_sketch_fn(hid_t model, hid_t older, const vxm_file_request *request);
/* Fails if replacing the request's file whole would lose something that the output lacks. */
vxm_status vxm_hdf5_check_nothing_else(const vxm_file_request *request, vxm_hdf5_sketch_fn *sketch,
                                       vxm_error *error);

#endif
