/* Waiting until what was written is on the disk. An output's data is synced before it gets its
 * name, and its folder after. `name` is the output that messages speak of. */
#ifndef VXM_IO_STORAGE_SYNC_H
#define VXM_IO_STORAGE_SYNC_H

#include "io/storage/file.h"

vxm_status vxm_sync(int fd, const char *name, vxm_error *error);
/* Syncs the folder in which `path` lies, and so the name of `path`. */
vxm_status vxm_sync_parent(const char *path, const char *name, vxm_error *error);
/* Syncs all that this machine has written to the file system that holds `folder`. */
vxm_status vxm_sync_file_system(const char *folder, const char *name, vxm_error *error);
/* Syncs a folder and all below it, which is about `file_count` files. */
vxm_status vxm_sync_tree(const char *folder, int64_t file_count, const char *name,
                         vxm_error *error);

#endif
