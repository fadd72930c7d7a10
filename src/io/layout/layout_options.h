/* What --levels and --chunks ask of an output. */
#ifndef VXM_IO_LAYOUT_LAYOUT_OPTIONS_H
#define VXM_IO_LAYOUT_LAYOUT_OPTIONS_H

#include "base/image.h"

enum { VXM_AUTO_LEVELS = -1, VXM_MAX_LEVELS = 32 };

/* {0} if neither was given. */
typedef struct vxm_layout_options {
    int levels; /* with the full resolution, or VXM_AUTO_LEVELS; 0 for the default of the name */
    int chunk_count;
    int64_t chunk[VXM_MAX_AXES]; /* along the last axes of the file */
} vxm_layout_options;

/* Either text may be NULL. */
vxm_status vxm_parse_layout_options(const char *levels, const char *chunks,
                                    vxm_layout_options *options, vxm_error *error);
/* Their `levels`, or the default for an output of that name. */
int vxm_levels_asked(const vxm_layout_options *options, const char *name);
/* Leaves the hash alone for options that are the defaults of that name, since jobs of release 0.1.0
 * must keep their identity. */
uint64_t vxm_hash_layout_options(uint64_t hash, const vxm_layout_options *options,
                                 const char *name);

#endif
