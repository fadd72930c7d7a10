/* Resolutions that programs copy from a screen or a printer, which say nothing of a pixel's size.
 */
#ifndef VXM_IO_META_SCREEN_DPI_H
#define VXM_IO_META_SCREEN_DPI_H

#include <stdbool.h>

/* A whole number up to 300, also after a round trip through dots per metre. */
bool vxm_is_screen_dpi(double dpi);
/* The same in a file that counts per centimetre. A round number there, such as 100, is meant. */
bool vxm_is_screen_dots_per_cm(double dots);

#endif
