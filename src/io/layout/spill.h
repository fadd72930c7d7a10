/* Scratch space for writers that cannot take boxes in any order. */
#ifndef VXM_IO_LAYOUT_SPILL_H
#define VXM_IO_LAYOUT_SPILL_H

#include "io/layout/writer.h"
#include "io/storage/editing.h"

/* An empty, nameless file, whose errors name --scratch. */
vxm_status vxm_open_scratch_file(const char *folder, vxm_file *file, vxm_error *error);
/* A nameless file in `folder` that holds one image uncompressed. The reader gives back what the
 * writer was given, with no commit; the file is gone once both are closed. */
vxm_status vxm_spill_open(const char *folder, const vxm_image_info *info, vxm_writer **writer,
                          vxm_reader **reader, vxm_error *error);

#endif
