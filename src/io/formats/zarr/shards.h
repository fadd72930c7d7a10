/* Writing the encoded chunks of an array into shards. */
#ifndef VXM_IO_FORMATS_ZARR_SHARDS_H
#define VXM_IO_FORMATS_ZARR_SHARDS_H

#include "io/layout/chunks.h"
#include "io/storage/growing_file.h"

/* The extents of a shard, in voxels. */
void vxm_choose_shard(const vxm_image_info *info, const vxm_chunk_grid *chunks, int64_t *shard);

/* Adds bytes to the end of the shard with this index. */
typedef vxm_status vxm_shard_append_fn(void *user, const int64_t *index, vxm_growing_file *file,
                                       const void *data, int64_t bytes, bool is_last,
                                       vxm_error *error);

/* Start with all but `open` set. */
typedef struct vxm_shard_writer {
    const vxm_file_request *request;
    const vxm_chunk_grid *chunks;
    vxm_chunk_grid *shards; /* a grid whose chunks are the shards */
    const int *order;       /* of the axes in the store, slowest first */
    vxm_shard_append_fn *append;
    void *user;
    struct vxm_open_shard **open; /* one for each shard, under the lock of `shards` */
} vxm_shard_writer;

vxm_status vxm_shard_writer_init(vxm_shard_writer *to, vxm_error *error);
/* Takes each chunk once, in any order and from any thread. */
vxm_status vxm_shard_add(vxm_shard_writer *to, const int64_t *index, const vxm_buffer *bytes,
                         vxm_error *error);
/* Forgets the incomplete shards, so that each begins again with its next chunk. */
void vxm_shard_writer_restart(vxm_shard_writer *to);
void vxm_shard_writer_clear(vxm_shard_writer *to);

#endif
