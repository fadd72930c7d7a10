/* The axes along which a file's pages run, where its metadata do not fit them. */
#ifndef VXM_IO_FORMATS_TIFF_PAGE_AXES_H
#define VXM_IO_FORMATS_TIFF_PAGE_AXES_H

#include "io/formats/tiff/metadata.h"

/* Replaces the metadata's dimensions by those of a text such as "t=6,c=2". */
vxm_status vxm_tiff_parse_page_axes(const char *name, const char *text, const vxm_tiff_pages *pages,
                                    vxm_tiff_metadata *metadata, vxm_error *error);
/* Changes the dimensions of stale metadata to fit the pages. Fails, naming --pages, unless there is
 * just one way to do that. */
vxm_status vxm_tiff_refit_page_axes(const char *name, const vxm_tiff_pages *pages,
                                    vxm_tiff_metadata *metadata, vxm_error *error);

#endif
