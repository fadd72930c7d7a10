/* The framings of HDF5's filters for detectors and light-sheet microscopes. Each decoder returns
 * the size of its result, or -1 if the bytes are damaged or would exceed `room`. */
#ifndef VXM_IO_CODEC_HDF5_FILTERS_H
#define VXM_IO_CODEC_HDF5_FILTERS_H

#include "io/codec/codec.h"

/* Filter 32004. */
int64_t vxm_decode_lz4_blocks(const vxm_buffer *encoded, char *to, int64_t room);
/* Filter 32008, as one of the three VXM_BITSHUFFLE codecs. */
int64_t vxm_decode_bitshuffle(vxm_codec codec, const vxm_codecs *settings,
                              const vxm_buffer *encoded, char *to, int64_t room);
/* Filter 6, on little-endian integers. The bytes do not say how many there are: they fill `room`.
 */
int64_t vxm_decode_scale_offset(const vxm_codecs *settings, const vxm_buffer *encoded, char *to,
                                int64_t room);

#endif
