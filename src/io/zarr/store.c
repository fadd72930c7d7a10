/* Putting a store in place, and an older one out of the way. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "io/probe.h"
#include "io/zarr/zarr.h"

typedef bool visit_fn(const char *path, bool is_folder, const void *user);

/* Visits all below the folder, contents first, and follows no link. Stops at a true answer. */
static bool walk(const char *folder, visit_fn *visit, const void *user)
{
    DIR *listing = vxm_opendir(folder);
    bool stop = false;
    for (const struct dirent *entry; listing && !stop && (entry = vxm_readdir(listing, folder));) {
        const vxm_path path = vxm_path_join(folder, entry->d_name);
        struct stat facts;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            vxm_lstat(path.text, &facts) != 0)
            continue;
        stop = (S_ISDIR(facts.st_mode) && walk(path.text, visit, user)) ||
               visit(path.text, S_ISDIR(facts.st_mode), user);
    }
    if (listing)
        closedir(listing);
    return stop;
}

static bool remove_entry(const char *path, bool is_folder, const void *user)
{
    (void)remove(path);
    return false;
}

static bool is_input(const char *path, bool is_folder, const void *output)
{
    return !is_folder && vxm_is_input(output, path);
}

static bool is_foreign(const char *path, bool is_folder, const void *user)
{
    const char *name = strrchr(path, '/') + 1;
    return *name != '.' && name[strspn(name, "c0123456789")] && strcmp(name, "zarr.json") != 0;
}

static vxm_path partial_path(const char *name)
{
    vxm_path path;
    snprintf(path.text, sizeof path.text, "%s.partial", name);
    return path;
}

static vxm_status check_older(const char *name, bool overwrite, vxm_error *error)
{
    struct stat facts;
    if (vxm_lstat(name, &facts) != 0)
        return errno == ENOENT ? VXM_OK : VXM_FAIL_WRITE(error, errno, name);
    if (!vxm_zarr_marker(name))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: exists and is not a Zarr store, so it is never replaced: choose another name",
            name);
    return overwrite ? VXM_OK : VXM_FAIL_EXISTS(error, name);
}

vxm_status vxm_zarr_check_target(const vxm_file_request *request, const vxm_output_request *output,
                                 vxm_strings *warnings, vxm_error *error)
{
    const vxm_path partial = partial_path(request->name);
    if (walk(request->name, is_input, output) || walk(partial.text, is_input, output))
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: the output is also an input, or holds one: choose another name",
                        request->name);
    if (!vxm_zarr_marker(partial.text) && walk(partial.text, is_foreign, NULL))
        return VXM_FAIL(
            error, VXM_ERROR_IO,
            "%s: the output grows under this name, but other files lie there: move them",
            partial.text);
    return check_older(request->name, request->overwrite, error);
}

vxm_status vxm_partial_store_open(vxm_partial_store *store, const char *name, vxm_error *error)
{
    store->path = partial_path(name);
    VXM_TRY(vxm_make_folders(store->path.text, name, &store->made_folders, error));
    store->fd = open(store->path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (store->fd < 0)
        return VXM_FAIL_WRITE(error, errno, store->path.text);
    if (flock(store->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(store->fd);
        vxm_strings_clear(&store->made_folders);
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: another job is writing this store: wait for it or choose another name",
                        name);
    }
    store->claimed = true;
    /* What a killed job left. */
    walk(store->path.text, remove_entry, NULL);
    return VXM_OK;
}

/* Returns 0 or an errno value. The older store ends up under our partial name. */
static int exchange(const char *partial, const char *name)
{
    if (renameat2(AT_FDCWD, partial, AT_FDCWD, name, RENAME_EXCHANGE) == 0)
        return 0;
    /* Network file systems cannot do that in one step. */
    vxm_path aside;
    snprintf(aside.text, sizeof aside.text, "%s.replaced-%d", name, (int)getpid());
    if (rename(name, aside.text) != 0)
        return errno;
    const int code = rename(partial, name) == 0 ? 0 : errno;
    (void)rename(aside.text, code ? name : partial);
    return code;
}

vxm_status vxm_partial_store_publish(vxm_partial_store *store, const char *name, bool overwrite,
                                     vxm_error *error)
{
    VXM_TRY(check_older(name, overwrite, error));
    const bool replaces = vxm_zarr_marker(name) != NULL;
    VXM_TRY(vxm_mishap_or(VXM_OK, error));
    const int code = replaces                              ? exchange(store->path.text, name)
                     : rename(store->path.text, name) == 0 ? 0
                                                           : errno;
    if (code)
        return VXM_FAIL_WRITE(error, code, name);
    if (!replaces)
        *store->path.text = '\0';
    vxm_strings_clear(&store->made_folders);
    return VXM_OK;
}

void vxm_partial_store_close(vxm_partial_store *store)
{
    if (store->claimed) {
        /* If a link was replaced, only that goes. */
        if (*store->path.text && unlink(store->path.text) != 0) {
            walk(store->path.text, remove_entry, NULL);
            rmdir(store->path.text);
        }
        close(store->fd);
    }
    vxm_remove_folders(&store->made_folders);
}
