#include "io/input_names.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "io/format.h"

static bool exists(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0;
}

static bool is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Hidden names cover .DS_Store, the ._ twins that macOS leaves, and our own unfinished outputs. */
static bool is_candidate(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (slash ? slash[1] : path[0]) != '.' && !is_folder(path);
}

/* Extensions decide, so that a damaged image is an error and a backup copy is no second frame.
 * Only where none has a known extension does content decide. */
static vxm_status keep_images(const char *name, vxm_strings *paths, size_t first,
                              vxm_strings *warnings, vxm_error *error)
{
    bool by_name = false, warned = false;
    for (size_t i = first; i < paths->count && !by_name; i++)
        by_name = vxm_format_of_name(paths->items[i]) && is_candidate(paths->items[i]);
    vxm_status status = VXM_OK;
    size_t kept = first;
    for (size_t i = first; i < paths->count; i++) {
        char *path = paths->items[i];
        const bool named = vxm_format_of_name(path) != NULL;
        const bool image = is_candidate(path) && (named || vxm_looks_like_image(path));
        if (image && named == by_name) {
            paths->items[kept++] = path;
            continue;
        }
        if (image && !warned) {
            status = vxm_strings_add(warnings, error,
                                     "%s: left out for its extension, though it holds an image: "
                                     "rename it if it belongs to the series",
                                     path);
            warned = true;
        }
        free(path);
    }
    paths->count = kept;
    if (kept == first)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: no image files found there: check the name (sub-folders are not "
                        "searched)",
                        name);
    vxm_sort_naturally(paths, first);
    return status;
}

static vxm_status add_folder(const char *folder, vxm_strings *paths, vxm_error *error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot list", folder);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    vxm_status status = VXM_OK;
    while (status == VXM_OK) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            status = errno ? VXM_FAIL_SYSTEM(error, errno, "%s: cannot list", folder) : VXM_OK;
            break;
        }
        status = vxm_strings_add(paths, error, "%s%s%s", folder, slash, entry->d_name);
    }
    closedir(listing);
    return status;
}

static int stops_glob(const char *folder, int code)
{
    return code != ENOENT && code != ENOTDIR;
}

static vxm_status add_matches(const char *pattern, vxm_strings *paths, vxm_error *error)
{
    glob_t found = {0};
    const int code = glob(pattern, GLOB_NOSORT, stops_glob, &found);
    vxm_status status = VXM_OK;
    if (code == GLOB_NOSPACE)
        status = VXM_FAIL_MEMORY(error);
    else if (code == GLOB_NOMATCH)
        status = VXM_FAIL(error, VXM_ERROR_IO, "%s: no file matches: check the pattern", pattern);
    else if (code != 0)
        status =
            VXM_FAIL(error, VXM_ERROR_IO,
                     "%s: a folder on the way cannot be listed: check its permissions", pattern);
    for (size_t i = 0; status == VXM_OK && i < found.gl_pathc; i++)
        status = vxm_strings_add(paths, error, "%s", found.gl_pathv[i]);
    globfree(&found);
    return status;
}

static bool is_pattern(const char *name)
{
    return strpbrk(name, "*?[") && !exists(name);
}

static vxm_status add_name(const char *name, vxm_strings *paths, vxm_strings *warnings,
                           vxm_error *error)
{
    const size_t first = paths->count;
    if (!*name)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "an input's name is empty: name a file");
    if (is_folder(name))
        VXM_TRY(add_folder(name, paths, error));
    else if (is_pattern(name))
        VXM_TRY(add_matches(name, paths, error));
    else
        return vxm_strings_add(paths, error, "%s", name);
    return keep_images(name, paths, first, warnings, error);
}

typedef struct listing {
    const char *list;
    vxm_strings *paths, *warnings;
} listing;

static vxm_status add_listed(void *user, const char *name, size_t line, int found, vxm_error *error)
{
    const listing *self = user;
    if (found)
        return add_name(name, self->paths, self->warnings, error);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: line %zu: no such file, '%s': give one path a line, absolute or relative "
                    "to the list",
                    self->list, line, name);
}

static vxm_status add_list(const char *list, vxm_input_files *files, vxm_strings *warnings,
                           vxm_error *error)
{
    VXM_TRY(vxm_strings_add(&files->lists, error, "%s", list));
    return vxm_read_list(list, add_listed, &(listing){list, &files->images, warnings}, error);
}

vxm_status vxm_expand_inputs(const char *const *names, size_t count, vxm_strings *warnings,
                             vxm_input_files *files, vxm_error *error)
{
    if (count == 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "no input: name a file, folder or pattern");
    for (size_t i = 0; i < count; i++) {
        if (names[i][0] == '@' && names[i][1] && !exists(names[i]))
            VXM_TRY(add_list(names[i] + 1, files, warnings, error));
        else
            VXM_TRY(add_name(names[i], &files->images, warnings, error));
    }
    if (files->lists.count)
        return VXM_OK;
    if (count > 1)
        vxm_sort_naturally(&files->images, 0);
    return vxm_warn_of_gaps(&files->images, warnings, error);
}
