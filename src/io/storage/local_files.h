/* What only local files have: symbolic links, and a limit on how many are open. */
#ifndef VXM_IO_STORAGE_LOCAL_FILES_H
#define VXM_IO_STORAGE_LOCAL_FILES_H

#include "io/storage/pending.h"

/* The file that a symbolic link leads to; any other name as it is. */
vxm_status vxm_follow_link(const char *name, vxm_path *target, vxm_error *error);

/* What `ulimit -n` must be for that many more files to be open at once; 0 if it is high enough. */
int64_t vxm_limit_for_open_files(int64_t more);

#endif
