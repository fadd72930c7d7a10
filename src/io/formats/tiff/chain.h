/* A file's chain of directories, followed without libtiff: that reads every tag on the way, and the
 * description that each file of a set repeats may be larger than its voxels. */
#ifndef VXM_IO_FORMATS_TIFF_CHAIN_H
#define VXM_IO_FORMATS_TIFF_CHAIN_H

#include "io/codec/stored.h"
#include "io/storage/file.h"

typedef struct vxm_tiff_span {
    int64_t at, bytes;
} vxm_tiff_span;

/* Start from {0}; the caller frees the offsets, also after a failure. */
typedef struct vxm_tiff_chain {
    int64_t *offsets;
    int64_t count;
} vxm_tiff_chain;

bool vxm_tiff_has_header(const vxm_file *file);
/* The first one of the first directory; it has no bytes if there is none. */
vxm_status vxm_tiff_find_description(const vxm_file *file, vxm_tiff_span *description,
                                     vxm_error *error);
/* Stops before a directory that is cut short or was never written. */
vxm_status vxm_tiff_follow_chain(const vxm_file *file, vxm_tiff_chain *chain, vxm_error *error);

#endif
