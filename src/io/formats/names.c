/* Names that point inside a file: file.h5::/path, and silx's file.h5?/path and
 * silx:file.h5?path=/path. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"
#include "io/storage/storage.h"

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
    const vxm_entry_kind found = vxm_entry_at(name).kind;
    /* A question mark may as well belong to a pattern, and two colons to a folder's name. */
    const bool splits = first == '?' ? (format && format->writes_parts) || found == VXM_FILE
                                     : format || found || *name == '@' || strpbrk(name, "*?[") ||
                                           !strchr(at + 1, '/');
    *at = first;
    return splits ? length : 0;
}

/* In a URL only :: starts a part. The query stays with the path, on whichever side of the part it
 * stands. */
static void split_url(const char *url, char **path, char **part)
{
    const char *rest = url + vxm_url_root_length(url), *colons = strstr(rest, "::");
    const char *mark = strchr(rest, '?');
    /* Two colons with a further parameter after them are of the query. */
    while (colons && mark && mark < colons && colons[2] != '/' && strchr(colons, '&') &&
           strchr(strchr(colons, '&'), '='))
        colons = strstr(colons + 1, "::");
    const char *end = strchr(rest, '\0'), *inside = colons ? colons + 2 : end;
    const char *query = colons && mark && mark > colons ? mark : end;
    const char *options = strstr(query, "::") ? strstr(query, "::") : end;
    if (asprintf(path, "%.*s%.*s", (int)((colons ? colons : end) - url), url,
                 (int)(options - query), query) < 0)
        *path = NULL;
    if (asprintf(part, "%.*s%s", (int)(query - inside), inside, options) < 0)
        *part = NULL;
}

static void split_path(const char *name, char **path, char **part)
{
    const bool whole = vxm_link_at(name).kind;
    if (!whole && !strncmp(name, "silx:", 5) && !vxm_is_url(name + 5))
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
}

vxm_status vxm_split_name(const char *name, char **path, char **part, vxm_error *error)
{
    VXM_REQUIRE(name && path && part, error);
    (vxm_is_url(name) ? split_url : split_path)(name, path, part);
    if (*path && *part)
        return VXM_OK;
    free(*path);
    free(*part);
    return VXM_FAIL_MEMORY(error);
}
