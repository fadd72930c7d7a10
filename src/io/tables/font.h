/* A stroke font for printable ASCII. Any other character is a box. */
#ifndef VXM_IO_TABLES_FONT_H
#define VXM_IO_TABLES_FONT_H

#include "io/tables/canvas.h"

/* The size at which straight strokes fall on whole pixels. */
enum { VXM_FONT_SIZE = 14 };

/* Close to that of the usual sans-serif fonts, so one layout serves them too. */
double vxm_text_width(const char *text, double size);
/* Draws the label with the canvas's lines. */
void vxm_stroke_text(vxm_canvas *canvas, const vxm_label *label);

#endif
