/* Scratch space for a mask or labels, which are mostly runs of one value. */
#ifndef VXM_IO_LAYOUT_RUN_STORE_H
#define VXM_IO_LAYOUT_RUN_STORE_H

#include "io/layout/writer.h"

/* As vxm_spill_open, for voxels of up to 4 bytes that are each written once. The file is sparse,
 * but the disk must have room for all of it. */
vxm_status vxm_run_store_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                              vxm_reader **reader, vxm_error *error);

#endif
