#include "io/storage/partial_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/storage/permissions.h"
#include "io/storage/probe.h"
#include "io/storage/sync.h"

/* Returns a descriptor that holds the lock of the file at `path`, or -1. */
static int open_locked(const char *path, int flags, mode_t mode)
{
    const int fd = open(path, O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, mode);
    if (fd < 0)
        return -1;
    /* Where the file system has no locks, a new file is still ours, but an old one may be in use.
     */
    const bool locked =
        flock(fd, LOCK_EX | LOCK_NB) == 0 || ((flags & O_CREAT) && errno != EWOULDBLOCK);
    if (locked && vxm_is_at(fd, path))
        return fd;
    close(fd);
    return -1;
}

/* Jobs that add different parts to one file run side by side. */
static vxm_path partial_path(const char *name, const char *part)
{
    char suffix[64];
    snprintf(suffix, sizeof suffix, ".%08x%s", (unsigned)vxm_hash_text(1, part),
             VXM_PARTIAL_SUFFIX);
    return vxm_path_with_suffix(name, part && *part ? suffix : VXM_PARTIAL_SUFFIX);
}

/* Removes a file unless a running job holds its lock. */
static void remove_abandoned(const char *path)
{
    int abandoned = open_locked(path, O_RDWR, 0);
    /* It may have got the mode of a read-only output. NFS locks only what is open for writing. */
    if (abandoned < 0 && errno == EACCES)
        abandoned = open_locked(path, O_RDONLY, 0);
    if (abandoned >= 0) {
        unlink(path);
        close(abandoned);
    }
}

void vxm_remove_leftovers(const char *name, const char *part)
{
    remove_abandoned(partial_path(name, part).text);
    remove_abandoned(vxm_aside_of(name).text);
}

/* Where the output that is being replaced lies, if there is one. */
static vxm_path older_path(const char *name)
{
    return vxm_exists(name) ? vxm_path_with_suffix(name, "") : vxm_aside_of(name);
}

vxm_status vxm_partial_file_create(vxm_partial_file *partial, const char *folder, const char *name,
                                   const char *part, vxm_strings *made_folders, vxm_file *file,
                                   vxm_error *error)
{
    VXM_TRY(vxm_make_synced_folders(folder, name, made_folders, error));
    const mode_t mode = vxm_exists(older_path(name).text) ? 0600 : 0666;
    partial->name = strdup(name);
    char *path = partial->name ? strdup(partial_path(name, part).text) : NULL;
    if (!path)
        return VXM_FAIL_MEMORY(error);
    remove_abandoned(path);
    partial->lock = open_locked(path, O_RDWR | O_CREAT | O_EXCL, mode);
    if (partial->lock >= 0) {
        partial->path = path;
    } else {
        free(path);
        vxm_file temporary = {0};
        VXM_TRY(vxm_create_temporary(folder, name, mode, made_folders, &temporary, &partial->path,
                                     error));
        partial->is_temporary = true;
        partial->lock = temporary.fd;
        free(temporary.name);
        (void)flock(partial->lock, LOCK_EX | LOCK_NB);
    }
    const int fd = fcntl(partial->lock, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? VXM_FAIL_WRITE(error, errno, name) : vxm_file_adopt(fd, name, file, error);
}

/* Locks do not reach across the machines of every network file system. */
static bool is_still_ours(const vxm_partial_file *partial)
{
    return partial->is_temporary || vxm_is_at(partial->lock, partial->path);
}

static vxm_status check_still_ours(const vxm_partial_file *partial, vxm_error *error)
{
    if (is_still_ours(partial))
        return vxm_deferred_error_or(VXM_OK, error);
    return VXM_FAIL(
        error, VXM_ERROR_IO,
        "%s: removed or replaced while it was written: give each job an output of its own",
        partial->path);
}

vxm_status vxm_partial_file_sync(vxm_partial_file *partial, vxm_error *error)
{
    VXM_TRY(check_still_ours(partial, error));
    VXM_TRY(vxm_copy_permissions(older_path(partial->name).text, partial->path, error));
    return vxm_sync(partial->lock, partial->name, error);
}

/* Either way the name never lacks a file, and the older one is kept if at all possible. */
static vxm_status replace(vxm_partial_file *partial, const struct stat *older, vxm_error *error)
{
    partial->older_id = (vxm_file_id){older->st_dev, older->st_ino};
    partial->older = VXM_OLDER_EXCHANGED;
    if (S_ISREG(older->st_mode) && vxm_exchange(partial->path, partial->name))
        return VXM_OK;
    const vxm_path aside = vxm_aside_of(partial->name);
    unlink(aside.text);
    partial->older = link(partial->name, aside.text) == 0 ? VXM_OLDER_LINKED : VXM_OLDER_GONE;
    const vxm_status status = vxm_move_into_place(partial->path, partial->name, true, error);
    if (status != VXM_OK)
        unlink(aside.text);
    return status;
}

vxm_status vxm_partial_file_publish(vxm_partial_file *partial, bool overwrite, vxm_error *error)
{
    const char *name = partial->name;
    struct stat older;
    const bool replaces = overwrite && vxm_lstat(name, &older) == 0;
    VXM_TRY(check_still_ours(partial, error));
    partial->older = VXM_OLDER_NONE;
    VXM_TRY(replaces ? replace(partial, &older, error)
                     : vxm_move_into_place(partial->path, name, overwrite, error));
    partial->is_published = true;
    if (partial->older != VXM_OLDER_EXCHANGED)
        partial->path[0] = '\0';
    const vxm_status status = vxm_sync_parent(name, name, error);
    if (status != VXM_OK)
        (void)vxm_partial_file_withdraw(partial);
    return status;
}

/* The older file has no lock, so a job that has begun since may have taken the partial name. */
static bool holds_older(const vxm_partial_file *partial)
{
    struct stat facts;
    if (lstat(partial->path, &facts) != 0)
        return errno != ENOENT;
    return facts.st_dev == partial->older_id.device && facts.st_ino == partial->older_id.inode;
}

static bool restore_older(const vxm_partial_file *partial)
{
    if (partial->older == VXM_OLDER_NONE)
        return unlink(partial->name) == 0;
    if (partial->older == VXM_OLDER_LINKED)
        return rename(vxm_aside_of(partial->name).text, partial->name) == 0;
    return partial->older == VXM_OLDER_EXCHANGED && holds_older(partial) &&
           vxm_exchange(partial->path, partial->name);
}

bool vxm_partial_file_withdraw(vxm_partial_file *partial)
{
    if (partial->is_published && restore_older(partial))
        partial->is_published = false;
    return !partial->is_published;
}

void vxm_partial_file_close(vxm_partial_file *partial)
{
    if (partial->path) {
        if (partial->path[0] &&
            (partial->is_published ? holds_older(partial) : is_still_ours(partial)))
            unlink(partial->path);
        if (partial->is_published)
            unlink(vxm_aside_of(partial->name).text);
        close(partial->lock);
    }
    free(partial->path);
    free(partial->name);
    *partial = (vxm_partial_file){.path = NULL};
}
