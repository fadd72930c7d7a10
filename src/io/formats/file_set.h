/* Checking that a finished store or series still has all its files, at their sizes. */
#ifndef VXM_IO_FORMATS_FILE_SET_H
#define VXM_IO_FORMATS_FILE_SET_H

#include "io/storage/marker.h"
#include "io/storage/pending.h"

typedef struct vxm_file_set {
    int64_t count;
    vxm_path (*path_of)(const void *user, int64_t number);
    const void *user;
} vxm_file_set;

/* The hash of the files' sizes that goes into a marker; never 0. Fails if a file is missing. */
vxm_status vxm_hash_sizes(const vxm_file_set *files, const vxm_threads *threads, uint64_t *sizes,
                          vxm_error *error);

typedef struct vxm_finished_output {
    const char *name;    /* for messages */
    const char *carrier; /* the file that has the marker */
    vxm_file_set files;
    /* The image that the files make up together. If it is NULL, each file is an image, in which
     * `part` is what follows ::. */
    const char *store, *part;
} vxm_finished_output;

/* As vxm_judge_marker, and the files must be as they were when the marker was written. Fails if
 * they are not, unless the output is to be replaced. */
vxm_status vxm_judge_file_set(const vxm_finished_output *output, const vxm_resumption *job,
                              bool overwrite, bool *finished, vxm_error *error);

#endif
