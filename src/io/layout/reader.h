/* An image from which boxes are read.
 *
 * Boxes and strides follow the image's own axis order. Strides are in bytes, of any sign and
 * in any order; voxels in memory have the machine's byte order. `read` may be called from several
 * threads at once, and spreads its work over the threads that it is given. */
#ifndef VXM_IO_LAYOUT_READER_H
#define VXM_IO_LAYOUT_READER_H

#include "base/hash.h"
#include "base/table.h"
#include "io/meta/metadata.h"
#include "io/storage/storage.h"

typedef struct vxm_reader vxm_reader;

typedef struct vxm_reader_ops {
    vxm_status (*read)(vxm_reader *reader, const vxm_box *box, void *data, const int64_t *strides,
                       const vxm_threads *threads, vxm_error *error);
    /* Frees the format's own; callers use vxm_reader_free. */
    void (*close)(vxm_reader *reader);
    /* Frees what an idle reader keeps to speed up its next read. May be NULL. */
    void (*rest)(vxm_reader *reader);
} vxm_reader_ops;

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
void vxm_reader_rest(vxm_reader *reader);
/* Takes NULL too. */
void vxm_reader_free(vxm_reader *reader);
/* Records a file that the image comes from, so that no output replaces it. */
vxm_status vxm_reader_note_file(vxm_reader *reader, const vxm_entry *file, vxm_error *error);
/* The same, but a change of the file does not make it another job. */
vxm_status vxm_reader_note_id(vxm_reader *reader, vxm_file_id id, vxm_error *error);
/* The same by name, and as one of its origins. A file that is not there is left out. */
vxm_status vxm_reader_note_path(vxm_reader *reader, const char *path, vxm_error *error);
/* The same for all the files of another reader. */
vxm_status vxm_reader_note_files_of(vxm_reader *reader, const vxm_reader *other, vxm_error *error);
void vxm_reader_sort_files(vxm_reader *reader);
/* These three need the files sorted. */
bool vxm_reader_uses_file(const vxm_reader *reader, vxm_file_id id);
bool vxm_reader_uses_path(const vxm_reader *reader, const char *path);
bool vxm_reader_is_remote(const vxm_reader *reader);

#endif
