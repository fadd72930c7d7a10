/* The plot of a histogram with logarithmic bins, on which a power law is a straight line. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "io/tables/legend.h"
#include "io/tables/plot.h"
#include "io/tables/text.h"

enum { LEAST_TICK_PITCH = 40, MOST_POINTS = 512, MOST_MARKS = 100, MARK_SIZE = 7 };

typedef struct layout {
    vxm_frame frame; /* in decades, as are these */
    double bottom, top;
} layout;

static double height_of(const vxm_measurement *histogram, int64_t bin)
{
    return log10(histogram->densities ? histogram->densities[bin] : (double)histogram->counts[bin]);
}

static double y_of(const layout *plot, double decade)
{
    return VXM_FRAME_BOTTOM - VXM_FRAME_INSET -
           (VXM_FRAME_HEIGHT - 2 * VXM_FRAME_INSET) *
               vxm_share_of_range(decade, plot->bottom, plot->top);
}

static void choose_ranges(layout *plot, const vxm_measurements *found)
{
    plot->frame.low = plot->bottom = INFINITY;
    plot->frame.high = plot->top = -INFINITY;
    for (const vxm_measurement *histogram = found->each; histogram < found->each + found->count;
         histogram++) {
        plot->frame.low = fmin(plot->frame.low, floor(log10(histogram->low)));
        plot->frame.high = fmax(plot->frame.high, fmin(ceil(log10(histogram->high)), 308));
        for (int64_t bin = 0; bin < histogram->bins; bin++) {
            if (histogram->counts[bin]) {
                plot->bottom = fmin(plot->bottom, floor(height_of(histogram, bin)));
                plot->top = fmax(plot->top, ceil(height_of(histogram, bin)));
            }
        }
    }
    plot->bottom = isfinite(plot->bottom) ? plot->bottom : 0;
    plot->top = fmax(plot->top, plot->bottom + 1);
}

static void list_decades(vxm_ticks *ticks, double low, double high, double length)
{
    const int stride = (int)ceil((high - low) * LEAST_TICK_PITCH / length);
    ticks->count = 0;
    for (int power = (int)low; power <= high && ticks->count < VXM_MAX_TICKS; power += stride) {
        ticks->labels[ticks->count] = vxm_short_string(vxm_decimal_value(1, power));
        ticks->values[ticks->count++] = power;
    }
}

static void draw_axes(const layout *plot, const vxm_measurements *found)
{
    const bool are_rows = *found->column.text;
    vxm_ticks ticks;
    list_decades(&ticks, plot->frame.low, plot->frame.high, plot->frame.width / 2.0);
    const vxm_string column = vxm_fit_title(found->column.text, VXM_FONT_SIZE, plot->frame.width);
    vxm_draw_x_axis(&plot->frame, &ticks, are_rows ? column.text : "Voxel value");
    list_decades(&ticks, plot->bottom, plot->top, VXM_FRAME_HEIGHT);
    for (int t = 0; t < ticks.count; t++)
        vxm_draw_y_tick(&plot->frame, round(y_of(plot, ticks.values[t])), ticks.labels[t].text);
    vxm_draw_y_name(&plot->frame, found->each->densities ? "Probability density"
                                  : are_rows             ? "Rows per bin"
                                                         : "Voxels per bin");
}

/* A point at the geometric middle of each bin that is not empty. */
static void draw_group(const layout *plot, const vxm_measurement *histogram, vxm_colour colour)
{
    vxm_canvas *canvas = plot->frame.canvas;
    vxm_point points[MOST_POINTS];
    size_t count = 0;
    for (int64_t bin = 0; bin < histogram->bins; bin++) {
        if (!histogram->counts[bin])
            continue;
        if (count == MOST_POINTS) {
            canvas->line(canvas, points, count, 1.2, colour);
            points[0] = points[count - 1];
            count = 1;
        }
        const vxm_point at = points[count++] = (vxm_point){
            vxm_frame_x(&plot->frame, log10(histogram->edges[bin]) + histogram->step / 2),
            y_of(plot, height_of(histogram, bin))};
        if (histogram->bins <= MOST_MARKS)
            canvas->line(canvas, (vxm_point[]){{at.x - 0.1, at.y}, {at.x + 0.1, at.y}}, 2,
                         MARK_SIZE, colour);
    }
    if (count > 1)
        canvas->line(canvas, points, count, 1.2, colour);
}

void vxm_draw_distributions(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                            vxm_stream *out)
{
    layout plot = {.frame = vxm_lay_out_frame(canvas, VXM_FRAME_LEFT, vxm_legend_width(found))};
    choose_ranges(&plot, found);
    uint64_t left_out = 0;
    for (size_t group = 0; group < found->count; group++)
        left_out += found->each[group].below + found->each[group].above + found->each[group].nan;
    char line[256];
    snprintf(line, sizeof line, "Bins of %s decades. Left out: %" PRIu64,
             vxm_number_string(found->each->step).text, left_out);
    vxm_draw_headings(&plot.frame, title && *title ? title : "Histogram", line);
    draw_axes(&plot, found);
    for (size_t group = 0; group < found->count && vxm_stream_goes_on(out); group++)
        draw_group(&plot, &found->each[group], vxm_group_colour(group, found->count));
    vxm_draw_axis_lines(&plot.frame);
    vxm_draw_legend(&plot.frame, found);
}
