/* Opening the files of a series in order, several at once if their format gains by that. */
#ifndef VXM_IO_FORMATS_SERIES_OPENER_H
#define VXM_IO_FORMATS_SERIES_OPENER_H

#include "io/layout/format.h"

/* Takes over the file, also on failure. `warnings` are those of this file alone. */
typedef vxm_status vxm_take_file_fn(void *user, size_t index, const vxm_opened_file *file,
                                    const vxm_strings *warnings, vxm_error *error);

/* Calls `take` on the calling thread, and stops at the first file that fails. */
vxm_status vxm_open_each(const vxm_strings *paths, vxm_take_file_fn *take, void *user,
                         vxm_error *error);

#endif
