#include "io/storage/folder_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <unistd.h>

vxm_status vxm_claim_folder(const char *folder, const char *name, const char *what,
                            vxm_strings *made_folders, vxm_folder_lock *lock, vxm_error *error)
{
    vxm_path parent = vxm_path_join(folder, "");
    VXM_TRY(vxm_make_synced_folders(dirname(parent.text), name, made_folders, error));
    VXM_TRY(vxm_make_folders(folder, name, made_folders, error));
    lock->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (lock->descriptor < 0)
        return VXM_FAIL_WRITE(error, errno, folder);
    if (flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
        lock->is_held = true;
        return VXM_OK;
    }
    close(lock->descriptor);
    vxm_strings_clear(made_folders);
    return VXM_FAIL(error, VXM_ERROR_IO,
                    "%s: another job is writing this %s: wait for it or choose another name", name,
                    what);
}

void vxm_release_folder(vxm_folder_lock *lock)
{
    if (lock->is_held)
        close(lock->descriptor);
    lock->is_held = false;
}

bool vxm_folder_is_at(const vxm_folder_lock *lock, const char *path)
{
    return vxm_is_at(lock->descriptor, path);
}

vxm_status vxm_check_folder_room(const vxm_folder_lock *lock, const char *name, int64_t bytes,
                                 vxm_error *error)
{
    return lock->is_held ? vxm_check_room(lock->descriptor, name, bytes, error) : VXM_OK;
}

bool vxm_is_of_another_user(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0 && facts.st_uid != geteuid();
}
