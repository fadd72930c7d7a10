/* Decodes parts of pages that cannot be read straight into place. For one thread at a time. */
#ifndef VXM_IO_FORMATS_TIFF_DECODER_H
#define VXM_IO_FORMATS_TIFF_DECODER_H

#include "io/formats/tiff/set.h"
#include "io/layout/selection.h"

typedef struct vxm_tiff_part {
    int64_t page;
    vxm_selection rows, columns, samples; /* of a planar page, only one sample */
    char *data;
} vxm_tiff_part;

typedef struct vxm_tiff_decoder {
    struct vxm_tiff_decoder *next; /* in its owner's list of idle ones */
    vxm_file own_file;             /* open only for a member of a set */
    size_t member;
    vxm_tiff_handle handle;
    int64_t page_index; /* -1 before the first */
    vxm_tiff_page page;
    int64_t strip, next_row; /* where decoding by scanline stands; strip is -1 if nowhere */
    char *band, *unpacked_row;
    int64_t band_bytes, unpacked_bytes;
} vxm_tiff_decoder;

vxm_status vxm_tiff_decoder_create(const vxm_file *file, vxm_tiff_decoder **decoder,
                                   vxm_error *error);
vxm_status vxm_tiff_decoder_create_in(const vxm_tiff_set *set, size_t member,
                                      vxm_tiff_decoder **decoder, vxm_error *error);
void vxm_tiff_decoder_free(vxm_tiff_decoder *decoder);

/* `cancel` may be NULL. After a failure the decoder is only good for freeing. */
vxm_status vxm_tiff_decode(vxm_tiff_decoder *decoder, const vxm_tiff_pages *pages,
                           const vxm_tiff_part *part, const atomic_bool *cancel, vxm_error *error);

#endif
