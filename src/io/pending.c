#include "io/pending.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/permissions.h"
#include "io/probe.h"
#include "io/sync.h"

enum { MAX_ATTEMPTS = 100 };

static const char partial_suffix[] = VXM_PARTIAL_SUFFIX;

bool vxm_is_input(const vxm_output_request *request, const char *path)
{
    struct stat facts;
    if (!request->input_count || vxm_stat(path, &facts) != 0)
        return false;
    for (size_t i = 0; i < request->input_count; i++) {
        const vxm_reader *input = request->inputs[i];
        if (input && vxm_reader_uses_file(input, &facts))
            return true;
    }
    return false;
}

vxm_status vxm_check_replaceable(const char *path, const vxm_output_request *request,
                                 vxm_error *error)
{
    char partial[PATH_MAX + sizeof partial_suffix];
    snprintf(partial, sizeof partial, "%s%s", path, partial_suffix);
    if (vxm_is_input(request, partial))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: an input has the name under which the output grows: rename it",
                        partial);
    struct stat facts;
    if (vxm_lstat(path, &facts) != 0)
        return errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, path);
    if (vxm_stat(path, &facts) == 0) {
        if (!S_ISREG(facts.st_mode))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: exists and is not a regular file, so it is never replaced: choose "
                            "another name",
                            path);
        if (vxm_is_input(request, path))
            return VXM_FAIL(error, VXM_ERROR_IO,
                            "%s: the output is also an input: choose another name", path);
    }
    return request->overwrite ? VXM_OK : VXM_FAIL_EXISTS(error, path);
}

char *vxm_folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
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

/* The output's name would be lost with a folder above it that has not reached the disk. */
static vxm_status make_synced_folders(const char *folder, const char *name, vxm_strings *made,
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

vxm_path vxm_path_join(const char *folder, const char *name)
{
    vxm_path path;
    if (snprintf(path.text, sizeof path.text, "%s%s%s", folder, *name ? "/" : "",
                 name + (*name == '/')) >= PATH_MAX)
        *path.text = '\0';
    return path;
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

vxm_status vxm_claim_folder(const char *folder, const char *name, const char *what,
                            vxm_strings *made_folders, int *fd, vxm_error *error)
{
    vxm_path parent = vxm_path_join(folder, "");
    VXM_TRY(make_synced_folders(dirname(parent.text), name, made_folders, error));
    VXM_TRY(vxm_make_folders(folder, name, made_folders, error));
    *fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*fd < 0)
        return VXM_FAIL_WRITE(error, errno, folder);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return VXM_OK;
    close(*fd);
    vxm_strings_clear(made_folders);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: another job is writing this %s: wait for it or choose another name", name,
                    what);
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

/* Returns 0 or an errno value. NFS lacks the first way, and exFAT over FUSE the second too. */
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
        VXM_TRY(vxm_deferred_error_or(
            vxm_check_replaceable(to, &(vxm_output_request){.overwrite = true}, error), error));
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

static vxm_path with_suffix(const char *name, const char *suffix)
{
    vxm_path path;
    if (snprintf(path.text, sizeof path.text, "%s%s", name, suffix) >= PATH_MAX)
        *path.text = '\0';
    return path;
}

vxm_path vxm_aside_of(const char *name)
{
    return with_suffix(name, ".older" VXM_PARTIAL_SUFFIX);
}

/* Jobs that add different parts to one file run side by side. */
static vxm_path partial_path(const char *name, const char *part)
{
    char suffix[64];
    snprintf(suffix, sizeof suffix, ".%08x%s", (unsigned)vxm_hash_text(1, part), partial_suffix);
    return with_suffix(name, part && *part ? suffix : partial_suffix);
}

void vxm_remove_abandoned(const char *name, const char *part)
{
    const vxm_path path = partial_path(name, part);
    int abandoned = open_locked(path.text, O_RDWR, 0);
    /* It may have got the mode of a read-only output. NFS locks only what is open for writing. */
    if (abandoned < 0 && errno == EACCES)
        abandoned = open_locked(path.text, O_RDONLY, 0);
    if (abandoned >= 0) {
        unlink(path.text);
        close(abandoned);
    }
}

/* Where the output that is being replaced lies, if there is one. */
static vxm_path older_path(const char *name)
{
    return vxm_exists(name) ? with_suffix(name, "") : vxm_aside_of(name);
}

vxm_status vxm_partial_file_create(vxm_partial_file *partial, const char *folder, const char *name,
                                   const char *part, vxm_strings *made_folders, vxm_file *file,
                                   vxm_error *error)
{
    VXM_TRY(make_synced_folders(folder, name, made_folders, error));
    const mode_t mode = vxm_exists(older_path(name).text) ? 0600 : 0666;
    char *path = strdup(partial_path(name, part).text);
    if (!path)
        return VXM_FAIL_MEMORY(error);
    vxm_remove_abandoned(name, part);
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

vxm_status vxm_partial_file_sync(vxm_partial_file *partial, const char *name, vxm_error *error)
{
    if (partial->is_synced)
        return VXM_OK;
    VXM_TRY(check_still_ours(partial, error));
    VXM_TRY(vxm_copy_permissions(older_path(name).text, partial->path, error));
    VXM_TRY(vxm_sync(partial->lock, name, error));
    partial->is_synced = true;
    return VXM_OK;
}

static bool exchange(const char *one, const char *other)
{
    return renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE) == 0;
}

vxm_status vxm_partial_file_publish(vxm_partial_file *partial, const char *name, bool overwrite,
                                    vxm_error *error)
{
    VXM_TRY(vxm_partial_file_sync(partial, name, error));
    struct stat facts;
    const bool replaces = overwrite && vxm_lstat(name, &facts) == 0;
    VXM_TRY(check_still_ours(partial, error));
    /* An exchange keeps the older file until the new name is on the disk. */
    const bool is_exchanged = replaces && S_ISREG(facts.st_mode) && exchange(partial->path, name);
    if (!is_exchanged)
        VXM_TRY(vxm_move_into_place(partial->path, name, overwrite, error));
    const vxm_status status = vxm_sync_parent(name, name, error);
    if (status != VXM_OK) {
        if (is_exchanged)
            exchange(partial->path, name);
        else if (!replaces)
            unlink(name);
        return status;
    }
    if (is_exchanged)
        unlink(partial->path);
    partial->path[0] = '\0';
    return VXM_OK;
}

void vxm_partial_file_close(vxm_partial_file *partial)
{
    if (!partial->path)
        return;
    if (partial->path[0] && is_still_ours(partial))
        unlink(partial->path);
    close(partial->lock);
    free(partial->path);
    partial->path = NULL;
}
