/* The plot as pixels, drawn and encoded by cairo. */
#include <cairo.h>
#include <math.h>

#include "io/tables/formats.h"
#include "io/tables/plot.h"

typedef struct png_canvas {
    vxm_canvas canvas;
    cairo_t *cairo;
} png_canvas;

static cairo_t *start_path(vxm_canvas *canvas, const vxm_point *points, size_t count,
                           vxm_colour colour, double opacity)
{
    cairo_t *cairo = ((png_canvas *)canvas)->cairo;
    cairo_set_source_rgba(cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0,
                          (colour & 255) / 255.0, opacity);
    cairo_new_path(cairo);
    for (size_t i = 0; i < count; i++)
        cairo_line_to(cairo, points[i].x, points[i].y);
    return cairo;
}

static void draw_line(vxm_canvas *canvas, const vxm_point *points, size_t count, double width,
                      vxm_colour colour)
{
    cairo_t *cairo = start_path(canvas, points, count, colour, 1);
    cairo_set_line_width(cairo, width);
    cairo_stroke(cairo);
}

static void draw_area(vxm_canvas *canvas, const vxm_point *steps, size_t count, double opacity,
                      vxm_colour colour)
{
    cairo_fill(start_path(canvas, steps, count, colour, opacity));
}

static void draw_text(vxm_canvas *canvas, const vxm_label *label)
{
    cairo_t *cairo = start_path(canvas, &label->at, 1, label->colour, 1);
    cairo_text_extents_t extents;
    cairo_set_font_size(cairo, label->size);
    cairo_text_extents(cairo, label->text, &extents);
    cairo_rotate(cairo, label->reads_upwards ? -M_PI_2 : 0);
    cairo_rel_move_to(cairo, -extents.x_advance * label->anchor / 2, 0);
    cairo_show_text(cairo, label->text);
    cairo_identity_matrix(cairo);
}

static cairo_status_t put_bytes(void *file, const unsigned char *bytes, unsigned count)
{
    fwrite(bytes, 1, count, file);
    return CAIRO_STATUS_SUCCESS;
}

void vxm_write_png(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    cairo_surface_t *page =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, VXM_PLOT_WIDTH, VXM_PLOT_HEIGHT);
    png_canvas png = {{draw_line, draw_area, draw_text}, cairo_create(page)};
    cairo_paint(start_path(&png.canvas, NULL, 0, 0xffffff, 1));
    cairo_set_line_cap(png.cairo, CAIRO_LINE_CAP_ROUND);
    cairo_set_line_join(png.cairo, CAIRO_LINE_JOIN_ROUND);
    vxm_plot_of(found)(&png.canvas, found, title, out);
    cairo_status_t code = cairo_status(png.cairo);
    if (!code && out->status == VXM_OK)
        code = cairo_surface_write_to_png_stream(page, put_bytes, out->text);
    if (code && out->status == VXM_OK)
        out->status = code == CAIRO_STATUS_NO_MEMORY
                          ? VXM_FAIL_MEMORY(out->error)
                          : VXM_FAIL(out->error, VXM_ERROR_IO, "%s: cannot draw (%s): use .svg",
                                     out->file->name, cairo_status_to_string(code));
    cairo_destroy(png.cairo);
    cairo_surface_destroy(page);
}
