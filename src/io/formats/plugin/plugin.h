/* Formats that reader plug-ins read: Python over each format's usual library. */
#ifndef VXM_IO_FORMATS_PLUGIN_PLUGIN_H
#define VXM_IO_FORMATS_PLUGIN_PLUGIN_H

#include "io/layout/format.h"

/* Stands for the formats of all the plug-ins that others have installed. */
extern const vxm_format vxm_plugin_format;

/* Adds the extensions of the installed plug-ins, such as ".czi"; none if Python cannot be asked.
 * That takes a moment, so it is for files that no other format reads. */
vxm_status vxm_plugin_extensions(vxm_strings *extensions, vxm_error *error);
/* The longest of them that `path` ends with, or NULL. */
const char *vxm_plugin_extension_of(const vxm_strings *extensions, const char *path);

vxm_open_fn vxm_plugin_open;
/* As many files as there are servers, since only a job knows how many more it may start. */
int vxm_plugin_opens_at_once(void);

#endif
