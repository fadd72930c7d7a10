/* Images that are spread over several files, of any format. */
#ifndef VXM_IO_FORMATS_SERIES_SERIES_H
#define VXM_IO_FORMATS_SERIES_SERIES_H

#include "io/layout/format.h"

/* Looks at every file once. Takes over the names, of which there are at least two. */
vxm_status vxm_series_reader_open(vxm_strings *names, char join, vxm_strings *warnings,
                                  vxm_reader **reader, vxm_error *error);

#endif
