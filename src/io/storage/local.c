/* The storage of local files. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/storage/probe.h"
#include "io/storage/storage.h"

static vxm_entry entry_of(const struct stat *facts)
{
    const vxm_entry_kind kind = S_ISREG(facts->st_mode)   ? VXM_FILE
                                : S_ISDIR(facts->st_mode) ? VXM_FOLDER
                                : S_ISLNK(facts->st_mode) ? VXM_LINK
                                                          : VXM_SPECIAL;
    return (vxm_entry){kind,
                       {facts->st_dev, facts->st_ino},
                       facts->st_size,
                       vxm_fingerprint(facts),
                       vxm_time_of_change(facts)};
}

static vxm_status look_up(const char *name, bool follows_link, vxm_entry *entry, vxm_error *error)
{
    struct stat facts;
    if ((follows_link ? stat(name, &facts) : lstat(name, &facts)) == 0)
        *entry = entry_of(&facts);
    else if (errno != ENOENT && errno != ENOTDIR)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", name);
    return VXM_OK;
}

/* Without O_NONBLOCK a named pipe would wait for a writer. */
#define FOR_READING (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

static vxm_status open_file(const char *name, vxm_file *file, vxm_error *error)
{
    const int fd = open(name, FOR_READING);
    if (fd < 0)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", name);
    return vxm_file_adopt(fd, name, file, error);
}

vxm_status vxm_file_open_if_there(const char *path, vxm_file *file, vxm_error *error)
{
    const int fd = open(path, FOR_READING), code = errno;
    if (fd >= 0)
        return vxm_file_adopt(fd, path, file, error);
    if ((code != ENOENT && code != ENOTDIR) || !*path || vxm_link_at(path).kind)
        return VXM_FAIL_SYSTEM(error, code, "%s: cannot open", path);
    return VXM_OK;
}

static vxm_status list(const char *folder, vxm_child_fn *take, void *user, vxm_error *error)
{
    DIR *listing = opendir(folder);
    int code = listing ? 0 : errno;
    while (listing) {
        errno = 0;
        const struct dirent *child = readdir(listing);
        code = child ? 0 : errno;
        if (!child || (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0 &&
                       take(child->d_name, user)))
            break;
    }
    if (listing)
        closedir(listing);
    return code ? VXM_FAIL_SYSTEM(error, code, "%s: cannot list", folder) : VXM_OK;
}

typedef struct visitor {
    vxm_entry_fn *take;
    void *user;
} visitor;

static bool visit(const char *path, const struct stat *facts, void *user)
{
    const visitor *self = user;
    const vxm_entry entry = entry_of(facts);
    return self->take(path, &entry, self->user);
}

static vxm_status walk(const char *folder, vxm_entry_fn *take, void *user, vxm_error *error)
{
    vxm_walk(folder, visit, &(visitor){take, user});
    return VXM_OK;
}

const vxm_storage_ops vxm_local_storage = {look_up, open_file, list, walk};

static int stops_glob(const char *folder, int code)
{
    return code != ENOENT && code != ENOTDIR;
}

static int stops_lenient_glob(const char *folder, int code)
{
    return vxm_is_deferrable(code);
}

vxm_status vxm_glob(const char *pattern, bool is_strict, vxm_strings *paths, vxm_error *error)
{
    glob_t found = {0};
    const int code =
        glob(pattern, GLOB_NOSORT, is_strict ? stops_glob : stops_lenient_glob, &found);
    vxm_status status = VXM_OK;
    if (code == GLOB_NOSPACE)
        status = VXM_FAIL_MEMORY(error);
    else if (code != 0 && code != GLOB_NOMATCH)
        status = vxm_is_deferrable(errno)
                     ? VXM_FAIL_SYSTEM(error, errno, "%s: cannot list", pattern)
                     : VXM_FAIL(error, VXM_ERROR_IO,
                                "%s: a folder on the way cannot be listed: check its permissions",
                                pattern);
    for (size_t i = 0; status == VXM_OK && i < found.gl_pathc; i++)
        status = vxm_strings_add(paths, error, "%s", found.gl_pathv[i]);
    globfree(&found);
    return status;
}

vxm_path vxm_real_name(const char *folder)
{
    vxm_path real;
    if (!vxm_is_url(folder) && realpath(folder, real.text))
        return real;
    real = vxm_path_join(folder, "");
    if (vxm_is_url(folder))
        vxm_redact(real.text);
    else
        vxm_note_failed_read(folder);
    return real;
}

vxm_status vxm_is_name_taken(const char *name, bool *is_taken, vxm_error *error)
{
    struct stat facts;
    *is_taken = vxm_lstat(name, &facts) == 0;
    return *is_taken || errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
}

vxm_status vxm_remove_entry(const char *path, vxm_error *error)
{
    return remove(path) == 0 || errno == ENOENT || errno == ENAMETOOLONG
               ? VXM_OK
               : VXM_FAIL_WRITE(error, errno, path);
}

vxm_status vxm_rename_entry(const char *from, const char *to, const char *name, vxm_error *error)
{
    return rename(from, to) == 0 ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
}

vxm_status vxm_rename_if_there(const char *from, const char *to, const char *name, bool *moved,
                               vxm_error *error)
{
    const bool is_done = rename(from, to) == 0;
    if (moved)
        *moved = is_done;
    return is_done || errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
}
