/* The plot as SVG, with its labels as text. */
#include <math.h>
#include <stdio.h>

#include "io/tables/formats.h"
#include "io/tables/plot.h"

typedef struct svg_canvas {
    vxm_canvas canvas;
    vxm_stream *out;
} svg_canvas;

static void put_number(vxm_stream *out, const char *before, double value)
{
    vxm_stream_text(out, before);
    if (value >= 0 && value == floor(value))
        vxm_stream_count(out, (uint64_t)value);
    else
        vxm_stream_real(out, round(value * 100) / 100);
}

static void put_colour(vxm_stream *out, const char *before, vxm_colour colour)
{
    char text[16];
    snprintf(text, sizeof text, "#%06x", (unsigned)colour);
    vxm_stream_text(out, before);
    vxm_stream_text(out, text);
}

static void start_path(vxm_stream *out, const vxm_point *points, size_t count)
{
    vxm_stream_text(out, "<path d=\"");
    for (size_t i = 0; i < count; i++) {
        if (i && points[i].y == points[i - 1].y) {
            put_number(out, "H", points[i].x);
        } else if (i && points[i].x == points[i - 1].x) {
            put_number(out, "V", points[i].y);
        } else {
            put_number(out, i ? "L" : "M", points[i].x);
            put_number(out, " ", points[i].y);
        }
    }
}

static void draw_line(vxm_canvas *canvas, const vxm_point *points, size_t count, double width,
                      vxm_colour colour)
{
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    start_path(out, points, count);
    put_colour(out, "\" fill=\"none\" stroke=\"", colour);
    put_number(out, "\" stroke-width=\"", width);
    vxm_stream_text(out, "\"/>\n");
}

static void draw_area(vxm_canvas *canvas, const vxm_point *steps, size_t count, double opacity,
                      vxm_colour colour)
{
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    start_path(out, steps, count);
    put_colour(out, "Z\" fill=\"", colour);
    put_number(out, "\" fill-opacity=\"", opacity);
    vxm_stream_text(out, "\"/>\n");
}

static void put_escaped(vxm_stream *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>')
            vxm_stream_text(out, *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;");
        else
            vxm_stream_bytes(out, text, 1);
    }
}

static void draw_text(vxm_canvas *canvas, const vxm_label *label)
{
    static const char *const anchors[] = {
        [VXM_AT_START] = "start", [VXM_AT_MIDDLE] = "middle", [VXM_AT_END] = "end"};
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    put_number(out, "<text x=\"", label->at.x);
    put_number(out, "\" y=\"", label->at.y);
    if (label->reads_upwards) {
        put_number(out, "\" transform=\"rotate(-90 ", label->at.x);
        put_number(out, " ", label->at.y);
        vxm_stream_text(out, ")");
    }
    put_number(out, "\" font-size=\"", label->size);
    put_colour(out, "\" fill=\"", label->colour);
    vxm_stream_text(out, "\" text-anchor=\"");
    vxm_stream_text(out, anchors[label->anchor]);
    vxm_stream_text(out, "\">");
    put_escaped(out, label->text);
    vxm_stream_text(out, "</text>\n");
}

void vxm_write_svg(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    vxm_stream_text(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    put_number(out, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"", VXM_PLOT_WIDTH);
    put_number(out, "\" height=\"", VXM_PLOT_HEIGHT);
    put_number(out, "\" viewBox=\"0 0 ", VXM_PLOT_WIDTH);
    put_number(out, " ", VXM_PLOT_HEIGHT);
    vxm_stream_text(out, "\" font-family=\"Helvetica, Arial, sans-serif\" "
                         "stroke-linecap=\"round\" stroke-linejoin=\"round\">\n"
                         "<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n");
    svg_canvas svg = {{draw_line, draw_area, draw_text}, out};
    vxm_plot_of(found)(&svg.canvas, found, title, out);
    vxm_stream_text(out, "</svg>\n");
}
