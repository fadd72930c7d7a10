/* The forms that measurements can take. Each leaves its failure in the stream. */
#ifndef VXM_IO_TABLES_FORMATS_H
#define VXM_IO_TABLES_FORMATS_H

#include "base/measurements.h"
#include "io/tables/stream.h"

typedef void vxm_table_writer(vxm_stream *out, const vxm_measurements *found, const char *title);

vxm_table_writer vxm_write_json, vxm_write_csv, vxm_write_svg, vxm_write_png;

#endif
