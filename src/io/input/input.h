/* Opening an input, which is one file or a series. */
#ifndef VXM_IO_INPUT_INPUT_H
#define VXM_IO_INPUT_INPUT_H

#include "io/layout/reader.h"

/* Opens what the names stand for as one image. `join` is an axis letter, or 0 for the default.
 * Of `options`, which may be NULL, only `raw`, `pages` and `missing` are used. */
vxm_status vxm_reader_open(const char *const *names, size_t count, char join,
                           const vxm_open_options *options, vxm_strings *warnings,
                           vxm_reader **reader, vxm_error *error);

#endif
