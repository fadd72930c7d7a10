/* Finding the files of a format whose headers, not their names, say how they belong together. That
 * is DICOM, whose files often have no extension and lie in sub-folders, among others. */
#ifndef VXM_IO_FORMATS_GATHER_H
#define VXM_IO_FORMATS_GATHER_H

#include "io/layout/format.h"

/* If the file, folder or pattern `path` stands for such files, adds them to `files` and sets
 * `format`. Otherwise it sets that to NULL. */
vxm_status vxm_gather_files(const char *path, vxm_strings *files, const vxm_format **format,
                            vxm_error *error);

#endif
