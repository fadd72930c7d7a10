/* Writing an image as one store for each position, as in "well_{p}.ome.zarr". */
#ifndef VXM_IO_OUTPUT_POSITIONS_H
#define VXM_IO_OUTPUT_POSITIONS_H

#include "io/output/output.h"

/* All the pattern's fields are {p}. The request has its metadata and buffers. */
vxm_status vxm_positions_writer_open(const vxm_output_request *request,
                                     const vxm_name_pattern *pattern, vxm_strings *warnings,
                                     vxm_writer **writer, vxm_error *error);

#endif
