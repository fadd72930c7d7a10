/* What an output may say of an input's name. Folders and groups are often named after a patient. */
#ifndef VXM_IO_FORMATS_BASE_NAME_H
#define VXM_IO_FORMATS_BASE_NAME_H

#include "base/status.h"

/* Keeps the last component of the path, and of what follows ::, so "a/b.h5::/c/d" becomes
 * "b.h5::.../d". Even the files of DICOM are named after patients, so they become "DICOM". The
 * caller frees `base`, which is set only on success. */
vxm_status vxm_base_name(const char *name, char **base, vxm_error *error);

#endif
