/* Keeps the library inside the working folder. Names come from inputs in many encodings, so it is
 * the calls that are guarded: the build renames the library's own to these. */
#ifndef FUZZ_CONFINEMENT_H
#define FUZZ_CONFINEMENT_H

#include <curl/curl.h>
#include <dirent.h>
#include <glob.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

bool stays_inside(const char *path);

/* For these, nothing outside exists. */
int confined_open(const char *path, int flags, ...);
int confined_stat(const char *path, struct stat *facts);
int confined_lstat(const char *path, struct stat *facts);
FILE *confined_fopen(const char *path, const char *mode);
DIR *confined_opendir(const char *path);
int confined_glob(const char *pattern, int flags, int (*stops)(const char *, int), glob_t *found);
/* No program exists, so no reader plug-in starts. */
int confined_posix_spawnp(pid_t *process, const char *program,
                          const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const *words,
                          char *const *settings);
CURLMcode confined_curl_multi_add_handle(CURLM *multi, CURL *request);

#endif
