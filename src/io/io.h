/* Files behind two verbs: read a box, write a box.
 *
 * Boxes and strides here follow the image's own axis order. Strides are in bytes, of any sign and
 * in any order; voxels in memory have the machine's byte order. `read` and `write` may be called
 * from several threads at once, and spread their work over the threads that they are given. */
#ifndef VXM_IO_IO_H
#define VXM_IO_IO_H

#include <sys/stat.h>

#include "base/found.h"
#include "base/hash.h"
#include "base/table.h"
#include "io/input_stamps.h"
#include "io/marker.h"
#include "io/metadata.h"

typedef struct vxm_reader vxm_reader;

typedef struct vxm_reader_ops {
    vxm_status (*read)(vxm_reader *reader, const vxm_box *box, void *data, const int64_t *strides,
                       const vxm_threads *threads, vxm_error *error);
    /* Frees the format's own; callers use vxm_reader_free. */
    void (*close)(vxm_reader *reader);
    /* Frees what an idle reader keeps to speed up its next read. May be NULL. */
    void (*rest)(vxm_reader *reader);
} vxm_reader_ops;

typedef struct vxm_file_id {
    dev_t device;
    ino_t inode;
} vxm_file_id;

/* NXtomo's image_key, and what its image_key_control adds. */
enum { VXM_ALIGNMENT_KEY = -1, VXM_PROJECTION_KEY, VXM_FLAT_KEY, VXM_DARK_KEY, VXM_INVALID_KEY };

/* The flats and darks that a tomography file holds beside its projections. */
typedef struct vxm_scan_fields {
    vxm_reader *flats, *darks; /* either may be NULL */
    /* The number in the scan of each projection, flat and dark; NULL if the file does not say. */
    int64_t *projection_frames, *flat_frames, *dark_frames;
    int64_t length;         /* how many frames of all kinds those numbers count */
    bool lacks_projections; /* so the image is the flats or the darks themselves */
    bool is_joined; /* the image is the projections of several scans, whose fields are left out */
} vxm_scan_fields;

struct vxm_reader {
    const vxm_reader_ops *ops;
    const char *format;
    vxm_image_info info;
    /* The extents that must be fetched whole to get at any voxel in them: all 1 for plain data. */
    int64_t chunk[VXM_MAX_AXES];
    bool compressed;
    /* A chunk that is read from top to bottom in several calls is still decoded only once. */
    bool resumes;
    bool streams;     /* the same for the whole file, read from start to end */
    bool is_bare;     /* the file could name its axes, but does not */
    bool joins_files; /* it has found the other files of its set, so they are no series */
    /* What the file says of these axes even if it lacks them, as one frame of a series does. */
    double z_spacing, t_spacing;
    /* The memory that each thread of a read may hold besides the caller's buffer. */
    int64_t thread_bytes;
    uint64_t fingerprint; /* of its files' sizes and times of change */
    vxm_file_id *ids;     /* of those files; sorted once it is open */
    size_t id_count;
    vxm_input_stamps
        input_stamps;    /* checked when a job ends; a series checks each file as it is read */
    uint64_t names_hash; /* of the full names under which they were opened */
    uint64_t calibration_hash; /* of what --spacing and --interval made; 0 without them */
    vxm_strings stores;        /* those of the names that are folders of chunks */
    /* If only `join` let several series in a folder or pattern be joined, the refusal it lifted. */
    vxm_strings mixture;
    vxm_metadata metadata;
    vxm_scan_fields scan;
    const vxm_row_source *table; /* the file as named columns, if it has them */
    vxm_column_role column;
};

/* Reads a small image whole, in C order. */
vxm_status vxm_read_doubles(vxm_reader *reader, double *values, vxm_error *error);
/* Takes NULL too. */
void vxm_reader_free(vxm_reader *reader);
/* Records a file that the image comes from, so that no output replaces it. */
vxm_status vxm_reader_note_file(vxm_reader *reader, const struct stat *file, vxm_error *error);
/* The same by name, and as one of its origins. A file that is not there is left out. */
vxm_status vxm_reader_note_path(vxm_reader *reader, const char *path, vxm_error *error);
/* The same for all the files of another reader. */
vxm_status vxm_reader_note_files_of(vxm_reader *reader, const vxm_reader *other, vxm_error *error);
void vxm_reader_sort_files(vxm_reader *reader);
bool vxm_reader_uses_file(const vxm_reader *reader, const struct stat *file);

/* Opens what the names stand for as one image. `join` is an axis letter, or 0 for the default.
 * Of `options`, which may be NULL, only `raw`, `pages` and `missing` are used. */
vxm_status vxm_reader_open(const char *const *names, size_t count, char join,
                           const vxm_open_options *options, vxm_strings *warnings,
                           vxm_reader **reader, vxm_error *error);

typedef struct vxm_writer vxm_writer;

typedef struct vxm_writer_ops {
    /* Boxes come in any order and any shape, with step 1, and cover each voxel once. */
    vxm_status (*write)(vxm_writer *writer, const vxm_box *box, const void *data,
                        const int64_t *strides, const vxm_threads *threads, vxm_error *error);
    /* Completes the output and gives it its name. Heeds the threads' cancel flag. May be NULL. */
    vxm_status (*commit)(vxm_writer *writer, const vxm_threads *threads, vxm_error *error);
    /* Frees the writer, and removes whatever was not committed. */
    void (*close)(vxm_writer *writer);
} vxm_writer_ops;

struct vxm_writer {
    const vxm_writer_ops *ops;
    int64_t codec_bytes; /* what each thread holds to compress, if more than the usual below */
    int64_t chunk[VXM_MAX_AXES]; /* boxes that are made of these go fastest; 0 counts as 1 */
    /* Set if each chunk is a file of its own, so that it can be resumed and ranks can share it. */
    struct vxm_journal *journal;
    /* Set for an output that gets a name, so that vxm_commit_together can commit it in stages. */
    struct vxm_naming *naming;
    bool is_finished; /* by an earlier run of the job, so that it drops what it is given */
};

/* The memory that each thread of a write or commit may hold besides the caller's buffer. */
#define VXM_WRITER_THREAD_BYTES (2 * VXM_MIB)

typedef struct vxm_output_request {
    const char *path;
    const char *compress; /* NULL, "NAME" or "NAME:LEVEL" */
    const char *version;  /* of the format; may be NULL */
    bool overwrite;
    const vxm_metadata *metadata; /* outlives the writer; may be NULL */
    vxm_image_info info;          /* may have no axis at all, or lack y or x */
    const int *image_keys; /* of each frame of a zyx image that is to be NXtomo; outlives it too */
    const char *pipeline;  /* stored in the file, with the version */
    const vxm_found_list *found; /* stored too; may be NULL, and is read only while opening */
    vxm_reader *const *inputs;   /* their files are never replaced */
    size_t input_count;
    const char *part; /* of a series: vxm_writer_open moves what follows :: in `path` here */
    vxm_resumption resumption;
} vxm_output_request;

/* Checks what needs no image: the format that the name asks for, its fields, the compression. */
vxm_status vxm_output_check(const char *path, const char *compress, const char *version,
                            vxm_error *error);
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

/* A nameless file in `folder` that holds one image uncompressed. The reader gives back what the
 * writer was given, with no commit; the file is gone once both are closed. */
vxm_status vxm_spill_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                          vxm_reader **reader, vxm_error *error);

#endif
