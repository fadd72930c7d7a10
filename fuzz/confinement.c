#include "confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* The folder holds no links, so there is no other way out. */
bool stays_inside(const char *path)
{
    if (*path != '/' && !strstr(path, ".."))
        return true;
    errno = ENOENT;
    return false;
}

/* No target writes through the library, so there is no mode to pass on. */
int confined_open(const char *path, int flags, ...)
{
    return stays_inside(path) ? open(path, flags, 0600) : -1;
}

int confined_stat(const char *path, struct stat *facts)
{
    return stays_inside(path) ? stat(path, facts) : -1;
}

int confined_lstat(const char *path, struct stat *facts)
{
    return stays_inside(path) ? lstat(path, facts) : -1;
}

FILE *confined_fopen(const char *path, const char *mode)
{
    return stays_inside(path) ? fopen(path, mode) : NULL;
}

DIR *confined_opendir(const char *path)
{
    return stays_inside(path) ? opendir(path) : NULL;
}

/* Only a point that is spelt out matches the first one of "..", and a backslash can hide either
 * that or a slash. */
int confined_glob(const char *pattern, int flags, int (*stops)(const char *, int), glob_t *found)
{
    if (!stays_inside(pattern) || *pattern == '.' || strstr(pattern, "/.") || strchr(pattern, '\\'))
        return GLOB_NOMATCH;
    return glob(pattern, flags, stops, found);
}

int confined_posix_spawnp(pid_t *process, const char *program,
                          const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const *words,
                          char *const *settings)
{
    return ENOENT;
}

/* An input may spell a URL, which must not be fetched. */
CURLMcode confined_curl_multi_add_handle(CURLM *multi, CURL *request)
{
    curl_easy_setopt(request, CURLOPT_URL, "confined://nowhere");
    return curl_multi_add_handle(multi, request);
}
