#include "io/storage/local_files.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

vxm_status vxm_follow_link(const char *name, vxm_path *target, vxm_error *error)
{
    struct stat facts;
    *target = vxm_path_join(name, "");
    if (lstat(name, &facts) != 0 || (S_ISLNK(facts.st_mode) && !realpath(name, target->text)))
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", name);
    return VXM_OK;
}

int64_t vxm_limit_for_open_files(int64_t more)
{
    DIR *listing = opendir("/proc/self/fd");
    while (listing && readdir(listing))
        more++;
    if (listing)
        closedir(listing);
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < (rlim_t)more ? more : 0;
}
