/* The options that say how a file is read. Each file's name carries them after its part, as in
 * "scan.h5::/entry/data::missing=fill", so that a series can reopen it and a job can identify it.
 */
#ifndef VXM_IO_LAYOUT_READING_H
#define VXM_IO_LAYOUT_READING_H

#include "base/text.h"

typedef struct vxm_reading {
    char pages[64];     /* the axes that a TIFF's pages stand for, slowest first; may be empty */
    bool fills_missing; /* frames that an HDF5 dataset lacks are read as its fill value */
} vxm_reading;

/* Starts the part of a name that describes a headerless file. */
#define VXM_RAW_PART "raw="

/* A "suffix" here is all that follows the first :: of a name: a part, options, or both. The caller
 * frees those that are returned. */

/* The suffix that stands for the `raw`, `pages` and `missing` of `options`, which may be NULL. */
vxm_status vxm_suffix_of_options(const vxm_open_options *options, char **suffix, vxm_error *error);
/* The suffix `own`, with the part and the options that it lacks taken from `defaults`. */
vxm_status vxm_merge_suffixes(const char *own, const char *defaults, char **suffix,
                              vxm_error *error);
/* Cuts the options off `suffix`, which leaves the part. If one is given twice, the first counts. */
vxm_status vxm_take_reading(char *suffix, vxm_reading *reading, vxm_error *error);

#endif
