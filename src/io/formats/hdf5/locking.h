/* Taking turns at a file that several jobs add to. */
#ifndef VXM_IO_FORMATS_HDF5_LOCKING_H
#define VXM_IO_FORMATS_HDF5_LOCKING_H

#include "io/storage/file.h"

/* With the lock that the library itself takes. The seconds count from when the last job let go. */
vxm_status vxm_hdf5_open_locked(const char *name, double seconds, const atomic_bool *cancel,
                                vxm_file *file, vxm_error *error);
/* Makes other jobs wait for this file's lock as long as it takes. Lasts until `fd` is closed. */
void vxm_hdf5_show_work(int fd);

#endif
