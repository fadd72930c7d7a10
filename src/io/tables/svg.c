/* The plot as SVG, with its labels as text. */
#include <math.h>

#include "io/tables/formats.h"
#include "io/tables/plot.h"

typedef struct svg_canvas {
    vxm_canvas canvas;
    vxm_stream *out;
} svg_canvas;

#define NUMBER(value) vxm_number_string(round((value)*100) / 100).text

static void start_path(vxm_stream *out, const vxm_point *points, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i && points[i].y == points[i - 1].y)
            fprintf(out->text, "H%s", NUMBER(points[i].x));
        else if (i && points[i].x == points[i - 1].x)
            fprintf(out->text, "V%s", NUMBER(points[i].y));
        else
            fprintf(out->text, "%s%s %s", i ? "L" : "<path d=\"M", NUMBER(points[i].x),
                    NUMBER(points[i].y));
    }
}

static void draw_line(vxm_canvas *canvas, const vxm_point *points, size_t count, double width,
                      vxm_colour colour)
{
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    start_path(out, points, count);
    fprintf(out->text, "\" fill=\"none\" stroke=\"#%06x\" stroke-width=\"%s\"/>\n", colour,
            NUMBER(width));
}

static void draw_area(vxm_canvas *canvas, const vxm_point *steps, size_t count, double opacity,
                      vxm_colour colour)
{
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    start_path(out, steps, count);
    fprintf(out->text, "Z\" fill=\"#%06x\" fill-opacity=\"%s\"/>\n", colour, NUMBER(opacity));
}

static void put_escaped(vxm_stream *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>')
            fputs(*text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;", out->text);
        else
            fwrite(text, 1, 1, out->text);
    }
}

static void draw_text(vxm_canvas *canvas, const vxm_label *label)
{
    static const char *const anchors[] = {
        [VXM_AT_START] = "start", [VXM_AT_MIDDLE] = "middle", [VXM_AT_END] = "end"};
    vxm_stream *out = ((svg_canvas *)canvas)->out;
    fprintf(out->text, "<text x=\"%s\" y=\"%s", NUMBER(label->at.x), NUMBER(label->at.y));
    if (label->reads_upwards)
        fprintf(out->text, "\" transform=\"rotate(-90 %s %s)", NUMBER(label->at.x),
                NUMBER(label->at.y));
    fprintf(out->text, "\" font-size=\"%s\" fill=\"#%06x\" text-anchor=\"%s\">",
            NUMBER(label->size), label->colour, anchors[label->anchor]);
    put_escaped(out, label->text);
    fputs("</text>\n", out->text);
}

void vxm_write_svg(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out->text);
    fprintf(
        out->text,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d",
        VXM_PLOT_WIDTH, VXM_PLOT_HEIGHT, VXM_PLOT_WIDTH, VXM_PLOT_HEIGHT);
    fputs("\" font-family=\"Helvetica, Arial, sans-serif\" "
          "stroke-linecap=\"round\" stroke-linejoin=\"round\">\n"
          "<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n",
          out->text);
    svg_canvas svg = {{draw_line, draw_area, draw_text}, out};
    vxm_plot_of(found)(&svg.canvas, found, title, out);
    fputs("</svg>\n", out->text);
}
