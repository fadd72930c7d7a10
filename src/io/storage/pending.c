#include "io/storage/pending.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/storage/probe.h"
#include "io/storage/sync.h"

enum { MAX_ATTEMPTS = 100 };

vxm_status vxm_check_target(const char *path, bool overwrite, vxm_error *error)
{
    struct stat facts;
    if (vxm_lstat(path, &facts) != 0)
        return errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, path);
    if (vxm_stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: exists and is not a regular file, so it is never replaced: choose another name",
            path);
    return overwrite ? VXM_OK : VXM_FAIL_EXISTS(error, path);
}

vxm_status vxm_make_folders(const char *folder, const char *name, vxm_strings *made,
                            vxm_error *error)
{
    struct stat facts;
    if (stat(folder, &facts) == 0)
        return VXM_OK;
    char *path = strdup(folder);
    if (!path)
        return VXM_FAIL_MEMORY(error);
    vxm_status status = VXM_OK;
    const size_t length = strlen(path);
    for (size_t end = 1; end <= length && status == VXM_OK; end++) {
        if (end < length && path[end] != '/')
            continue;
        path[end] = '\0';
        if (mkdir(path, 0777) == 0) {
            status = vxm_strings_add(made, error, "%s", path);
            if (status != VXM_OK)
                rmdir(path);
        } else {
            const int code = errno;
            if (code != EEXIST && stat(path, &facts) != 0)
                status = VXM_FAIL_WRITE(error, code, name);
        }
        path[end] = folder[end];
    }
    free(path);
    return status;
}

vxm_status vxm_make_synced_folders(const char *folder, const char *name, vxm_strings *made,
                                   vxm_error *error)
{
    size_t next = made->count;
    VXM_TRY(vxm_make_folders(folder, name, made, error));
    for (; next < made->count; next++)
        VXM_TRY(vxm_sync_parent(made->items[next], name, error));
    return VXM_OK;
}

void vxm_remove_folders(vxm_strings *made)
{
    for (size_t i = made->count; i-- > 0;)
        rmdir(made->items[i]);
    vxm_strings_clear(made);
}

void vxm_remove_numbered(const char *folder, const char *prefix)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    const size_t length = strlen(prefix);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        const char *name = entry->d_name;
        if (!strncmp(name, prefix, length) && !name[length + strspn(name + length, "-0123456789")])
            unlinkat(dirfd(listing), name, 0);
    }
    closedir(listing);
}

bool vxm_walk(const char *folder, vxm_visit_fn *visit, void *user)
{
    DIR *listing = vxm_opendir(folder);
    bool stop = false;
    for (const struct dirent *entry; listing && !stop && (entry = vxm_readdir(listing, folder));) {
        const vxm_path path = vxm_path_join(folder, entry->d_name);
        struct stat facts;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            vxm_lstat(path.text, &facts) != 0)
            continue;
        stop = (S_ISDIR(facts.st_mode) && vxm_walk(path.text, visit, user)) ||
               visit(path.text, &facts, user);
    }
    if (listing)
        closedir(listing);
    return stop;
}

vxm_status vxm_create_temporary(const char *folder, const char *name, mode_t mode,
                                vxm_strings *made_folders, vxm_file *file, char **path,
                                vxm_error *error)
{
    /* The name may be taken, or a failing job beside this one may just have removed the folder. */
    int code = EEXIST;
    for (int i = 0; i < MAX_ATTEMPTS && (code == EEXIST || code == ENOENT); i++) {
        VXM_TRY(vxm_make_folders(folder, name, made_folders, error));
        char *tried;
        if (asprintf(&tried, "%s/.voxmill-%d-%llx.partial", folder, (int)getpid(),
                     (unsigned long long)(vxm_now() * 1e9) + (unsigned)i) < 0)
            return VXM_FAIL_MEMORY(error);
        const int fd = open(tried, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd < 0) {
            code = errno;
            free(tried);
            continue;
        }
        const vxm_status status = vxm_file_adopt(fd, name, file, error);
        if (status == VXM_OK) {
            *path = tried;
        } else {
            unlink(tried);
            free(tried);
        }
        return status;
    }
    return VXM_FAIL_WRITE(error, code, name);
}

/* Returns 0 or an errno value. A check before a plain renaming would let two jobs both take the
 * name, and one's output be lost. But NFS lacks the first way, and exFAT over FUSE the second too.
 */
static int rename_unless_taken(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (link(from, to) == 0) {
        unlink(from);
        return 0;
    }
    struct stat facts;
    if (lstat(to, &facts) == 0)
        return EEXIST;
    return errno == ENOENT && rename(from, to) == 0 ? 0 : errno;
}

vxm_status vxm_move_into_place(const char *from, const char *to, bool overwrite, vxm_error *error)
{
    if (overwrite) {
        /* Something else may have taken the name while the job ran. */
        VXM_TRY(vxm_deferred_error_or(vxm_check_target(to, true, error), error));
        return rename(from, to) == 0 ? VXM_OK : VXM_FAIL_WRITE(error, errno, to);
    }
    const int code = rename_unless_taken(from, to);
    if (code == EEXIST)
        return VXM_FAIL_EXISTS(error, to);
    return code ? VXM_FAIL_WRITE(error, code, to) : VXM_OK;
}

bool vxm_is_at(int fd, const char *path)
{
    struct stat ours, named;
    if (fstat(fd, &ours) != 0) {
        vxm_note_failed_read(path);
        return false;
    }
    return vxm_lstat(path, &named) == 0 && ours.st_dev == named.st_dev &&
           ours.st_ino == named.st_ino;
}

vxm_path vxm_aside_of(const char *name)
{
    return vxm_path_with_suffix(name, ".older" VXM_PARTIAL_SUFFIX);
}

bool vxm_exchange(const char *one, const char *other)
{
    return renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE) == 0;
}
