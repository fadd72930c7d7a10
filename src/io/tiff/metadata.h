/* What a TIFF file says about its axes and voxel size, in ImageJ's words or in tifffile's. */
#ifndef VXM_IO_TIFF_METADATA_H
#define VXM_IO_TIFF_METADATA_H

#include "io/tiff/pages.h"
#include "io/tiff/tags.h"
#include "io/units.h"

enum { VXM_TIFF_MOST_DIMENSIONS = 32 };

typedef struct vxm_tiff_metadata {
    const char *source; /* "ImageJ" or "tifffile"; NULL if neither speaks */
    /* A shape that the pages fill in C order. Letters are as the source has them; Q is unnamed. */
    int ndim;
    int64_t shape[VXM_TIFF_MOST_DIMENSIONS];
    char letters[VXM_TIFF_MOST_DIMENSIONS + 1];
    int64_t promised_pages; /* 0 if the shape cannot be made of such pages */
    bool may_share_directory;
    bool must_share_directory;
    bool has_value_calibration;
    double t_spacing, z_spacing, y_spacing, x_spacing;
    char unit[32];
} vxm_tiff_metadata;

/* Both leave `source` NULL for a description of another kind. */
void vxm_imagej_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata);
void vxm_shaped_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata);

/* The caller frees the description. */
vxm_status vxm_imagej_describe(const vxm_image_info *info, const char *pipeline, const char *note,
                               char **description, vxm_error *error);
vxm_status vxm_shaped_describe(const vxm_image_info *info, const char *pipeline, const char *note,
                               char **description, vxm_error *error);

/* Sets the unit in our spelling, and the voxel's size from `z_spacing` and the resolution tags.
 * `unit` may be NULL or empty, which leaves it to the tags. */
void vxm_tiff_calibrate(const char *unit, double z_spacing, const vxm_tiff_tags *tags,
                        vxm_tiff_metadata *metadata);

#endif
