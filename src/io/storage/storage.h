/* What lies under a name, be that a path or an admitted URL. A failure that is no answer is also
 * noted as a deferred error, so that within a watch a caller may take it as "nothing there". */
#ifndef VXM_IO_STORAGE_STORAGE_H
#define VXM_IO_STORAGE_STORAGE_H

#include "base/deferred_error.h"
#include "io/storage/pending.h"
#include "io/storage/url.h"

typedef enum vxm_entry_kind {
    VXM_ABSENT,
    VXM_FILE,
    VXM_FOLDER, /* a server has none, only files whose names start alike */
    VXM_LINK,
    VXM_SPECIAL
} vxm_entry_kind;

typedef struct vxm_entry {
    vxm_entry_kind kind;
    vxm_file_id id;
    int64_t size;         /* -1 if a server does not say */
    uint64_t fingerprint; /* changes with the content */
    int64_t changed_at;   /* see vxm_time_of_change; 0 for a remote file */
} vxm_entry;

/* Both stop a listing or a walk by returning true. */
typedef bool vxm_child_fn(const char *child, void *user);
typedef bool vxm_entry_fn(const char *path, const vxm_entry *entry, void *user);

/* One for local files, one for HTTP and one for S3. The functions below say what each does. */
typedef struct vxm_storage_ops {
    vxm_status (*look_up)(const char *name, bool follows_link, vxm_entry *entry, vxm_error *error);
    vxm_status (*open)(const char *name, vxm_file *file, vxm_error *error);
    vxm_status (*list)(const char *folder, vxm_child_fn *take, void *user, vxm_error *error);
    vxm_status (*walk)(const char *folder, vxm_entry_fn *take, void *user, vxm_error *error);
} vxm_storage_ops;

extern const vxm_storage_ops vxm_local_storage, vxm_http_storage, vxm_s3_storage;

/* That nothing is there is no failure. Follows links. */
vxm_status vxm_look_up(const char *name, vxm_entry *entry, vxm_error *error);
/* The same, but VXM_ABSENT after a failure too. The second does not follow a link. */
vxm_entry vxm_entry_at(const char *name);
vxm_entry vxm_link_at(const char *name);
bool vxm_exists(const char *path);
/* Whether both name one existing file or folder. Remote names are compared by their spelling. */
bool vxm_same_place(const char *one, const char *other);

/* Gives the names in a folder, without "." and "..". HTTP has no listings, and fails. */
vxm_status vxm_list(const char *folder, vxm_child_fn *take, void *user, vxm_error *error);
vxm_status vxm_list_names(const char *folder, vxm_strings *children, vxm_error *error);
/* Visits all below a folder, contents first, and follows no link. What cannot be listed counts as
 * empty. Returns whether `take` stopped it. */
bool vxm_walk_entries(const char *folder, vxm_entry_fn *take, void *user);
/* Adds the local paths that match, if any do. A folder that may not be listed fails if the search
 * `is_strict`, and otherwise counts as empty. */
vxm_status vxm_glob(const char *pattern, bool is_strict, vxm_strings *paths, vxm_error *error);
/* An existing folder's path without links, or a URL as its user may see it. */
vxm_path vxm_real_name(const char *folder);

/* Leaves `file` closed if nothing has that local path. A dangling link fails, since it stands for a
 * file that git-annex has not fetched. */
vxm_status vxm_file_open_if_there(const char *path, vxm_file *file, vxm_error *error);
/* As vxm_read_text_file, but a remote file must be UTF-8. */
vxm_status vxm_load_text(const char *name, char **text, vxm_error *error);

/* ---- Changing local files. Nothing there is no failure to remove. ---- */

/* Whether anything, even a dangling link, has an output's name. Fails as a write would. */
vxm_status vxm_is_name_taken(const char *name, bool *is_taken, vxm_error *error);
/* Removes a file, a link or an empty folder. */
vxm_status vxm_remove_entry(const char *path, vxm_error *error);
/* `name` is the output that a message speaks of. */
vxm_status vxm_rename_entry(const char *from, const char *to, const char *name, vxm_error *error);
/* The same, where it is no failure that nothing is at `from`. `moved` may be NULL. */
vxm_status vxm_rename_if_there(const char *from, const char *to, const char *name, bool *moved,
                               vxm_error *error);

#endif
