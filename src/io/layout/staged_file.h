/* An output that is one file, from its creation under a partial name to its commit. */
#ifndef VXM_IO_LAYOUT_STAGED_FILE_H
#define VXM_IO_LAYOUT_STAGED_FILE_H

#include "io/layout/commit.h"
#include "io/layout/format.h"
#include "io/storage/partial_file.h"

/* Start from {0}. It is the `owner` of its naming. */
typedef struct vxm_staged_file {
    vxm_naming naming;
    const vxm_file_request *request;
    vxm_partial_file partial;
    vxm_writer *content; /* NULL if the caller completes the file before the commit */
    vxm_strings made_folders;

    /* For formats with naming operations of their own. */
    vxm_partial_file companion; /* NIfTI's sidecar, or the copy of an HDF5 file */
    bool is_set_aside[2];       /* the older NIfTI image, and its sidecar */
    vxm_file locked;            /* the HDF5 file that is added to */
    bool is_prepared;           /* for the HDF5 file that has the name now */
    bool is_new;                /* nothing had the name then */
    bool follows;               /* an earlier output in the same HDF5 file publishes this one */
    bool is_merged;             /* into the partial file of that output */
} vxm_staged_file;

/* Creates the empty `file`. `ops` is the format's `naming`, which may be NULL. The request
 * outlives the staged file. Close it after a failure too. */
vxm_status vxm_staged_file_create(vxm_staged_file *staged, const vxm_file_request *request,
                                  const vxm_naming_ops *ops, vxm_file *file, vxm_error *error);
/* After the commit: removes the older file, and gives up the locks. */
void vxm_staged_file_release(vxm_staged_file *staged);
/* Does that unless it is done, and closes `content` too. */
void vxm_staged_file_close(vxm_staged_file *staged);

/* The stages for a plain file, on which other formats build. */
vxm_status vxm_staged_file_finish(vxm_naming *naming, const vxm_threads *threads, vxm_error *error);
vxm_status vxm_staged_file_prepare(vxm_naming *naming, const vxm_threads *threads,
                                   vxm_error *error);

#endif
