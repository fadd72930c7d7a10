/* Files that list inputs, one a line. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/storage/storage.h"

static char *trimmed_and_unquoted(char *line)
{
    while (vxm_blank_length(line))
        line += vxm_blank_length(line);
    char *end = line;
    for (char *at = line; *at;) {
        const size_t blank = vxm_blank_length(at);
        at += blank ? blank : 1;
        if (!blank)
            end = at;
    }
    if (end - line >= 2 && (*line == '"' || *line == '\'') && end[-1] == *line) {
        line++;
        end--;
    }
    *end = '\0';
    return line;
}

static bool names_something(const char *name, bool as_pattern)
{
    char *path, *part;
    if (vxm_split_name(name, &path, &part, NULL) != VXM_OK)
        return false;
    vxm_strings found = {0};
    if (as_pattern)
        (void)vxm_glob(path, true, &found, NULL);
    const bool matches = as_pattern ? found.count > 0 : vxm_link_at(path).kind != VXM_ABSENT;
    vxm_strings_clear(&found);
    free(path);
    free(part);
    return matches;
}

/* Looks beside the list, and then in the working folder. Leaves `*path` NULL if it is in neither.
 */
static vxm_status locate(const char *list, const char *name, char **path, vxm_error *error)
{
    const char *slash = strrchr(list, '/');
    const int folder_length = slash && *name != '/' ? (int)(slash + 1 - list) : 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        vxm_text text = {0};
        vxm_text_add(&text, "%.*s%s", attempt % 2 ? 0 : folder_length, list, name);
        VXM_TRY(vxm_text_finish(&text, path, error));
        if (names_something(*path, attempt >= 2))
            return VXM_OK;
        free(*path);
        *path = NULL;
    }
    return VXM_OK;
}

static vxm_status take_line(const char *list, size_t line, char *name, vxm_listed_fn take,
                            void *user, vxm_error *error)
{
    if (vxm_is_url(name))
        return take(user, name, line, true, error);
    char *path = NULL;
    VXM_TRY(locate(list, name, &path, error));
    if (!path && strchr(name, '\\')) {
        for (char *c = strchr(name, '\\'); c; c = strchr(c, '\\'))
            *c = '/';
        VXM_TRY(locate(list, name, &path, error));
    }
    const vxm_status status = take(user, path ? path : name, line, path != NULL, error);
    free(path);
    return status;
}

static bool is_comment(const char *list, const char *name)
{
    char *path = NULL;
    const bool comment = *name == '#' && locate(list, name, &path, NULL) == VXM_OK && !path;
    free(path);
    return comment;
}

vxm_status vxm_read_list(const char *path, vxm_listed_fn take, void *user, vxm_error *error)
{
    VXM_REQUIRE(path && take, error);
    char *text = NULL;
    VXM_TRY(vxm_read_text_file(path, &text, error));
    vxm_status status = VXM_OK;
    bool empty = true;
    char *rest = text;
    for (size_t line = 1; rest && status == VXM_OK; line++) {
        char *name = trimmed_and_unquoted(strsep(&rest, "\n"));
        if (*name && !is_comment(path, name)) {
            status = take_line(path, line, name, take, user, error);
            empty = false;
        }
    }
    free(text);
    if (empty)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s: the list is empty: give one path a line", path);
    return status;
}
