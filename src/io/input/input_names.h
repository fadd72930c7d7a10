/* From what users type to a list of files. */
#ifndef VXM_IO_INPUT_INPUT_NAMES_H
#define VXM_IO_INPUT_INPUT_NAMES_H

#include "io/layout/reader.h"

/* Start from {0}; the caller clears both lists, also after a failure. */
typedef struct vxm_input_files {
    vxm_strings images; /* in order; at least one */
    vxm_strings lists;  /* the text files that named some of them */
    bool has_urls;
    /* Why the first folder or pattern that holds more than one series does so; or empty. */
    vxm_error mixture;
} vxm_input_files;

/* A part after :: goes to each file that its name stands for, and so do the `raw`, `pages` and
 * `missing` of `options`, which may be NULL. */
vxm_status vxm_expand_inputs(const char *const *names, size_t count,
                             const vxm_open_options *options, vxm_strings *warnings,
                             vxm_input_files *files, vxm_error *error);

#endif
