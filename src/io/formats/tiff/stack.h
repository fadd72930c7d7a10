/* A TIFF file's pages, understood as one image. */
#ifndef VXM_IO_FORMATS_TIFF_STACK_H
#define VXM_IO_FORMATS_TIFF_STACK_H

#include "io/formats/tiff/metadata.h"

/* What an axis of the image runs along in the file. */
typedef enum vxm_tiff_role {
    VXM_TIFF_PAGES,
    VXM_TIFF_ROWS,
    VXM_TIFF_COLUMNS,
    VXM_TIFF_SAMPLES
} vxm_tiff_role;

typedef struct vxm_tiff_stack {
    vxm_tiff_pages pages;
    vxm_image_info info;
    vxm_tiff_role roles[VXM_MAX_AXES];
    int64_t page_strides[VXM_MAX_AXES]; /* 0 for the axes within a page */
    double z_spacing, t_spacing;
    bool z_spacing_is_implied;
    /* tifffile has stored an array without names, whose short last axis became a page's columns. */
    bool may_end_in_colours;
    vxm_tiff_values values;
    vxm_metadata metadata; /* only its labels */
} vxm_tiff_stack;

/* `page_axes` is the text of --pages, or empty. The caller clears the stack, also after a failure.
 */
vxm_status vxm_tiff_stack_open(const vxm_file *file, const char *page_axes, vxm_strings *warnings,
                               vxm_tiff_stack *stack, vxm_error *error);
void vxm_tiff_stack_clear(vxm_tiff_stack *stack);

/* Whether the pages fill the metadata's shape, and there are letters enough for its axes. */
bool vxm_tiff_metadata_fit(const vxm_tiff_metadata *metadata, const vxm_tiff_pages *pages);
/* Leaves only the dimensions that run along pages and are longer than 1. Returns whether the others
 * were those of `page`. */
bool vxm_tiff_keep_page_dimensions(vxm_tiff_metadata *metadata, const vxm_tiff_page *page);
/* Names the axes of pages that are already listed, and that fill the metadata's shape. */
vxm_status vxm_tiff_stack_describe(const char *name, const vxm_tiff_metadata *metadata,
                                   vxm_strings *warnings, vxm_tiff_stack *stack, vxm_error *error);

#endif
