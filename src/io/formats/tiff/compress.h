/* Compressing the strips of an output with libtiff's codecs. */
#ifndef VXM_IO_FORMATS_TIFF_COMPRESS_H
#define VXM_IO_FORMATS_TIFF_COMPRESS_H

#include "io/formats/tiff/directory.h"

/* Before compression. A strip is never less than one row. */
#define VXM_TIFF_STRIP_BYTES (128 * VXM_KIB)

typedef struct vxm_tiff_codec {
    int compression;
    int level;
} vxm_tiff_codec;

vxm_status vxm_tiff_parse_codec(const char *compress, vxm_tiff_codec *codec, vxm_error *error);

/* Compresses the pages that lie one after another in `temporary_file`, from `offset` on, into
 * `file`, from form->start on, and fills form->strip_offsets. The bytes do not depend on the
 * threads. */
vxm_status vxm_tiff_compress(const vxm_file *temporary_file, int64_t offset, const vxm_file *file,
                             vxm_tiff_form *form, int level, const vxm_threads *threads,
                             vxm_error *error);
/* What each of its threads holds. */
int64_t vxm_tiff_codec_bytes(const vxm_tiff_form *form, int level);

#endif
