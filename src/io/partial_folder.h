/* The folder NAME.partial, in which the files of a series wait until all are complete. */
#ifndef VXM_IO_PARTIAL_FOLDER_H
#define VXM_IO_PARTIAL_FOLDER_H

#include "io/file.h"
#include "io/name_pattern.h"

/* Start from {0}. */
typedef struct vxm_partial_folder {
    char *path;
    bool claimed;
    int fd;            /* once claimed; holds the lock */
    vxm_strings older; /* the frames of an earlier output, which this one replaces */
    const char *part;  /* the request's */
    vxm_strings made_folders;
} vxm_partial_folder;

/* Gives the final name of a file of the series. The caller frees it. */
typedef vxm_status (*vxm_final_name_fn)(const void *user, int64_t index, char **name,
                                        vxm_error *error);

vxm_status vxm_partial_folder_open(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                                   const vxm_output_request *request, vxm_error *error);
/* The caller frees `path`, also after a failure. */
vxm_status vxm_partial_folder_add(const vxm_partial_folder *folder, int64_t index, const char *name,
                                  char **path, vxm_file *file, vxm_error *error);
/* Swaps the older frames for files 0 to count - 1. After a failure they are back in place. */
vxm_status vxm_partial_folder_publish(vxm_partial_folder *folder, int64_t count,
                                      vxm_final_name_fn final_name, const void *user,
                                      vxm_error *error);
void vxm_partial_folder_close(vxm_partial_folder *folder);

#endif
