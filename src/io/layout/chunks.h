/* Images that are stored as a grid of chunks, each encoded on its own. A format says how to get or
 * put one chunk's bytes; the threads' work on them is the same for all. */
#ifndef VXM_IO_LAYOUT_CHUNKS_H
#define VXM_IO_LAYOUT_CHUNKS_H

#include "io/codec/codec.h"
#include "io/layout/direct.h"

/* The buffers of one thread, which outlast a box since fresh ones would fault page by page. */
typedef struct vxm_workspace {
    struct vxm_workspace *next;
    vxm_buffer bytes, spare, voxels;
} vxm_workspace;

typedef struct vxm_chunk_grid {
    int ndim;
    int64_t shape[VXM_MAX_AXES], chunk[VXM_MAX_AXES];
    vxm_raw_layout layout; /* within a chunk, which is whole even at the image's edge */
    int64_t bytes;         /* of a chunk */
    vxm_codecs codecs;
    pthread_mutex_t lock;
    vxm_workspace *idle;
} vxm_chunk_grid;

/* For a grid with its chunk and codecs set. `order` lists the axes of a chunk, slowest first. */
void vxm_chunk_grid_init(vxm_chunk_grid *grid, const vxm_image_info *info, int item,
                         const int *order);
/* Frees the idle workspaces. */
void vxm_chunk_grid_rest(vxm_chunk_grid *grid);

/* What a box has in one chunk. */
typedef struct vxm_chunk_part {
    int64_t index[VXM_MAX_AXES]; /* of the chunk */
    vxm_box box;                 /* counted from the chunk's start */
    char *data;
    const int64_t *strides;
    vxm_workspace *workspace;
} vxm_chunk_part;

typedef vxm_status vxm_chunk_part_fn(void *user, const vxm_chunk_part *part, vxm_error *error);
vxm_status vxm_each_chunk(vxm_chunk_grid *grid, const vxm_box *box, void *data,
                          const int64_t *strides, const vxm_threads *threads,
                          vxm_chunk_part_fn *take, void *user, vxm_error *error);

/* ---- Reading ---- */

/* Fails if a chunk is too large to be real. Tells the planner of the chunks. */
vxm_status vxm_describe_chunks(const vxm_chunk_grid *grid, const char *name, vxm_reader *reader,
                               vxm_error *error);
/* Makes the workspace's `bytes` that long, for the encoded chunk. */
vxm_status vxm_expect_chunk(const vxm_chunk_grid *grid, const vxm_chunk_part *part, int64_t bytes,
                            const char *name, vxm_error *error);
/* Fills the part from those bytes. `name` is the file that they came from. */
vxm_status vxm_decode_chunk(const vxm_chunk_grid *grid, const vxm_codecs *codecs,
                            const vxm_stored *stored, const vxm_chunk_part *part, const char *name,
                            vxm_error *error);

/* ---- Writing ---- */

typedef struct vxm_chunk_writer vxm_chunk_writer;

/* A chunk that one box covers is encoded at once. Parts wait in a temporary file until theirs is
 * complete.
 */
struct vxm_chunk_writer {
    vxm_writer writer;
    const vxm_file_request *request;
    vxm_chunk_grid grid;
    vxm_status (*store)(vxm_chunk_writer *to, const int64_t *index, const vxm_buffer *bytes,
                        vxm_error *error);
    const char *temporary_file_folder;
    vxm_file temporary_file;
    int64_t count;       /* of chunks */
    atomic_int *arrived; /* the voxels of each chunk in the temporary file */
};

/* Chooses the chunks, for a writer with all else set. Clear it after a failure too. */
vxm_status vxm_chunk_writer_init(vxm_chunk_writer *to, const int *order, vxm_error *error);
/* Counts the chunks in C order. */
int64_t vxm_chunk_number(const vxm_chunk_grid *grid, const int64_t *index);
/* The `write` of such a writer. */
vxm_status vxm_write_chunks(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error);
void vxm_chunk_writer_clear(vxm_chunk_writer *to);

#endif
