/* The file NAME.voxmill-partial, in which an output grows until it gets its name. */
#ifndef VXM_IO_STORAGE_PARTIAL_FILE_H
#define VXM_IO_STORAGE_PARTIAL_FILE_H

#include "io/storage/pending.h"

/* Start from {0}. Its lock tells a running job's file from a killed job's. */
typedef struct vxm_partial_file {
    char *path; /* NULL if there is none */
    char *name; /* the final one */
    int lock;
    bool is_temporary; /* no other job can take its path */
    bool is_published;
    bool replaces, keeps_older; /* an older file of its name, and under vxm_aside_of */
} vxm_partial_file;

/* Removes what a job has left that was killed just after the output got its name. */
void vxm_remove_leftovers(const char *name, const char *part);
/* Creates NAME.voxmill-partial, in place of any that a killed job left, or else a temporary. If it
 * is to replace a file, only its owner can read it until it is synced. */
vxm_status vxm_partial_file_create(vxm_partial_file *partial, const char *folder, const char *name,
                                   const char *part, vxm_strings *made_folders, vxm_file *file,
                                   vxm_error *error);
/* Gives the complete file the permissions of any older one of its name, and syncs it. */
vxm_status vxm_partial_file_sync(vxm_partial_file *partial, vxm_error *error);
/* Renames the synced file, and syncs the name. */
vxm_status vxm_partial_file_publish(vxm_partial_file *partial, bool overwrite, vxm_error *error);
/* Undoes that, if it was done. False if the new file still has the name. */
bool vxm_partial_file_withdraw(vxm_partial_file *partial);
/* Removes the older file if this one is published, and otherwise this one. */
void vxm_partial_file_close(vxm_partial_file *partial);

#endif
