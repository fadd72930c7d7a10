/* The entry points of the TIFF format, as vxm_format_ops describes them. */
#ifndef VXM_IO_FORMATS_TIFF_TIFF_H
#define VXM_IO_FORMATS_TIFF_TIFF_H

#include "io/layout/format.h"

vxm_open_fn vxm_tiff_open;
vxm_create_fn vxm_tiff_create;
vxm_status vxm_tiff_check_compression(const char *compress, vxm_error *error);
vxm_status vxm_tiff_part_covering(const char *path, const vxm_reader *named, char **part,
                                  vxm_error *error);

#endif
