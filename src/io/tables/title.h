/* Any bytes, such as a file's name, as a line that a canvas can draw. */
#ifndef VXM_IO_TABLES_TITLE_H
#define VXM_IO_TABLES_TITLE_H

#include "base/sizes.h"

/* Invalid UTF-8 and control characters become '?'. A text too wide for `room` loses its start,
 * since the end of a path says most. */
vxm_string vxm_fit_title(const char *text, double size, double room);

#endif
