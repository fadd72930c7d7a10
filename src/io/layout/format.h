/* What a file format provides. A format deals with one file; names, series and temporary files are
 * handled for all of them alike. */
#ifndef VXM_IO_LAYOUT_FORMAT_H
#define VXM_IO_LAYOUT_FORMAT_H

#include <string.h>

#include "io/codec/compression.h"
#include "io/layout/reading.h"
#include "io/layout/writer.h"
#include "io/storage/pending.h"

/* The dataset of an image whose name has no part after ::. */
#define VXM_DEFAULT_PART "data"

typedef struct vxm_format vxm_format;

typedef struct vxm_opened_file {
    vxm_reading reading; /* set, like `format`, before the format's `open` is called */
    const vxm_format *format;
    vxm_reader *reader;
    vxm_file *file;     /* the reader's only one, which may be suspended while it rests; or NULL */
    bool holds_no_file; /* at rest it is only a description, which a series may keep */
} vxm_opened_file;

/* Takes over `file`, also on failure. `part` is what followed :: in the name, or empty. */
typedef vxm_status vxm_open_fn(vxm_file *file, const char *part, vxm_strings *warnings,
                               vxm_opened_file *opened, vxm_error *error);
/* Opens several files as one image. `name` stands for them in messages. */
typedef vxm_status vxm_open_together_fn(const char *name, const vxm_strings *paths,
                                        const char *part, vxm_strings *warnings,
                                        vxm_reader **reader, vxm_error *error);
/* Takes over the empty `file`, also on failure. The writer's commit completes and closes it. */
typedef vxm_status vxm_create_fn(vxm_file *file, const vxm_file_request *request,
                                 vxm_strings *warnings, vxm_writer **writer, vxm_error *error);

typedef struct vxm_format_ops {
    vxm_open_fn *open;
    vxm_create_fn *create; /* for a format that is a folder, `file` is NULL */
    /* The rest may be NULL. A format that has neither of these two takes no compression. */
    const vxm_compression *compressions;
    vxm_status (*check_compression)(const char *compress, vxm_error *error);
    /* Whether a file of this name can have a pyramid. */
    bool (*holds_levels)(const char *name);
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
    vxm_open_together_fn *open_together; /* replaces `open` if the format `is_gathered` */
    /* How many files of a series are best opened at once, if not one. */
    int (*opens_at_once)(void);
} vxm_format_ops;

struct vxm_format {
    const char *title;
    const char *const *extensions; /* NULL-terminated */
    /* Whether a file is of this format. `start` is its first VXM_PROBED_BYTES, or all of it. */
    bool (*probe)(const vxm_file *file, const unsigned char *start, int64_t length);
    const vxm_format_ops *ops; /* NULL in a build that lacks `package` */
    const char *package;
    const char *const *versions; /* that can be asked for; NULL-terminated, or NULL */
    bool is_folder, may_be_gzipped, is_read_only;
    bool is_gathered;               /* see formats/gather.h */
    bool reads_pages;               /* heeds vxm_reading's `pages` */
    bool reads_parts, writes_parts; /* after :: in a name */
};

enum { VXM_PROBED_BYTES = 1024 };

#define VXM_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* For a probe: whether the string literal `magic` lies at that offset of `start`. */
#define VXM_HOLDS(at, magic) \
    (length >= (at) + (int64_t)sizeof(magic) - 1 && !memcmp(start + (at), magic, sizeof(magic) - 1))

#endif
