/* Scratch space for writers that cannot take boxes in any order. */
#ifndef VXM_IO_SPILL_H
#define VXM_IO_SPILL_H

#include "io/file.h"

/* An empty file in `folder` that is gone once closed. Messages call it `name`. */
vxm_status vxm_open_nameless(const char *folder, const char *name, vxm_file *file,
                             vxm_error *error);

#endif
