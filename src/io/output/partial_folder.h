/* The folder NAME.partial, in which the files of a series wait until all are complete. */
#ifndef VXM_IO_OUTPUT_PARTIAL_FOLDER_H
#define VXM_IO_OUTPUT_PARTIAL_FOLDER_H

#include "io/layout/name_pattern.h"
#include "io/layout/writer.h"
#include "io/storage/folder_lock.h"
#include "io/storage/journal.h"

/* Gives the final name of a file of the series. It cannot fail, since undoing a failure needs it.
 */
typedef vxm_path (*vxm_final_name_fn)(const void *user, int64_t index);

/* Start with the first three set, and the rest zero. */
typedef struct vxm_partial_folder {
    int64_t count; /* of files */
    vxm_final_name_fn final_name;
    const void *user;

    char *path;
    bool has_subfolders; /* a field stands in the name of a folder */
    vxm_folder_lock lock;
    vxm_strings older; /* the frames of an earlier output, which this one replaces */
    const char *part;  /* the request's */
    vxm_strings made_folders;
    const vxm_resumption *job;
    vxm_journal *journal;
    bool continues;   /* what an earlier run began */
    bool is_finished; /* by this run or an earlier one */
} vxm_partial_folder;

/* Fills in the folder and the paths of `listing`. */
vxm_status vxm_partial_folder_open(vxm_partial_folder *folder, const vxm_name_pattern *pattern,
                                   const vxm_output_request *request, vxm_journal_request listing,
                                   vxm_strings *warnings, vxm_error *error);
/* The caller frees `path`, also after a failure. An index below 0 is for a trial. */
vxm_status vxm_partial_folder_add(const vxm_partial_folder *folder, int64_t index, const char *name,
                                  char **path, vxm_file *file, vxm_error *error);
/* The stages of a commit, as in vxm_naming_ops. `name` is the series, for messages. */
vxm_status vxm_partial_folder_sync(vxm_partial_folder *folder, const char *name,
                                   const vxm_threads *threads, vxm_error *error);
vxm_status vxm_partial_folder_check(vxm_partial_folder *folder, const vxm_threads *threads,
                                    vxm_error *error);
vxm_status vxm_partial_folder_publish(vxm_partial_folder *folder, const char *name,
                                      vxm_error *error);
bool vxm_partial_folder_withdraw(vxm_partial_folder *folder, const char *name);
/* Removes the folder, unless it holds something to resume. */
void vxm_partial_folder_close(vxm_partial_folder *folder);

#endif
