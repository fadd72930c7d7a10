/* The lock on a folder in which a store or a series grows. */
#ifndef VXM_IO_STORAGE_FOLDER_LOCK_H
#define VXM_IO_STORAGE_FOLDER_LOCK_H

#include "io/storage/pending.h"

/* Start from {0}. */
typedef struct vxm_folder_lock {
    bool is_held;
    int descriptor;
} vxm_folder_lock;

/* Makes the folder, and takes its lock. `what` is "store" or "series". */
vxm_status vxm_claim_folder(const char *folder, const char *name, const char *what,
                            vxm_strings *made_folders, vxm_folder_lock *lock, vxm_error *error);
/* Does nothing unless the lock is held. */
void vxm_release_folder(vxm_folder_lock *lock);
/* Whether the locked folder still has that path. */
bool vxm_folder_is_at(const vxm_folder_lock *lock, const char *path);
/* As vxm_check_room. It passes unless the lock is held. */
vxm_status vxm_check_folder_room(const vxm_folder_lock *lock, const char *name, int64_t bytes,
                                 vxm_error *error);
/* Whether something of another user has that path. */
bool vxm_is_of_another_user(const char *path);

#endif
