#include "io/storage/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "base/deferred_error.h"
#include "io/storage/pending.h"

/* Each fsync waits for the disk once. One syncfs serves any number of files, but it also waits for
 * what other programs have written, so a small output is better off without it. */
enum { MAX_FILES_ONE_BY_ONE = 32 };

vxm_status vxm_sync(int fd, const char *name, vxm_error *error)
{
    /* EINVAL is the answer of file systems that have nothing to sync, as SMB for a folder. */
    return fsync(fd) == 0 || errno == EINVAL ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
}

static vxm_status sync_path(const char *path, const char *name, vxm_error *error)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    /* A folder that takes files but may not be listed cannot be opened for syncing. */
    if (fd < 0)
        return errno == EACCES ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
    const vxm_status status = vxm_sync(fd, name, error);
    close(fd);
    return status;
}

vxm_status vxm_sync_parent(const char *path, const char *name, vxm_error *error)
{
    vxm_path copy = vxm_path_join(path, "");
    return sync_path(dirname(copy.text), name, error);
}

vxm_status vxm_sync_file_system(const char *folder, const char *name, vxm_error *error)
{
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const vxm_status status =
        fd >= 0 && syncfs(fd) == 0 ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
    if (fd >= 0)
        close(fd);
    return status;
}

typedef struct tree_sync {
    const char *name;
    vxm_status status;
    vxm_error *error;
} tree_sync;

static bool sync_entry(const char *path, const struct stat *facts, void *user)
{
    tree_sync *self = user;
    if (!S_ISLNK(facts->st_mode))
        self->status = sync_path(path, self->name, self->error);
    return self->status != VXM_OK;
}

vxm_status vxm_sync_tree(const char *folder, int64_t file_count, const char *name, vxm_error *error)
{
    if (file_count > MAX_FILES_ONE_BY_ONE)
        return vxm_sync_file_system(folder, name, error);
    VXM_WATCH;
    tree_sync all = {name, VXM_OK, error};
    vxm_walk(folder, sync_entry, &all);
    VXM_TRY(vxm_deferred_error_or(all.status, error));
    return sync_path(folder, name, error);
}
