/* Handing the permissions of an older output on to the one that replaces it. */
#ifndef VXM_IO_STORAGE_PERMISSIONS_H
#define VXM_IO_STORAGE_PERMISSIONS_H

#include "io/storage/file.h"

/* Gives the file or folder at `path` the mode and access control lists of `older`, and its owner
 * and group as far as the user may. Does nothing if `older` does not exist. */
vxm_status vxm_copy_permissions(const char *older, const char *path, vxm_error *error);
/* Whether both have one mode, owner and group, and neither has an access control list. */
bool vxm_same_permissions(const char *one, const char *other);
/* Copies every extended attribute that the user may read and set. */
vxm_status vxm_copy_attributes(const char *older, const char *path, vxm_error *error);
/* Closes the folder in which a replacement grows to all but its owner. */
vxm_status vxm_make_private(const char *folder, vxm_error *error);

#endif
