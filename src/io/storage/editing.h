/* Local files that are opened for writing, other than under a partial name. */
#ifndef VXM_IO_STORAGE_EDITING_H
#define VXM_IO_STORAGE_EDITING_H

#include "io/storage/file.h"

/* For reading and writing. If it is `fresh`, it is made or emptied. */
vxm_status vxm_file_open_to_edit(const char *path, bool fresh, vxm_file *file, vxm_error *error);
/* An empty file in place of any at `path`. `name` is the output that messages speak of. */
vxm_status vxm_file_create(const char *path, const char *name, vxm_file *file, vxm_error *error);
/* For writing a private file that need not reach the disk. What it holds already stays. */
vxm_status vxm_file_open_scratch(const char *path, const char *name, vxm_file *file,
                                 vxm_error *error);
/* An empty file in `folder` that is gone once closed. Messages call it `name`. */
vxm_status vxm_open_nameless(const char *folder, const char *name, vxm_file *file,
                             vxm_error *error);
vxm_status vxm_file_resize(const vxm_file *file, int64_t bytes, vxm_error *error);
/* Fails if the file may not grow by `bytes`, or its disk has no room for these and `others`. */
vxm_status vxm_file_check_growth(const vxm_file *file, int64_t bytes, int64_t others,
                                 const char *name, vxm_error *error);

#endif
