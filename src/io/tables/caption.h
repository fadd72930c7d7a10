/* A line of text in a picture. */
#ifndef VXM_IO_TABLES_CAPTION_H
#define VXM_IO_TABLES_CAPTION_H

#include "base/status.h"

/* Writes it in white from the column `left` on, in the middle of a strip of RGB pixels. A build
 * without cairo leaves the strip as it is. */
vxm_status vxm_draw_caption(uint8_t *pixels, int64_t width, int64_t height, int64_t left,
                            const char *text, vxm_error *error);

#endif
