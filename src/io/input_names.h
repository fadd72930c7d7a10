/* From what users type to a list of files. */
#ifndef VXM_IO_INPUT_NAMES_H
#define VXM_IO_INPUT_NAMES_H

#include "io/io.h"

/* Start from {0}; the caller clears both lists, also after a failure. */
typedef struct vxm_input_files {
    vxm_strings images; /* in order; at least one */
    vxm_strings lists;  /* the text files that named some of them */
    /* Why the first folder or pattern that holds more than one series does so; or empty. */
    vxm_error mixture;
} vxm_input_files;

/* A part after :: goes to each file that its name stands for, and so do the `raw`, `pages` and
 * `missing` of `options`, which may be NULL. */
vxm_status vxm_expand_inputs(const char *const *names, size_t count,
                             const vxm_open_options *options, vxm_strings *warnings,
                             vxm_input_files *files, vxm_error *error);

/* Sorts the names from `first` on so that 9 comes before 10, whatever the case or zero padding. */
void vxm_sort_naturally(vxm_strings *names, size_t first);
/* The same with signs, fractions and exponents, and with a name that lacks the number first. Fails
 * if the numbers can be read in two ways that give different orders. */
vxm_status vxm_sort_by_numbers(vxm_strings *names, size_t first, vxm_error *error);

#endif
