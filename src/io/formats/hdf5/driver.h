/* The way from libhdf5 to a file. The library's own reads zeros past the end of a file that has
 * shrunk, and after a failed write it can neither close the file nor end the process without a
 * crash. Here each failure is noted as a deferred error. */
#ifndef VXM_IO_FORMATS_HDF5_DRIVER_H
#define VXM_IO_FORMATS_HDF5_DRIVER_H

#include "io/formats/hdf5/library.h"

/* For H5Pset_driver. A file and all that it links to lie on one server, or are all local. */
typedef struct vxm_driver_settings {
    const vxm_host *server; /* NULL for local files */
} vxm_driver_settings;

/* All are called within a turn. */
hid_t vxm_hdf5_driver(void);
/* How many files could not be opened so far. For a virtual dataset the library hides that. */
uint64_t vxm_hdf5_failed_opens(void);
/* As H5Ocopy, which would crash if it heard that voxels could not be read. */
bool vxm_hdf5_copy(hid_t from, const char *path, hid_t to, const char *new_path,
                   const atomic_bool *cancel);

#endif
