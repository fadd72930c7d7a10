/* The entry points of the TIFF format, as vxm_format_ops describes them. */
#ifndef VXM_IO_TIFF_TIFF_H
#define VXM_IO_TIFF_TIFF_H

#include "io/format.h"

vxm_status vxm_tiff_open(vxm_file *file, vxm_strings *warnings, vxm_opened_file *opened,
                         vxm_error *error);
void vxm_tiff_rest(vxm_reader *reader);
vxm_status vxm_tiff_check_compression(const char *compress, vxm_error *error);
vxm_status vxm_tiff_create(vxm_file *file, const vxm_file_request *request, vxm_strings *warnings,
                           vxm_writer **writer, vxm_error *error);

#endif
