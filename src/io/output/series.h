/* Writing an image as numbered files, of any format. */
#ifndef VXM_IO_OUTPUT_SERIES_H
#define VXM_IO_OUTPUT_SERIES_H

#include "io/formats/registry.h"
#include "io/layout/name_pattern.h"
#include "io/output/output.h"

/* `each` is for all the files; its name is their pattern. It outlives the writer. */
vxm_status vxm_series_writer_open(const vxm_file_request *each, const vxm_output_request *output,
                                  const vxm_format *format, vxm_strings *warnings,
                                  vxm_writer **writer, vxm_error *error);

#endif
