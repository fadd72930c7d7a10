#include "io/storage/probe.h"

#include <errno.h>

void vxm_note_failed_read(const char *path)
{
    const int code = errno;
    if (vxm_is_deferrable(code))
        vxm_set_system_message(NULL, code, "%s: cannot read", path);
    errno = code;
}

int vxm_stat(const char *path, struct stat *facts)
{
    const int result = stat(path, facts);
    if (result != 0)
        vxm_note_failed_read(path);
    return result;
}

int vxm_lstat(const char *path, struct stat *facts)
{
    const int result = lstat(path, facts);
    if (result != 0)
        vxm_note_failed_read(path);
    return result;
}

DIR *vxm_opendir(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        vxm_note_failed_read(folder);
    return listing;
}

const struct dirent *vxm_readdir(DIR *listing, const char *folder)
{
    errno = 0;
    const struct dirent *entry = readdir(listing);
    if (!entry)
        vxm_note_failed_read(folder);
    return entry;
}
