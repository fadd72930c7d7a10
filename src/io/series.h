/* Images that are spread over several files, of any format. */
#ifndef VXM_IO_SERIES_H
#define VXM_IO_SERIES_H

#include "io/format.h"
#include "io/input_names.h"
#include "io/name_pattern.h"

/* Looks at every file once. Takes over the names, of which there are at least two. */
vxm_status vxm_series_reader_open(vxm_strings *names, char join, vxm_strings *warnings,
                                  vxm_reader **reader, vxm_error *error);

/* `each` is for all the files; its name is their pattern. It outlives the writer. */
vxm_status vxm_series_writer_open(const vxm_file_request *each, const vxm_output_request *output,
                                  const vxm_format *format, vxm_strings *warnings,
                                  vxm_writer **writer, vxm_error *error);

#endif
