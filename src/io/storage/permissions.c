#include "io/storage/permissions.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define POSIX_ACL "system.posix_acl_access"

/* Whether a call has failed, other than because the file system lacks the feature or the user the
 * right. */
static bool has_failed(ssize_t result)
{
    return result < 0 && errno != EPERM && errno != EACCES && errno != ENOTSUP && errno != ENOSYS &&
           errno != EINVAL && errno != ENODATA;
}

/* Removes the attribute from `path` if `older` lacks it, as when a folder has passed on its ACL. */
static vxm_status copy_attribute(const char *older, const char *path, const char *key,
                                 vxm_error *error)
{
    char *value = malloc(XATTR_SIZE_MAX);
    if (!value)
        return VXM_FAIL_MEMORY(error);
    const ssize_t size = getxattr(older, key, value, XATTR_SIZE_MAX);
    vxm_status status = VXM_OK;
    if (has_failed(size))
        status = VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", older);
    else if (has_failed(size < 0 ? removexattr(path, key)
                                 : setxattr(path, key, value, (size_t)size, 0)))
        status = VXM_FAIL_WRITE(error, errno, older);
    free(value);
    return status;
}

vxm_status vxm_copy_attributes(const char *older, const char *path, vxm_error *error)
{
    char *keys = malloc(XATTR_LIST_MAX);
    if (!keys)
        return VXM_FAIL_MEMORY(error);
    const ssize_t size = listxattr(older, keys, XATTR_LIST_MAX);
    vxm_status status =
        has_failed(size) ? VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", older) : VXM_OK;
    for (ssize_t at = 0; at < size && status == VXM_OK; at += (ssize_t)strlen(keys + at) + 1)
        if (strncmp(keys + at, "system.", strlen("system.")) != 0)
            status = copy_attribute(older, path, keys + at, error);
    free(keys);
    return status;
}

vxm_status vxm_copy_permissions(const char *older, const char *path, vxm_error *error)
{
    struct stat facts;
    if (stat(older, &facts) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG ||
                       errno == EACCES
                   ? VXM_OK
                   : VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", older);
    const bool is_folder = S_ISDIR(facts.st_mode);
    /* The job still has to remove its journal from a folder. */
    mode_t mode = is_folder ? (facts.st_mode & ALLPERMS) | S_IRWXU : facts.st_mode & ACCESSPERMS;
    if (chown(path, (uid_t)-1, facts.st_gid) == 0) {
        VXM_TRY(copy_attribute(older, path, POSIX_ACL, error));
        VXM_TRY(copy_attribute(older, path, "system.nfs4_acl", error));
    } else {
        /* The file stays in another group, whose members get no more than everyone had. */
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    }
    if (is_folder)
        VXM_TRY(copy_attribute(older, path, "system.posix_acl_default", error));
    if (has_failed(chmod(path, mode)) || has_failed(chown(path, facts.st_uid, (gid_t)-1)))
        return VXM_FAIL_WRITE(error, errno, older);
    return VXM_OK;
}

static bool lacks_acl(const char *path)
{
    return getxattr(path, POSIX_ACL, NULL, 0) < 0 && !has_failed(-1);
}

bool vxm_same_permissions(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_mode == b.st_mode &&
           a.st_uid == b.st_uid && a.st_gid == b.st_gid && lacks_acl(one) && lacks_acl(other);
}

vxm_status vxm_make_private(const char *folder, vxm_error *error)
{
    struct stat facts;
    if (stat(folder, &facts) != 0 || has_failed(chmod(folder, (facts.st_mode & S_ISGID) | S_IRWXU)))
        return VXM_FAIL_WRITE(error, errno, folder);
    return VXM_OK;
}
