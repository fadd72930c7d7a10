/* The table of file formats. A format deals with one file; names, series and temporary files are
 * handled for all of them alike. */
#ifndef VXM_IO_FORMAT_H
#define VXM_IO_FORMAT_H

#include "io/file.h"

typedef struct vxm_format vxm_format;

typedef struct vxm_opened_file {
    const vxm_format *format;
    vxm_reader *reader;
    vxm_file_id id;
    vxm_file *file; /* the reader's; while that rests, it may be suspended */
} vxm_opened_file;

/* All of it outlives the writer that is made from it. */
typedef struct vxm_file_request {
    const char *name;     /* the final one, for messages */
    const char *folder;   /* for scratch files */
    const char *compress; /* "NAME" or "NAME:LEVEL" */
    const char *pipeline, *note;
    vxm_image_info info;
} vxm_file_request;

typedef struct vxm_format_ops {
    /* Takes over `file`, also on failure. */
    vxm_status (*open)(vxm_file *file, vxm_strings *warnings, vxm_opened_file *opened,
                       vxm_error *error);
    /* Frees what an idle reader keeps to speed up its next read. */
    void (*rest)(vxm_reader *reader);
    vxm_status (*check_compression)(const char *compress, vxm_error *error);
    /* Takes over the empty `file`, also on failure. The writer's commit completes and closes it. */
    vxm_status (*create)(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                         vxm_writer **writer, vxm_error *error);
} vxm_format_ops;

struct vxm_format {
    const char *title;
    const char *const *extensions; /* NULL-terminated */
    bool (*recognises)(const unsigned char *start, int64_t length);
    const vxm_format_ops *ops; /* NULL in a build that lacks `package` */
    const char *package;
};

extern const vxm_format_ops vxm_tiff_ops;

/* The format that the extension stands for, or NULL. */
const vxm_format *vxm_format_of_name(const char *path);
/* Whether the file starts as one of the formats does. */
bool vxm_looks_like_image(const char *path);

/* Opens one file as the format that its content shows. `warnings` may be NULL. */
vxm_status vxm_format_open(const char *path, vxm_strings *warnings, vxm_opened_file *opened,
                           vxm_error *error);
/* The format that an output's name asks for, if this build can write it with that compression. */
vxm_status vxm_format_for_output(const char *path, const char *compress, const vxm_format **format,
                                 vxm_error *error);

#endif
