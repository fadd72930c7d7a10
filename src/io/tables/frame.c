#include "io/tables/frame.h"

#include <float.h>
#include <math.h>

#include "io/tables/text.h"

enum { MARGIN = 24, TICK_LENGTH = 5, TITLE_SIZE = 20, LABEL_INDENT = 44 };
enum { PALE_INK = 0x555555, GRID = 0xe4e4e4 };

vxm_frame vxm_lay_out_frame(vxm_canvas *canvas, int left, int legend_width)
{
    const int right =
        VXM_PLOT_WIDTH - MARGIN - (legend_width ? legend_width + 2 * VXM_FRAME_INSET : MARGIN);
    return (vxm_frame){canvas, left, right, .width = right - left - 2 * VXM_FRAME_INSET};
}

void vxm_widen_range(double *low, double *high)
{
    if (*low != *high)
        return;
    const double spread = fmax(1, fabs(*low) / 100);
    *low = fmax(-DBL_MAX, *low - spread);
    *high = fmin(DBL_MAX, *high + spread);
}

double vxm_frame_x(const vxm_frame *frame, double value)
{
    const double share = vxm_share_of_range(value, frame->low, frame->high);
    return frame->left + VXM_FRAME_INSET + round(frame->width * fmin(1, fmax(0, share)));
}

void vxm_draw_rule(const vxm_frame *frame, double x0, double y0, double x1, double y1,
                   vxm_colour colour)
{
    const vxm_point ends[] = {{x0 + 0.5, y0 + 0.5}, {x1 + 0.5, y1 + 0.5}};
    frame->canvas->line(frame->canvas, ends, 2, 1, colour);
}

static void draw_text(const vxm_frame *frame, const char *text, double x, double y,
                      vxm_anchor anchor)
{
    const vxm_label label = {
        .text = text, .at = {x, y}, .anchor = anchor, .size = VXM_FONT_SIZE, .colour = VXM_INK};
    frame->canvas->text(frame->canvas, &label);
}

void vxm_draw_headings(const vxm_frame *frame, const char *title, const char *subtitle)
{
    /* An SVG viewer's font may be wider. */
    const double room = 0.9 * (VXM_PLOT_WIDTH - frame->left - MARGIN);
    const vxm_string fitted = vxm_fit_title(title, TITLE_SIZE, room);
    const vxm_label labels[] = {
        {.text = fitted.text, .at = {frame->left, 34}, .size = TITLE_SIZE, .colour = VXM_INK},
        {.text = subtitle, .at = {frame->left, 60}, .size = VXM_FONT_SIZE, .colour = PALE_INK}};
    frame->canvas->text(frame->canvas, &labels[0]);
    frame->canvas->text(frame->canvas, &labels[1]);
}

void vxm_draw_x_axis(const vxm_frame *frame, const vxm_ticks *ticks, const char *name)
{
    const double bottom = VXM_FRAME_BOTTOM;
    double taken = 0;
    for (int t = 0; t < ticks->count; t++) {
        const double x = vxm_frame_x(frame, ticks->values[t]);
        const double half_width = vxm_text_width(ticks->labels[t].text, VXM_FONT_SIZE) / 2 + 4;
        vxm_draw_rule(frame, x, VXM_FRAME_TOP, x, bottom, GRID);
        vxm_draw_rule(frame, x, bottom, x, bottom + TICK_LENGTH, VXM_INK);
        /* A long last label moves in from the page's edge, if its neighbour leaves room. */
        const double middle = fmin(x, VXM_PLOT_WIDTH - half_width);
        if (middle - half_width >= taken)
            draw_text(frame, ticks->labels[t].text, middle, bottom + 23, VXM_AT_MIDDLE);
        taken = middle + half_width;
    }
    draw_text(frame, name, (frame->left + frame->right) / 2.0, bottom + 50, VXM_AT_MIDDLE);
}

void vxm_draw_y_tick(const vxm_frame *frame, double y, const char *label)
{
    vxm_draw_rule(frame, frame->left, y, frame->right, y, GRID);
    vxm_draw_rule(frame, frame->left - TICK_LENGTH, y, frame->left, y, VXM_INK);
    draw_text(frame, label, frame->left - TICK_LENGTH - 3, y + 6, VXM_AT_END);
}

void vxm_draw_y_name(const vxm_frame *frame, const char *name)
{
    const vxm_label label = {.text = name,
                             .at = {MARGIN, (VXM_FRAME_TOP + VXM_FRAME_BOTTOM) / 2.0},
                             .anchor = VXM_AT_MIDDLE,
                             .reads_upwards = true,
                             .size = VXM_FONT_SIZE,
                             .colour = VXM_INK};
    frame->canvas->text(frame->canvas, &label);
}

vxm_frame vxm_lay_out_value_frame(vxm_canvas *canvas, double low, double high, int legend_width)
{
    vxm_ticks ticks;
    vxm_upright_ticks(&ticks, low, high, VXM_FRAME_HEIGHT);
    double left = VXM_FRAME_LEFT;
    for (int t = 0; t < ticks.count; t++)
        left = fmax(left, LABEL_INDENT + vxm_text_width(ticks.labels[t].text, VXM_FONT_SIZE));
    return vxm_lay_out_frame(canvas, (int)left, legend_width);
}

double vxm_frame_y(double value, double low, double high)
{
    const double share = vxm_share_of_range(value, low, high);
    return VXM_FRAME_BOTTOM - VXM_FRAME_INSET - share * (VXM_FRAME_HEIGHT - 2 * VXM_FRAME_INSET);
}

void vxm_draw_value_axis(const vxm_frame *frame, double low, double high, const char *name)
{
    vxm_ticks ticks;
    vxm_upright_ticks(&ticks, low, high, VXM_FRAME_HEIGHT);
    for (int t = 0; t < ticks.count; t++)
        vxm_draw_y_tick(frame, round(vxm_frame_y(ticks.values[t], low, high)),
                        ticks.labels[t].text);
    vxm_draw_y_name(frame, name);
}

void vxm_draw_axis_lines(const vxm_frame *frame)
{
    vxm_draw_rule(frame, frame->left, VXM_FRAME_TOP, frame->left, VXM_FRAME_BOTTOM, VXM_INK);
    vxm_draw_rule(frame, frame->left, VXM_FRAME_BOTTOM, frame->right, VXM_FRAME_BOTTOM, VXM_INK);
}
