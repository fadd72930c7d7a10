/* An image to which boxes are written, under the rules of layout/reader.h. */
#ifndef VXM_IO_LAYOUT_WRITER_H
#define VXM_IO_LAYOUT_WRITER_H

#include "base/found.h"
#include "io/layout/layout_options.h"
#include "io/layout/reader.h"
#include "io/layout/write_buffers.h"
#include "io/storage/marker.h"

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
    int64_t unit[VXM_MAX_AXES];  /* what one rank must write whole; 0 for the chunk */
    int64_t waiting_bytes;       /* what it holds between writes, such as incomplete chunks */
    /* Set if each unit is files of its own, so that it can be resumed and ranks can share it. */
    struct vxm_journal *journal;
    /* Stands in for vxm_journal_holds if the writer has several journals; else NULL. */
    vxm_status (*holds)(vxm_writer *writer, const vxm_box *box, const vxm_threads *threads,
                        bool *holds, vxm_error *error);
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
    vxm_layout_options layout;
    int64_t waiting_bytes;      /* the most that the writer's may be */
    int rank_count;             /* the ranks that are to have work in it; 0 without MPI */
    vxm_write_buffers *buffers; /* NULL unless it shares those of a larger output */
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

/* All of it outlives the writer that is made from it. */
typedef struct vxm_file_request {
    const char *name;     /* the final one */
    const char *path;     /* where it grows */
    const char *part;     /* what followed :: in the name, or empty */
    const char *folder;   /* for scratch files */
    const char *compress; /* "NAME" or "NAME:LEVEL", or empty for the format's default */
    const char *version;  /* one of the format's, or empty */
    vxm_layout_options layout;
    vxm_write_buffers *buffers;
    int rank_count; /* as in vxm_output_request */
    const char *pipeline;
    const char *rescale, *found; /* the texts of io/meta/provenance.h; either may be empty */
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

/* Whether an earlier run has finished all the files that the box touches. */
vxm_status vxm_writer_holds(vxm_writer *writer, const vxm_box *box, const vxm_threads *threads,
                            bool *holds, vxm_error *error);

bool vxm_is_input(const vxm_output_request *request, const char *path);
bool vxm_is_input_file(const vxm_output_request *request, vxm_file_id id);
/* Fails if something exists at `path` that the request may not replace. */
vxm_status vxm_check_replaceable(const char *path, const vxm_output_request *request,
                                 vxm_error *error);

/* Adds voxmill_pipeline, voxmill_version and any voxmill_rescale, voxmill_found and voxmill_labels.
 * Returns the object, or frees it and returns NULL if memory is short. */
struct json_t *vxm_json_sign(struct json_t *object, const vxm_file_request *request);

#endif
