/* Names that point inside a file: file.h5::/path, and silx's file.h5?/path and
 * silx:file.h5?path=/path. */
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/storage/probe.h"

static bool exists(const char *path)
{
    struct stat facts;
    return vxm_lstat(path, &facts) == 0;
}

/* The length of the separator at `at`, if the text from `name` up to there can take one. */
static size_t separator_length(char *name, char *at)
{
    const size_t length = !strncmp(at, "::", 2)       ? 2
                          : !strncmp(at, "?/", 2)     ? 1
                          : !strncmp(at, "?path=", 6) ? 6
                                                      : 0;
    if (!length)
        return 0;
    const char first = *at;
    *at = '\0';
    const vxm_format *format = vxm_format_of_name(name);
    struct stat facts;
    const bool found = vxm_stat(name, &facts) == 0;
    /* A question mark may as well belong to a pattern, and two colons to a folder's name. */
    const bool splits =
        first == '?'
            ? (format && format->writes_parts) || (found && S_ISREG(facts.st_mode))
            : format || found || *name == '@' || strpbrk(name, "*?[") || !strchr(at + 1, '/');
    *at = first;
    return splits ? length : 0;
}

vxm_status vxm_split_name(const char *name, char **path, char **part, vxm_error *error)
{
    VXM_REQUIRE(name && path && part, error);
    const bool whole = exists(name);
    if (!whole && !strncmp(name, "silx:", 5))
        name += strncmp(name, "silx:///", 8) ? 5 : 7;
    *path = strdup(name);
    const char *inside = "";
    for (char *at = *path; at && *at && !whole; at++) {
        const size_t length = separator_length(*path, at);
        if (length) {
            inside = at + length;
            *at = '\0';
            break;
        }
    }
    *part = strdup(inside);
    if (*path && *part)
        return VXM_OK;
    free(*path);
    free(*part);
    return VXM_FAIL_MEMORY(error);
}
