/* Putting outputs in place without harming what is there. */
#ifndef VXM_IO_STORAGE_PENDING_H
#define VXM_IO_STORAGE_PENDING_H

#include "io/storage/file.h"
#include "io/storage/path.h"

#define VXM_PARTIAL_SUFFIX ".voxmill-partial"
#define VXM_FAIL_EXISTS(error, path) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: already exists: use --overwrite to replace it", path)

/* Whether the open file still has that name. */
bool vxm_is_at(int fd, const char *path);
/* Fails if something exists at `path` that is no regular file, or without `overwrite` at all. */
vxm_status vxm_check_target(const char *path, bool overwrite, vxm_error *error);

/* Creates a folder and its missing parents, and adds those that it made to `made`. `name` is the
 * output that messages speak of. */
vxm_status vxm_make_folders(const char *folder, const char *name, vxm_strings *made,
                            vxm_error *error);
/* The same, and syncs their names: a crash would lose the output along with a folder above it. */
vxm_status vxm_make_synced_folders(const char *folder, const char *name, vxm_strings *made,
                                   vxm_error *error);
/* Removes those that are empty, and clears the list. */
void vxm_remove_folders(vxm_strings *made);
/* Removes the files in `folder` whose names are `prefix` and a number. */
void vxm_remove_numbered(const char *folder, const char *prefix);

/* Visits all below the folder, contents first, and follows no link. Stops at a true answer. */
typedef bool vxm_visit_fn(const char *path, const struct stat *facts, void *user);
bool vxm_walk(const char *folder, vxm_visit_fn *visit, void *user);

/* Creates a hidden file of a new name in `folder`, and the folder if need be. The caller removes
 * and frees `path`, which is set only on success. */
vxm_status vxm_create_temporary(const char *folder, const char *name, mode_t mode,
                                vxm_strings *made_folders, vxm_file *file, char **path,
                                vxm_error *error);

/* Where an older output waits until the one that replaces it is sure to stay. */
vxm_path vxm_aside_of(const char *name);
/* Swaps two names in one step, which not every file system can do. */
bool vxm_exchange(const char *one, const char *other);
vxm_status vxm_move_into_place(const char *from, const char *to, bool overwrite, vxm_error *error);

#endif
