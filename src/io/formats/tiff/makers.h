/* The headers that acquisition programs add to TIFF, which say what the pages stand for. */
#ifndef VXM_IO_FORMATS_TIFF_MAKERS_H
#define VXM_IO_FORMATS_TIFF_MAKERS_H

#include "io/formats/tiff/metadata.h"

/* Adds the dimensions that the header settles, or none, and whatever it says of the voxel size.
 * `tags` are the first page's. It may turn the handle to any directory. */
typedef vxm_status vxm_tiff_maker_fn(vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                     const vxm_tiff_pages *pages, vxm_tiff_metadata *metadata,
                                     vxm_error *error);

typedef struct vxm_tiff_maker {
    const char *name;
    vxm_tiff_maker_fn *read; /* NULL if the header never settles the axes */
    bool adds_pictures;      /* of the slide and its label, after the image's pages */
} vxm_tiff_maker;

/* NULL if the file has no such header. */
const vxm_tiff_maker *vxm_tiff_find_maker(const vxm_tiff_tags *tags);

vxm_tiff_maker_fn vxm_lsm_read, vxm_fluoview_read, vxm_stk_read, vxm_metaseries_read,
    vxm_scanimage_read, vxm_ome_read_stale;

/* ScanImage's settings, or NULL. */
const char *vxm_scanimage_header(const vxm_tiff_tags *tags);

#endif
