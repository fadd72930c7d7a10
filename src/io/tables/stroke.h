/* Lines of any number of points. */
#ifndef VXM_IO_TABLES_STROKE_H
#define VXM_IO_TABLES_STROKE_H

#include "io/tables/canvas.h"

/* A line that is being drawn. Of the points that fall in one column of pixels it keeps the first,
 * the highest, the lowest and the last, so that a long series loses no spike. */
typedef struct vxm_stroke {
    vxm_point points[4 * VXM_PLOT_WIDTH];
    size_t count;
} vxm_stroke;

void vxm_draw_dot(vxm_canvas *canvas, vxm_point at, vxm_colour colour);
void vxm_extend_stroke(vxm_canvas *canvas, vxm_stroke *line, vxm_point point, vxm_colour colour);
/* Draws what the line holds, and empties it. */
void vxm_end_stroke(vxm_canvas *canvas, vxm_stroke *line, vxm_colour colour);

#endif
