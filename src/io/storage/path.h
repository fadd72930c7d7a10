/* Paths as values. */
#ifndef VXM_IO_STORAGE_PATH_H
#define VXM_IO_STORAGE_PATH_H

#include <limits.h>

#include "base/status.h"

typedef struct vxm_path {
    char text[PATH_MAX];
} vxm_path;

/* A path that is too long comes out empty, and so names nothing. */
vxm_path vxm_path_format(const char *format, ...) VXM_PRINTF(1);
vxm_path vxm_path_join(const char *folder, const char *name);
vxm_path vxm_path_with_suffix(const char *name, const char *suffix);
/* The absolute path without links, "." or "..". Unlike for realpath, it need not exist. A
 * failure of the system is a deferred error. */
vxm_path vxm_canonical_path(const char *path);

/* The folder part of a path, "." if it has none. */
vxm_path vxm_path_parent(const char *path);
/* The same on the heap; NULL if memory is short. The caller frees it. */
char *vxm_folder_of(const char *path);

#endif
