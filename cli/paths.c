#include "paths.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "text.h"
#include "voxmill.h"

/* Appends one component, and frees the old path. The root is the empty string. */
static char *descend(char *folder, const char *name, int length)
{
    if (length == 0 || (length == 1 && name[0] == '.'))
        return folder;
    if (length == 2 && name[0] == '.' && name[1] == '.') {
        char *slash = strrchr(folder, '/');
        if (slash)
            *slash = '\0';
        return folder;
    }
    char *joined = text_format("%s/%.*s", folder, length, name);
    free(folder);
    struct stat file;
    char *target =
        lstat(joined, &file) == 0 && S_ISLNK(file.st_mode) ? realpath(joined, NULL) : NULL;
    if (!target)
        return joined;
    free(joined);
    if (!target[1])
        target[0] = '\0';
    return target;
}

bool path_is_url(const char *path)
{
    return !strncasecmp(path, "http://", 7) || !strncasecmp(path, "https://", 8) ||
           !strncasecmp(path, "s3://", 5);
}

char *path_resolve(const char *path)
{
    if (path_is_url(path)) {
        char *url = allocated(strdup(path));
        vxm_redact(url);
        if (url[strlen(url) - 1] == '/' && url[strlen(url) - 2] != '/')
            url[strlen(url) - 1] = '\0';
        return url;
    }
    char *resolved = path[0] == '/' ? NULL : realpath(".", NULL);
    if (!resolved || !resolved[1]) {
        free(resolved);
        resolved = allocated(strdup(""));
    }
    while (*path) {
        const int length = (int)strcspn(path, "/");
        resolved = descend(resolved, path, length);
        path += length + (path[length] == '/');
    }
    if (*resolved)
        return resolved;
    free(resolved);
    return allocated(strdup("/"));
}

char *path_pattern(const char *output)
{
    char *plain = allocated(strdup(output)), *end = plain;
    for (const char *c = output; *c; c++) {
        const char *field_end = *c == '{' ? strchr(c, '}') : NULL;
        if ((*c == '{' || *c == '}') && c[1] == *c) {
            *end++ = *c++;
        } else if (field_end) {
            *end++ = PATH_FIELD[0];
            c = field_end;
        } else {
            *end++ = *c;
        }
    }
    *end = '\0';
    char *pattern = path_resolve(plain);
    free(plain);
    return pattern;
}

bool path_matches(const char *pattern, const char *path)
{
    for (; *pattern != PATH_FIELD[0]; pattern++, path++)
        if (*pattern != *path || !*pattern)
            return *pattern == *path;
    while (isdigit((unsigned char)*path) || *path == PATH_FIELD[0])
        if (path_matches(pattern + 1, ++path))
            return true;
    return false;
}

bool path_is_folder(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}
