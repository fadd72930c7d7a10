/* The table of file formats. A format deals with one file; names, series and temporary files are
 * handled for all of them alike. */
#ifndef VXM_IO_FORMAT_H
#define VXM_IO_FORMAT_H

#include "io/compression.h"
#include "io/pending.h"
#include "io/reading.h"

/* The dataset of an image whose name has no part after ::. */
#define VXM_DEFAULT_PART "data"

typedef struct vxm_format vxm_format;

typedef struct vxm_opened_file {
    vxm_reading reading; /* set, like `format`, before the format's `open` is called */
    const vxm_format *format;
    vxm_reader *reader;
    vxm_file *file; /* the reader's only one, which may be suspended while it rests; or NULL */
} vxm_opened_file;

/* All of it outlives the writer that is made from it. */
typedef struct vxm_file_request {
    const char *name;     /* the final one */
    const char *path;     /* where it grows */
    const char *part;     /* what followed :: in the name, or empty */
    const char *folder;   /* for scratch files */
    const char *compress; /* "NAME" or "NAME:LEVEL", or empty for the format's default */
    const char *version;  /* one of the format's, or empty */
    const char *pipeline;
    const char *rescale, *found; /* the texts of io/provenance.h; either may be empty */
    bool overwrite;
    vxm_image_info info;
    const vxm_metadata *metadata;
    const int *image_keys; /* NULL unless it is to be NXtomo */
    vxm_resumption resumption;
} vxm_file_request;

static inline vxm_objects vxm_objects_of(const vxm_file_request *request)
{
    return request->metadata ? request->metadata->objects : VXM_NO_OBJECTS;
}

/* Takes over `file`, also on failure. `part` is what followed :: in the name, or empty. */
typedef vxm_status vxm_open_fn(vxm_file *file, const char *part, vxm_strings *warnings,
                               vxm_opened_file *opened, vxm_error *error);
/* Takes over the empty `file`, also on failure. The writer's commit completes and closes it. */
typedef vxm_status vxm_create_fn(vxm_file *file, const vxm_file_request *request,
                                 vxm_strings *warnings, vxm_writer **writer, vxm_error *error);

typedef struct vxm_format_ops {
    vxm_open_fn *open;
    vxm_create_fn *create; /* for a format that is a folder, `file` is NULL */
    /* The rest may be NULL. A format that has neither of these two takes no compression. */
    const vxm_compression *compressions;
    vxm_status (*check_compression)(const char *compress, vxm_error *error);
    /* Except in a series, these replace vxm_check_replaceable and the commit of a plain file. */
    vxm_status (*check_target)(const vxm_file_request *request, const vxm_output_request *output,
                               vxm_strings *warnings, vxm_error *error);
    const struct vxm_naming_ops *naming;
    /* Stands in for vxm_find_marker and vxm_judge_marker, again except in a series. */
    vxm_status (*is_finished)(const vxm_file_request *request, bool *finished, vxm_error *error);
    /* A series replaces its older files whole: fails if this one holds more than `part`. */
    vxm_status (*check_older)(const char *name, const char *part, vxm_error *error);
    /* The name of the file that goes with an image; NULL if memory is short. The caller frees it.
     */
    char *(*sidecar_name)(const char *image);
    /* For a set whose files hold different images: the part that makes the file at `path` open
     * those in the files of `named` too, or NULL if it needs none. The caller frees it. */
    vxm_status (*part_covering)(const char *path, const vxm_reader *named, char **part,
                                vxm_error *error);
} vxm_format_ops;

struct vxm_format {
    const char *title;
    const char *const *extensions; /* NULL-terminated */
    bool (*recognises)(const unsigned char *start, int64_t length);
    const vxm_format_ops *ops; /* NULL in a build that lacks `package` */
    const char *package;
    const char *const *versions; /* that can be asked for; NULL-terminated, or NULL */
    bool is_folder, may_be_gzipped;
    bool reads_pages;               /* heeds vxm_reading's `pages` */
    bool reads_parts, writes_parts; /* after :: in a name */
};

extern const vxm_format_ops vxm_tiff_ops, vxm_hdf5_ops, vxm_zarr_ops, vxm_nifti_ops, vxm_png_ops,
    vxm_npy_ops, vxm_mrc_ops;
vxm_open_fn vxm_headerless_open, vxm_csv_open;

/* The format that the extension stands for, or NULL. */
const vxm_format *vxm_format_of_name(const char *path);
/* Whether the file starts as one of the formats does. */
bool vxm_looks_like_image(const char *path);
/* The file that makes the folder a Zarr array or group, or NULL. */
const char *vxm_zarr_marker(const char *folder);
/* Fails, naming the format and a converter, if the file is of a known one that we do not read. */
vxm_status vxm_refuse_foreign(const char *path, vxm_error *error);

/* Opens one file, or a part of it, as the format that its content shows. `warnings` may be NULL. */
vxm_status vxm_format_open(const char *name, vxm_strings *warnings, vxm_opened_file *opened,
                           vxm_error *error);
/* The format that an output's name asks for, if this build can write it in that way. */
vxm_status vxm_format_for_output(const char *path, const char *compress, const char *version,
                                 const vxm_format **format, vxm_error *error);

#endif
