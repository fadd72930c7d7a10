/* Telling whether two names mean the same file, when either may not exist yet. */
#ifndef CLI_PATHS_H
#define CLI_PATHS_H

#include <stdbool.h>

/* In a pattern, this stands for the number of a frame. */
#define PATH_FIELD "\001"

/* The absolute path, free of links, "." and ".."; or a URL without its secrets. The caller frees
 * it. */
char *path_resolve(const char *path);
/* The same for an output name, with PATH_FIELD for each field and doubled braces made single. */
char *path_pattern(const char *output);
/* Whether a pattern stands for this resolved path, or for some file of this other pattern. */
bool path_matches(const char *pattern, const char *path);

bool path_is_url(const char *path);
bool path_is_folder(const char *path);

#endif
