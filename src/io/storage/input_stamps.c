#include "io/storage/input_stamps.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/arrays.h"
#include "io/storage/storage.h"

#define NS_PER_SECOND INT64_C(1000000000)

/* Takes over the path, which may be NULL. */
static vxm_status add(vxm_input_stamps *all, vxm_origin origin, vxm_error *error)
{
    vxm_origin *each = VXM_GROWN(all->each, all->count);
    if (each)
        all->each = each;
    if (!each || !origin.path) {
        free(origin.path);
        return VXM_FAIL_MEMORY(error);
    }
    each[all->count++] = origin;
    return VXM_OK;
}

vxm_status vxm_input_stamps_add(vxm_input_stamps *all, const char *name, uint64_t fingerprint,
                                vxm_error *error)
{
    char here[PATH_MAX];
    struct stat same;
    vxm_origin origin = {.fingerprint = fingerprint};
    if (*name != '/' && !vxm_is_url(name) && getcwd(here, sizeof here)) {
        if (asprintf(&origin.path, "%s/%s", here, name) < 0)
            return VXM_FAIL_MEMORY(error);
        origin.name_at = strlen(here) + 1;
        /* The whole path may be too long, or lead through a folder that we may not enter. */
        if (stat(origin.path, &same) == 0)
            return add(all, origin, error);
        free(origin.path);
    }
    return add(all, (vxm_origin){strdup(name), 0, origin.fingerprint}, error);
}

vxm_status vxm_input_stamps_add_all(vxm_input_stamps *all, const vxm_input_stamps *more,
                                    vxm_error *error)
{
    for (size_t i = 0; i < more->count; i++) {
        vxm_origin copy = more->each[i];
        copy.path = strdup(copy.path);
        VXM_TRY(add(all, copy, error));
    }
    return VXM_OK;
}

vxm_status vxm_input_stamps_check(const vxm_input_stamps *all, vxm_error *error)
{
    for (size_t i = 0; i < all->count; i++) {
        const vxm_origin *origin = &all->each[i];
        const char *name = origin->path + origin->name_at;
        vxm_entry now;
        VXM_TRY(vxm_look_up(origin->path, &now, error));
        if (!now.kind)
            return VXM_FAIL_VANISHED(error, name);
        if (now.fingerprint != origin->fingerprint)
            return VXM_FAIL_CHANGED(error, name);
    }
    return VXM_OK;
}

void vxm_input_stamps_clear(vxm_input_stamps *all)
{
    while (all->count)
        free(all->each[--all->count].path);
    free(all->each);
    all->each = NULL;
}

static int64_t nanoseconds(struct timespec time)
{
    const int64_t most = INT64_MAX / NS_PER_SECOND - 1;
    return vxm_clamp(time.tv_sec, -most, most) * NS_PER_SECOND + time.tv_nsec;
}

int64_t vxm_time_in(const char *folder)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct stat facts;
    /* A file server's clock may be ahead of ours. */
    return vxm_max(nanoseconds(now), stat(folder, &facts) == 0 ? nanoseconds(facts.st_ctim) : 0);
}

/* An archive may set the first of these in the future, and chmod moves the second. */
int64_t vxm_time_of_change(const struct stat *file)
{
    return vxm_min(nanoseconds(file->st_mtim), nanoseconds(file->st_ctim));
}
