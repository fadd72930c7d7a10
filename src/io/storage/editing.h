/* Files that a library changes in place, at any offset. */
#ifndef VXM_IO_STORAGE_EDITING_H
#define VXM_IO_STORAGE_EDITING_H

#include "io/storage/file.h"

/* For reading and writing. If it is `fresh`, it is made or emptied. */
vxm_status vxm_file_open_to_edit(const char *path, bool fresh, vxm_file *file, vxm_error *error);
vxm_status vxm_file_resize(const vxm_file *file, int64_t bytes, vxm_error *error);
/* Fails if the file may not grow by `bytes`, or its disk has no room for these and `others`. */
vxm_status vxm_file_check_growth(const vxm_file *file, int64_t bytes, int64_t others,
                                 const char *name, vxm_error *error);

#endif
