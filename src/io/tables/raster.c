#include "io/tables/raster.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "io/tables/font.h"

typedef struct pixel_box {
    int left, top, right, bottom; /* the last two lie outside */
} pixel_box;

static pixel_box box_around(vxm_point a, vxm_point b, double margin)
{
    return (pixel_box){(int)vxm_max(0, (int64_t)floor(fmin(a.x, b.x) - margin)),
                       (int)vxm_max(0, (int64_t)floor(fmin(a.y, b.y) - margin)),
                       (int)vxm_min(VXM_PLOT_WIDTH, (int64_t)ceil(fmax(a.x, b.x) + margin)),
                       (int)vxm_min(VXM_PLOT_HEIGHT, (int64_t)ceil(fmax(a.y, b.y) + margin))};
}

static double within_unit(double value)
{
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

static void blend(uint8_t *pixel, vxm_colour colour, unsigned opacity)
{
    for (int c = 0; c < 3; c++) {
        const unsigned level = (colour >> (16 - 8 * c)) & 255;
        pixel[c] = (uint8_t)((level * opacity + pixel[c] * (255 - opacity) + 127) / 255);
    }
}

static void cover_segment(vxm_raster *raster, vxm_point from, vxm_point to, double width)
{
    const pixel_box box = box_around(from, to, width / 2);
    const double dx = to.x - from.x, dy = to.y - from.y, squared_length = dx * dx + dy * dy;
    for (int y = box.top; y < box.bottom; y++)
        for (int x = box.left; x < box.right; x++) {
            const double px = x + 0.5 - from.x, py = y + 0.5 - from.y;
            const double along =
                squared_length > 0 ? within_unit((px * dx + py * dy) / squared_length) : 0;
            const double off_x = px - along * dx, off_y = py - along * dy;
            const double covered = width / 2 + 0.5 - sqrt(off_x * off_x + off_y * off_y);
            uint8_t *coverage = &raster->coverage[y][x];
            *coverage = (uint8_t)vxm_max(*coverage, (int64_t)(255 * within_unit(covered)));
        }
}

static void draw_line(vxm_canvas *canvas, const vxm_point *points, size_t count, double width,
                      vxm_colour colour)
{
    vxm_raster *raster = (vxm_raster *)canvas;
    for (size_t i = 1; i < count; i++)
        cover_segment(raster, points[i - 1], points[i], width);
    for (size_t i = 1; i < count; i++) {
        const pixel_box box = box_around(points[i - 1], points[i], width / 2);
        for (int y = box.top; y < box.bottom; y++)
            for (int x = box.left; x < box.right; x++) {
                blend(raster->rgb[y][x], colour, raster->coverage[y][x]);
                raster->coverage[y][x] = 0;
            }
    }
}

static void draw_area(vxm_canvas *canvas, const vxm_point *steps, size_t count, double opacity,
                      vxm_colour colour)
{
    vxm_raster *raster = (vxm_raster *)canvas;
    for (size_t i = 1; i < count; i++) {
        const pixel_box box = box_around(steps[i - 1], (vxm_point){steps[i].x, steps[0].y}, 0);
        for (int y = box.top; y < box.bottom; y++)
            for (int x = box.left; x < box.right; x++)
                blend(raster->rgb[y][x], colour, (unsigned)(255 * opacity));
    }
}

vxm_raster *vxm_raster_create(void)
{
    vxm_raster *raster = calloc(1, sizeof *raster);
    if (raster) {
        raster->canvas = (vxm_canvas){draw_line, draw_area, vxm_stroke_text};
        memset(raster->rgb, 255, sizeof raster->rgb);
    }
    return raster;
}
