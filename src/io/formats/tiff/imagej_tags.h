/* What ImageJ keeps outside its description: slice labels, and each channel's colours and display
 * range. */
#ifndef VXM_IO_FORMATS_TIFF_IMAGEJ_TAGS_H
#define VXM_IO_FORMATS_TIFF_IMAGEJ_TAGS_H

#include "io/formats/tiff/tags.h"
#include "io/meta/metadata.h"

/* The values of the tags, in the machine's byte order. Start from {0}. */
typedef struct vxm_imagej_tags {
    uint32_t *counts; /* the bytes of each entry, of which the first is the header */
    char *entries;
    int64_t count, bytes;
    bool has_colour_map; /* a single channel has its colours in TIFF's own tag */
    uint16_t colour_map[3][256];
} vxm_imagej_tags;

/* `metadata` may be NULL. The caller frees `counts` and `entries`, also after a failure. */
vxm_status vxm_imagej_make_tags(const vxm_metadata *metadata, const vxm_image_info *info,
                                vxm_imagej_tags *tags, vxm_error *error);

/* Gives the image's channels, which are one blank label each so far, what the tags say. Tags that
 * do not fit the image are ignored. */
vxm_status vxm_imagej_read_tags(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                vxm_labels *channels, vxm_error *error);

/* ImageJ holds signed 16-bit values this much too high, and their display range too. */
static inline double vxm_imagej_offset(vxm_type type)
{
    return type == VXM_INT16 ? 32768 : 0;
}

#endif
