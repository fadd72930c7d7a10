/* Giving the outputs of a job their names: all of them, or none. */
#ifndef VXM_IO_LAYOUT_COMMIT_H
#define VXM_IO_LAYOUT_COMMIT_H

#include "io/layout/writer.h"

typedef struct vxm_naming vxm_naming;

/* The stages of a commit. Every output is through one stage before any output enters the next. An
 * older output that has been replaced is kept until the writer is closed. */
typedef struct vxm_naming_ops {
    /* Completes the content under its partial name, and syncs it. */
    vxm_status (*finish)(vxm_naming *naming, const vxm_threads *threads, vxm_error *error);
    /* Does the work that depends on what now has the name, and fails if that must stay. */
    vxm_status (*prepare)(vxm_naming *naming, const vxm_threads *threads, vxm_error *error);
    /* Gives the output its name. After a failure the older output is back in place. */
    vxm_status (*publish)(vxm_naming *naming, vxm_error *error);
    /* Undoes `publish`. False if the system does not let it. */
    bool (*withdraw)(vxm_naming *naming);
} vxm_naming_ops;

struct vxm_naming {
    const vxm_naming_ops *ops;
    void *owner;
    const char *name; /* for messages */
    /* The canonical path, if other outputs and other jobs may add to the same file; else NULL. */
    char *shared_file;
    /* Set by vxm_commit_together. Shared files come first, sorted by path, so that the outputs in
     * one file are neighbours and all jobs lock files in the same order. */
    vxm_naming *next;
};

/* Completes all the writers, and only then gives each its name. If that fails, those that have got
 * theirs are withdrawn. Entries may be NULL. The caller closes the writers, the last one first. */
vxm_status vxm_commit_together(vxm_writer *const *writers, size_t count, const vxm_threads *threads,
                               vxm_error *error);

#endif
