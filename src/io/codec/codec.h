/* What chunks go through on their way to a file, in HDF5 and in Zarr. */
#ifndef VXM_IO_CODEC_CODEC_H
#define VXM_IO_CODEC_CODEC_H

#include "io/codec/stored.h"

typedef enum vxm_codec {
    VXM_NO_CODEC,
    VXM_GZIP,
    VXM_ZLIB,
    VXM_ZSTD,
    VXM_BLOSC,
    VXM_SHUFFLE,
    VXM_CRC32C,
    VXM_FLETCHER32,
    VXM_LZF,
    VXM_LZ4, /* as numcodecs frames it: the decoded size in 4 bytes, then one block */
    VXM_DELTA,
    /* These are HDF5's: see codec/hdf5_filters.h. */
    VXM_LZ4_BLOCKS,
    VXM_BITSHUFFLE,
    VXM_BITSHUFFLE_LZ4,
    VXM_BITSHUFFLE_ZSTD,
    VXM_SCALE_OFFSET /* only as the first */
} vxm_codec;

enum { VXM_MAX_CODECS = 4 };

typedef struct vxm_codecs {
    int count;
    vxm_codec each[VXM_MAX_CODECS]; /* in the order of encoding */
    int item, level;
    vxm_stored sums, differences; /* the types that VXM_DELTA gives and takes */
    int64_t block_items;          /* of a bitshuffle; 0 for its default */
    bool has_fill;                /* VXM_SCALE_OFFSET has a code for the value `fill` */
    uint32_t fill;
} vxm_codecs;

/* Start from {0}, and free `data`. */
typedef struct vxm_buffer {
    char *data;
    int64_t size, capacity;
} vxm_buffer;

/* Does not keep the contents. */
vxm_status vxm_buffer_resize(vxm_buffer *buffer, int64_t size, vxm_error *error);

/* The Debian package that this build lacked for the codec, or NULL. */
const char *vxm_codec_lacks(vxm_codec codec);
/* Fails, naming that package, unless the build has them all. */
vxm_status vxm_check_codecs(const vxm_codecs *codecs, const char *name, vxm_error *error);
/* The most that a chunk of this size can grow to. */
int64_t vxm_encoded_bound(int64_t bytes);
/* What the codecs' libraries keep for each thread, besides the buffers that they are given. */
int64_t vxm_codec_state_bytes(const vxm_codecs *codecs, int64_t chunk_bytes);

/* False unless `bytes` decode to just `size` bytes. Both buffers are spoilt. If there are several
 * codecs, both must have room for the bound of `size`. */
bool vxm_decode(const vxm_codecs *codecs, vxm_buffer *bytes, vxm_buffer *spare, void *to,
                int64_t size);
/* The result is in `bytes`. There are encoders for gzip, zlib, zstd, blosc and shuffle. */
vxm_status vxm_encode(const vxm_codecs *codecs, vxm_buffer *bytes, vxm_buffer *spare,
                      vxm_error *error);

uint32_t vxm_crc32c(const void *data, int64_t bytes);
uint64_t vxm_little_endian(const void *data, int bytes);

#endif
