/* The value of --compress. */
#ifndef VXM_IO_CODEC_COMPRESSION_H
#define VXM_IO_CODEC_COMPRESSION_H

#include "base/text.h"

typedef struct vxm_compression {
    const char *name;
    int code;                         /* the format's own */
    int default_level, highest_level; /* 0 if it has no levels */
} vxm_compression;

/* Reads "NAME" or "NAME:LEVEL". The choices end with a NULL name, and empty text means the first.
 * gzip and deflate are two names for one. */
vxm_status vxm_parse_compression(const char *text, const vxm_compression *choices,
                                 const vxm_compression **chosen, int *level, vxm_error *error);

/* The memory that zstd takes to compress. */
int64_t vxm_zstd_bytes(int level);

#endif
