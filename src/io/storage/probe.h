/* For storage/ alone: the system's calls for seeing what is there. A failure that is no answer is
 * noted as a deferred error, so that within a watch a caller may take every failure as "nothing
 * there". */
#ifndef VXM_IO_STORAGE_PROBE_H
#define VXM_IO_STORAGE_PROBE_H

#include <dirent.h>
#include <sys/stat.h>

#include "base/deferred_error.h"

int vxm_stat(const char *path, struct stat *facts);
int vxm_lstat(const char *path, struct stat *facts);
DIR *vxm_opendir(const char *folder);
const struct dirent *vxm_readdir(DIR *listing, const char *folder);
/* For any other call on `path` that has just failed. Keeps errno. */
void vxm_note_failed_read(const char *path);

#endif
