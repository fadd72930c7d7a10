/* The table of file formats, and finding the one for a file. */
#ifndef VXM_IO_FORMATS_REGISTRY_H
#define VXM_IO_FORMATS_REGISTRY_H

#include "io/layout/format.h"

/* The format that the extension stands for, or NULL. */
const vxm_format *vxm_format_of_name(const char *path);
/* The format that the file starts as, or NULL. */
const vxm_format *vxm_format_of_content(const char *path);
/* Whether the file starts as one of the formats does. */
bool vxm_looks_like_image(const char *path);
/* The file that makes the folder a Zarr array or group, or NULL. */
const char *vxm_zarr_marker(const char *folder);
/* Asks ahead of time for the files that the last would look for in a remote folder. */
void vxm_expect_zarr(const char *folder);
/* For a folder that seems to have no such file. The first fails if its server has refused to say,
 * and the second in any case. */
vxm_status vxm_check_unmarked(const char *folder, vxm_error *error);
vxm_status vxm_refuse_unmarked(const char *folder, vxm_error *error);
/* Fails, naming the format and a converter, if the file is of a known one that we do not read. */
vxm_status vxm_refuse_foreign(const char *path, vxm_error *error);

/* Opens one file, or a part of it, as the format that its content shows. `warnings` may be NULL. */
vxm_status vxm_format_open(const char *name, vxm_strings *warnings, vxm_opened_file *opened,
                           vxm_error *error);
/* Opens what vxm_gather_files found. `suffix` is all that followed ::, and loses its options. */
vxm_status vxm_format_open_gathered(const vxm_format *format, const char *name,
                                    const vxm_strings *files, char *suffix, vxm_strings *warnings,
                                    vxm_opened_file *opened, vxm_error *error);
/* The format that an output's name asks for, if this build can write it in that way. */
vxm_status vxm_format_for_output(const char *path, const char *compress, const char *version,
                                 const vxm_format **format, vxm_error *error);

#endif
