/* Fitting text into a plot. */
#ifndef VXM_IO_TABLES_TEXT_H
#define VXM_IO_TABLES_TEXT_H

#include "base/text.h"

enum { VXM_FONT_SIZE = 14 };

/* An estimate that suits the usual sans-serif fonts, since an SVG's viewer chooses its own. */
double vxm_text_width(const char *text, double size);
/* As much of the text's end as fits in `room`, with ? for each byte that XML forbids. */
vxm_string vxm_fit_title(const char *text, double size, double room);

#endif
