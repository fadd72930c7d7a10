/* Storing the like bytes, or the like bits, of all items together, so that they compress better. */
#ifndef VXM_IO_CODEC_SHUFFLE_H
#define VXM_IO_CODEC_SHUFFLE_H

#include <stdint.h>

/* Bytes after the last whole item are copied. */
void vxm_shuffle(char *to, const char *from, int64_t bytes, int item);
void vxm_unshuffle(char *to, const char *from, int64_t bytes, int item);
/* Turns a bit shuffle of `count` items, a multiple of 8, into their byte shuffle. */
void vxm_gather_bits(char *to, const char *from, int64_t count, int item);

#endif
