/* Taking turns at a file that several jobs add to, with the lock that libhdf5 takes too. */
#ifndef VXM_IO_STORAGE_LOCKING_H
#define VXM_IO_STORAGE_LOCKING_H

#include "io/storage/partial_file.h"

/* False only if another program holds the lock: a file system may have none. */
bool vxm_file_try_lock(const vxm_file *file, bool for_writing);
void vxm_file_unlock(const vxm_file *file);

/* Waits for the lock. The seconds count from when the last job let go. */
vxm_status vxm_file_open_locked(const char *name, double seconds, const atomic_bool *cancel,
                                vxm_file *file, vxm_error *error);
/* Makes other jobs wait for this file's lock as long as it takes, until the file is closed. */
void vxm_show_work(const vxm_partial_file *file);

#endif
