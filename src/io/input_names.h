/* From what users type to a list of files. */
#ifndef VXM_IO_INPUT_NAMES_H
#define VXM_IO_INPUT_NAMES_H

#include "io/io.h"

/* Start from {0}; the caller clears both, also after a failure. */
typedef struct vxm_input_files {
    vxm_strings images; /* in order; at least one */
    vxm_strings lists;  /* the text files that named some of them */
} vxm_input_files;

/* A part after :: goes to each file that its name stands for, and so do the `raw`, `pages` and
 * `missing` of `options`, which may be NULL. */
vxm_status vxm_expand_inputs(const char *const *names, size_t count,
                             const vxm_open_options *options, vxm_strings *warnings,
                             vxm_input_files *files, vxm_error *error);

/* Sorts the names from `first` on so that 9 comes before 10, whatever the case or zero padding. */
void vxm_sort_naturally(vxm_strings *names, size_t first);
/* Adds one warning if the numbers in sorted names skip some. */
vxm_status vxm_warn_of_gaps(const vxm_strings *names, vxm_strings *warnings, vxm_error *error);
/* Adds one warning if names such as t1_z9 and t2_z0 show that the files are not one run of frames.
 */
vxm_status vxm_warn_of_two_counters(const vxm_strings *names, char join, vxm_strings *warnings,
                                    vxm_error *error);

#endif
