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
#include "io/storage/storage.h"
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
    return part && *part ? vxm_path_format("%s.%08x" VXM_PARTIAL_SUFFIX, name,
                                           (unsigned)vxm_hash_text(1, part))
                         : vxm_path_with_suffix(name, VXM_PARTIAL_SUFFIX);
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

vxm_status vxm_partial_file_publish(vxm_partial_file *partial, bool overwrite, vxm_error *error)
{
    const char *name = partial->name;
    VXM_TRY(check_still_ours(partial, error));
    /* A second link keeps the older file for vxm_partial_file_withdraw, and unlike a renaming
     * never leaves the name without a file. */
    const vxm_path aside = vxm_aside_of(name);
    struct stat older;
    partial->replaces = overwrite && vxm_lstat(name, &older) == 0;
    if (partial->replaces) {
        unlink(aside.text);
        partial->keeps_older = link(name, aside.text) == 0;
    }
    vxm_status status = vxm_move_into_place(partial->path, name, overwrite, error);
    if (status != VXM_OK && partial->keeps_older)
        unlink(aside.text);
    VXM_TRY(status);
    partial->is_published = true;
    partial->path[0] = '\0';
    status = vxm_sync_parent(name, name, error);
    if (status != VXM_OK)
        (void)vxm_partial_file_withdraw(partial);
    return status;
}

static bool restore_older(const vxm_partial_file *partial)
{
    if (!partial->replaces)
        return unlink(partial->name) == 0;
    return partial->keeps_older && rename(vxm_aside_of(partial->name).text, partial->name) == 0;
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
        if (partial->path[0] && is_still_ours(partial))
            unlink(partial->path);
        if (partial->is_published)
            unlink(vxm_aside_of(partial->name).text);
        close(partial->lock);
    }
    free(partial->path);
    free(partial->name);
    *partial = (vxm_partial_file){.path = NULL};
}
