/* --spacing and --interval, which set or correct an input's calibration. */
#ifndef VXM_IO_INPUT_CALIBRATION_H
#define VXM_IO_INPUT_CALIBRATION_H

#include "io/layout/reader.h"

/* Applies the options' `spacing` and `interval` to `info`, which is the reader's with the job's
 * names for the axes, and makes the reader's metadata and identity agree with them. */
vxm_status vxm_calibrate(vxm_reader *reader, const vxm_open_options *options, vxm_image_info *info,
                         vxm_error *error);

#endif
