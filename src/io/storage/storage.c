#include "io/storage/storage.h"

#include "io/storage/probe.h"

static vxm_entry look_up(int (*examine)(const char *, struct stat *), const char *name)
{
    struct stat facts;
    if (examine(name, &facts) != 0)
        return (vxm_entry){.kind = VXM_ABSENT};
    return (vxm_entry){S_ISREG(facts.st_mode) ? VXM_FILE : VXM_SPECIAL,
                       {facts.st_dev, facts.st_ino},
                       facts.st_size,
                       vxm_fingerprint(&facts)};
}

vxm_entry vxm_entry_at(const char *name)
{
    return look_up(vxm_stat, name);
}

vxm_entry vxm_link_at(const char *name)
{
    return look_up(vxm_lstat, name);
}
