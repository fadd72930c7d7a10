/* Images that are stored as a grid of chunks, each encoded on its own. A format says how to get or
 * put one chunk's bytes; the threads' work on them is the same for all. */
#ifndef VXM_IO_LAYOUT_CHUNKS_H
#define VXM_IO_LAYOUT_CHUNKS_H

#include "io/codec/codec.h"
#include "io/layout/direct.h"
#include "io/layout/selection.h"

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

/* The same chunks by number, from 0 to `count`, for a caller that takes them in its own order. */
typedef struct vxm_chunk_walk {
    vxm_chunk_grid *grid;
    vxm_selection along[VXM_MAX_AXES];
    int64_t touched[VXM_MAX_AXES], count;
    char *data;
    const int64_t *strides;
} vxm_chunk_walk;

vxm_chunk_walk vxm_walk_chunks(vxm_chunk_grid *grid, const vxm_box *box, void *data,
                               const int64_t *strides);
/* The part has no workspace. */
vxm_chunk_part vxm_chunk_walk_part(const vxm_chunk_walk *walk, int64_t task);
vxm_status vxm_chunk_walk_take(const vxm_chunk_walk *walk, int64_t task, vxm_chunk_part_fn *take,
                               void *user, vxm_error *error);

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

int64_t vxm_chunk_count(const vxm_chunk_grid *grid);
/* Chunks are numbered in C order. */
int64_t vxm_chunk_number(const vxm_chunk_grid *grid, const int64_t *index);
void vxm_chunk_index(const vxm_chunk_grid *grid, int64_t number, int64_t *index);
/* The voxels of the image that lie in a chunk. */
vxm_box vxm_chunk_box(const vxm_chunk_grid *grid, const int64_t *index);

/* Puts chunks together from their parts. */
typedef struct vxm_gatherer {
    vxm_chunk_grid *grid;
    const vxm_file_request *request;    /* for its buffers, folder and name */
    struct vxm_pending_chunk **pending; /* a hash table, under the grid's lock */
    int64_t bucket_count;
} vxm_gatherer;

typedef struct vxm_gathered {
    const char *data; /* NULL while parts are missing */
    const int64_t *strides;
    vxm_box box; /* of the chunk within the image, without padding */
    vxm_buffer buffer;
    vxm_buffer_use use;
} vxm_gathered;

/* Clear it after a failure too. */
vxm_status vxm_gatherer_init(vxm_gatherer *gatherer, vxm_chunk_grid *grid,
                             const vxm_file_request *request, vxm_error *error);
/* Gives the whole chunk if this part completes it. A part that is the whole is not copied. Release
 * `chunk` after a failure too. */
vxm_status vxm_gather(vxm_gatherer *gatherer, const vxm_chunk_part *part, vxm_gathered *chunk,
                      vxm_error *error);
void vxm_gathered_release(const vxm_gatherer *gatherer, vxm_gathered *chunk);
/* Drops the parts of all incomplete chunks. */
void vxm_gatherer_clear(vxm_gatherer *gatherer);

/* Parts of one frame, or a few frames if they are small. */
void vxm_choose_chunk(const vxm_image_info *info, int64_t *chunk);

typedef struct vxm_chunk_writer vxm_chunk_writer;

/* Encodes each chunk as soon as it is complete. */
struct vxm_chunk_writer {
    vxm_writer writer;
    const vxm_file_request *request;
    vxm_chunk_grid grid;
    vxm_status (*store)(vxm_chunk_writer *to, const int64_t *index, const vxm_buffer *bytes,
                        vxm_error *error);
    /* Whether an earlier run has stored the chunk, so that its parts are dropped. May be NULL. */
    vxm_status (*is_stored)(vxm_chunk_writer *to, const int64_t *index, bool *stored,
                            vxm_error *error);
    vxm_gatherer gatherer;
};

/* For a writer with all else set. It chooses the chunk unless the grid has one. Clear the writer
 * after a failure too. */
vxm_status vxm_chunk_writer_init(vxm_chunk_writer *to, const int *order, vxm_error *error);
/* The `write` of such a writer. */
vxm_status vxm_write_chunks(vxm_writer *writer, const vxm_box *box, const void *data,
                            const int64_t *strides, const vxm_threads *threads, vxm_error *error);
void vxm_chunk_writer_clear(vxm_chunk_writer *to);

#endif
