/* What the readers of local arrays (read.c) and remote ones (fetch.c) share. */
#ifndef VXM_IO_FORMATS_ZARR_READING_H
#define VXM_IO_FORMATS_ZARR_READING_H

#include "io/formats/zarr/zarr.h"

enum { VXM_REMEMBERED_SHARDS = 256 };

typedef struct vxm_zarr_fetcher vxm_zarr_fetcher;

typedef struct vxm_zarr_reader {
    vxm_reader reader;
    vxm_path folder;
    vxm_zarr_layout layout;
    vxm_zarr_fetcher *fetcher; /* for a remote array; the rest is for a local one */
    int64_t opened_at;
    _Atomic uint64_t checked[VXM_REMEMBERED_SHARDS]; /* hashes of shards whose index was sound */
} vxm_zarr_reader;

/* The length of a shard's index, with any checksum. */
int64_t vxm_zarr_index_bytes(const vxm_zarr_layout *layout);
vxm_status vxm_zarr_check_index(const vxm_zarr_layout *layout, const char *index, const char *name,
                                vxm_error *error);
/* Where in the index the entry of the chunk with these indices lies. */
int64_t vxm_zarr_entry_at(const vxm_zarr_layout *layout, const int64_t *chunk);
/* `bytes` is negative for a chunk that was never written. */
vxm_status vxm_zarr_read_entry(const char *entry, int64_t shard_size, const char *name,
                               int64_t *offset, int64_t *bytes, vxm_error *error);
/* Gives such a chunk's part the fill value. */
vxm_status vxm_zarr_fill(const vxm_zarr_reader *from, const vxm_chunk_part *part, vxm_error *error);

/* `description` names the array's metadata. The caller rests and frees `from->fetcher`. */
vxm_status vxm_zarr_fetcher_open(vxm_zarr_reader *from, const char *description, bool may_be_nested,
                                 vxm_error *error);
/* Frees the indexes that it keeps. Takes NULL too. */
void vxm_zarr_fetcher_rest(vxm_zarr_fetcher *fetcher);
vxm_status vxm_zarr_fetch_box(vxm_reader *reader, const vxm_box *box, void *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error);

#endif
