/* Opening an output, and what its name alone tells. */
#ifndef VXM_IO_OUTPUT_OUTPUT_H
#define VXM_IO_OUTPUT_OUTPUT_H

#include "io/layout/name_pattern.h"
#include "io/layout/writer.h"

/* An output's name, taken apart. */
typedef struct vxm_output_name {
    char *file;                       /* as it was given */
    const char *part;                 /* what followed ::, or empty */
    vxm_name_pattern pattern, within; /* of the two */
} vxm_output_name;

/* Clear it after a failure too. */
vxm_status vxm_output_name_parse(const char *name, vxm_output_name *parsed, vxm_error *error);
void vxm_output_name_clear(vxm_output_name *parsed);

/* Checks what needs no image: the format that the name asks for, its fields, the compression. */
vxm_status vxm_output_check(const char *path, const char *compress, const char *version,
                            vxm_error *error);
/* Fails if the format that the name asks for has no levels or chunks to set, as a table has none.
 */
vxm_status vxm_check_layout(const char *path, const vxm_layout_options *layout, vxm_error *error);
/* Whether the name's extension is that of a format for images. */
bool vxm_is_image_name(const char *path);
/* Whether it is that of a format whose files hold several things by name. */
bool vxm_holds_parts(const char *path);
/* Whether it is that of a series or a store, whose writer has a journal. */
bool vxm_grows_in_folder(const char *path);
/* Where the image called `name` goes if the output is a file that holds several; otherwise `path`
 * is NULL. The caller frees it. */
vxm_status vxm_name_within(const char *output, const char *name, char **path, vxm_error *error);
vxm_status vxm_writer_open(const vxm_output_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error);

#endif
