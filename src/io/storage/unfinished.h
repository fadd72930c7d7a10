/* Keeping unfinished outputs from being read as whole ones. */
#ifndef VXM_IO_STORAGE_UNFINISHED_H
#define VXM_IO_STORAGE_UNFINISHED_H

#include "base/text.h"

/* The files of a series get their names one by one. Meanwhile a mark lies beside `partial`, the
 * folder that they come from. */
vxm_status vxm_mark_placing(const char *partial, const char *name, vxm_error *error);
bool vxm_is_placing(const char *partial);
vxm_status vxm_unmark_placing(const char *partial, vxm_error *error);

/* Fails if a path is where an output grows, or lies in there. */
vxm_status vxm_refuse_partial(const char *path, vxm_error *error);
/* Fails if the file is of a series that has got only some of its names. */
vxm_status vxm_refuse_half_placed(const char *path, vxm_error *error);

#endif
