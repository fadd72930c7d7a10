/* What a TIFF file says about its axes and voxel size, in the words of whatever wrote it. */
#ifndef VXM_IO_FORMATS_TIFF_METADATA_H
#define VXM_IO_FORMATS_TIFF_METADATA_H

#include "io/formats/tiff/pages.h"
#include "io/formats/tiff/tags.h"
#include "io/formats/tiff/values.h"
#include "io/layout/format.h"
#include "io/meta/units.h"

enum { VXM_TIFF_MAX_DIMENSIONS = 32 };

typedef struct vxm_tiff_metadata {
    const char *source; /* the program, such as "ImageJ"; NULL if none speaks */
    /* A shape that the pages fill in C order. Letters are tifffile's: Q is unnamed, and M is kept
     * apart like a position. */
    int ndim;
    int64_t shape[VXM_TIFF_MAX_DIMENSIONS];
    int64_t skipped[VXM_TIFF_MAX_DIMENSIONS]; /* steps after the last, which hold no image */
    char letters[VXM_TIFF_MAX_DIMENSIONS + 1];
    int64_t promised_pages; /* 0 if the shape cannot be made of such pages */
    /* Pages after the last step of the slowest axis; negative if the file ends among that step's
     * skipped ones. */
    int64_t spare_pages;
    bool is_cut_off; /* some of those are of a step that was not completed */
    bool may_share_directory;
    bool must_share_directory;
    vxm_tiff_curve curve;
    double t_spacing, z_spacing, y_spacing, x_spacing;
    bool z_spacing_is_implied; /* as in vxm_metadata */
    char unit[32];
} vxm_tiff_metadata;

void vxm_tiff_add_dimension(vxm_tiff_metadata *metadata, char letter, int64_t length);
/* Takes the dimensions so far for those of the pages, and adds the ones within a page. */
void vxm_tiff_end_dimensions(vxm_tiff_metadata *metadata, const vxm_tiff_page *page);
void vxm_tiff_clear_dimensions(vxm_tiff_metadata *metadata);

/* Both leave `source` NULL for a description of another kind. */
void vxm_imagej_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata);
void vxm_shaped_parse(const char *description, const vxm_tiff_tags *tags, const vxm_tiff_page *page,
                      vxm_tiff_metadata *metadata);

/* Both add the labels of an image that the description fits, and none if it is of another kind.
 * Only if `is_as_stored` do ImageJ's display ranges apply to the image's values. */
vxm_status vxm_imagej_read_labels(const vxm_tiff_handle *handle, const vxm_tiff_tags *tags,
                                  const vxm_image_info *info, bool is_as_stored,
                                  vxm_metadata *labels, vxm_error *error);
vxm_status vxm_shaped_read_labels(const char *description, const vxm_image_info *info,
                                  vxm_metadata *labels, vxm_error *error);

/* The image as ImageJ is to show it: the two space axes of a side view become y and x. */
vxm_image_info vxm_imagej_view(const vxm_image_info *info);
/* Returns how many bytes, up to 4, the character takes. */
size_t vxm_put_utf8(uint32_t code, char *to);

/* The caller frees the description. */
vxm_status vxm_imagej_describe(const vxm_file_request *request, char **description,
                               vxm_error *error);
vxm_status vxm_shaped_describe(const vxm_file_request *request, char **description,
                               vxm_error *error);

/* Sets the unit in our spelling, and the voxel's size from `z_spacing` and the resolution tags.
 * `unit` may be NULL or empty, which leaves it to the tags. */
void vxm_tiff_calibrate(const char *unit, double z_spacing, const vxm_tiff_tags *tags,
                        vxm_tiff_metadata *metadata);
/* Replaces one of the metadata's spacings in space by `size`, unless that is 0 or `unit` is no
 * known unit of length. */
void vxm_tiff_set_spacing(vxm_tiff_metadata *metadata, char letter, double size, const char *unit);

#endif
