/* What libtiff does not tell about a directory: it rounds resolutions to floats, drops the second
 * description that tifffile may write, and knows no microscope maker's tags. */
#ifndef VXM_IO_TIFF_TAGS_H
#define VXM_IO_TIFF_TAGS_H

#include "io/tiff/handle.h"

typedef struct vxm_tiff_tags {
    char *descriptions[2];    /* NULL where there is none; long ones are cut */
    double y_pixel, x_pixel;  /* the inverse of the resolution; 0 where there is none */
    int resolution_unit;      /* 0 where there is none */
    int predictor;            /* 0 where there is none */
    const char *maker;        /* of metadata that we do not read, or NULL */
    bool offsets_may_wrap;    /* beyond 4 GiB */
    int64_t metamorph_planes; /* they follow each other under this one directory */
} vxm_tiff_tags;

/* Reads those of the handle's directory. The caller clears them, also after a failure. */
vxm_status vxm_tiff_read_tags(const vxm_tiff_handle *handle, vxm_tiff_tags *tags, vxm_error *error);
void vxm_tiff_clear_tags(vxm_tiff_tags *tags);

#endif
