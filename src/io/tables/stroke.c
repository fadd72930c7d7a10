#include "io/tables/stroke.h"

#include <math.h>

#include "base/sizes.h"

void vxm_draw_dot(vxm_canvas *canvas, vxm_point at, vxm_colour colour)
{
    canvas->line(canvas, (vxm_point[]){at, at}, 2, 6, colour);
}

void vxm_end_stroke(vxm_canvas *canvas, vxm_stroke *line, vxm_colour colour)
{
    if (line->count == 1)
        vxm_draw_dot(canvas, line->points[0], colour);
    else if (line->count)
        canvas->line(canvas, line->points, line->count, 1.8, colour);
    line->count = 0;
}

void vxm_extend_stroke(vxm_canvas *canvas, vxm_stroke *line, vxm_point point, vxm_colour colour)
{
    vxm_point *column = line->count >= 4 ? &line->points[line->count - 4] : NULL;
    if (column && column[0].x == point.x && column[3].x == point.x) {
        const double top = fmin(fmin(column[1].y, column[2].y), column[3].y);
        column[2].y = fmax(fmax(column[1].y, column[2].y), column[3].y);
        column[1].y = top;
        column[3] = point;
        return;
    }
    /* Only lines that go back and forth can fill it. */
    if (line->count == VXM_COUNT_OF(line->points)) {
        const vxm_point last = line->points[line->count - 1];
        vxm_end_stroke(canvas, line, colour);
        line->points[line->count++] = last;
    }
    line->points[line->count++] = point;
}
