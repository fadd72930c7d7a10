/* The plot of `histogram`. */
#include "io/tables/plot.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "io/tables/columns.h"
#include "io/tables/legend.h"
#include "io/tables/text.h"

enum {
    BOTTOM = VXM_FRAME_BOTTOM,
    HEIGHT = VXM_FRAME_HEIGHT,
    NARROWEST_BAR = 6,
    LOWEST_BAR = 2,
    MAX_FILLED_GROUPS = 4,
    FLAT_RATIO = 30, /* a column this many times lower than the peak shows no shape */
};

/* Below 1, so that a single voxel still has a bar. */
static const double LOG_FLOOR = 0.5;

typedef struct layout {
    vxm_frame frame;
    const vxm_measurements *found;
    bool is_logarithmic, sums_bins;
    double top_count;
} layout;

typedef struct profile {
    int left, width;
    uint64_t columns[VXM_PLOT_WIDTH];
} profile;

static double y_of(const layout *plot, double count)
{
    if (count == 0)
        return BOTTOM;
    const double share = plot->is_logarithmic
                             ? log(count / LOG_FLOOR) / log(plot->top_count / LOG_FLOOR)
                             : count / plot->top_count;
    return BOTTOM - fmax(LOWEST_BAR, round(HEIGHT * share));
}

static void take_profile(const layout *plot, size_t group, profile *shape)
{
    const vxm_measurement *histogram = &plot->found->each[group];
    shape->left = (int)vxm_frame_x(&plot->frame, histogram->low);
    shape->width = (int)fmax(1, vxm_frame_x(&plot->frame, histogram->high) - shape->left);
    (plot->sums_bins ? vxm_sum_to_columns : vxm_reduce_to_columns)(histogram, shape->width,
                                                                   shape->columns);
}

static void choose_value_range(layout *plot)
{
    plot->frame.low = DBL_MAX;
    plot->frame.high = -DBL_MAX;
    for (size_t group = 0; group < plot->found->count; group++) {
        plot->frame.low = fmin(plot->frame.low, fmax(-DBL_MAX, plot->found->each[group].low));
        plot->frame.high = fmax(plot->frame.high, fmin(DBL_MAX, plot->found->each[group].high));
    }
    vxm_widen_range(&plot->frame.low, &plot->frame.high);
}

static bool is_flattened(const profile *shape, uint64_t peak)
{
    int rest = 0, flat = 0;
    for (int column = 0; column < shape->width; column++) {
        const uint64_t count = shape->columns[column];
        rest += count > 0 && count < peak;
        flat += count > 0 && count <= peak / FLAT_RATIO;
    }
    return 4 * flat > 3 * rest;
}

static void choose_count_range(layout *plot, vxm_stream *out)
{
    const vxm_measurements *found = plot->found;
    uint64_t peak = 1;
    plot->sums_bins = true;
    for (size_t group = 0; group < found->count && plot->sums_bins && vxm_stream_goes_on(out);
         group++)
        plot->sums_bins = vxm_bins_are_sparse(&found->each[group], plot->frame.width);
    for (size_t group = 0; group < found->count && vxm_stream_goes_on(out); group++) {
        profile shape;
        take_profile(plot, group, &shape);
        for (int column = 0; column < shape.width; column++)
            if (peak < shape.columns[column])
                peak = shape.columns[column];
    }
    for (size_t group = 0; group < found->count && !plot->is_logarithmic && vxm_stream_goes_on(out);
         group++) {
        profile shape;
        take_profile(plot, group, &shape);
        plot->is_logarithmic = is_flattened(&shape, peak);
    }
    const double headroom = 1.04;
    plot->top_count = plot->is_logarithmic ? pow((double)peak, headroom) : (double)peak * headroom;
}

static void draw_value_axis(const layout *plot)
{
    vxm_ticks ticks;
    vxm_value_ticks(&ticks, plot->frame.low, plot->frame.high, plot->frame.width);
    const char *type = vxm_type_name(plot->found->groups.type);
    char name[64];
    snprintf(name, sizeof name, "Voxel value (%s)", type ? type : "unknown type");
    const vxm_string column =
        vxm_fit_title(plot->found->column.text, VXM_FONT_SIZE, plot->frame.width);
    vxm_draw_x_axis(&plot->frame, &ticks, *column.text ? column.text : name);
}

static void draw_count_axis(const layout *plot)
{
    vxm_ticks ticks;
    if (plot->is_logarithmic)
        vxm_decade_ticks(&ticks, plot->top_count, HEIGHT);
    else
        vxm_count_ticks(&ticks, plot->top_count, HEIGHT);
    for (int t = 0; t < ticks.count; t++)
        vxm_draw_y_tick(&plot->frame, y_of(plot, ticks.values[t]), ticks.labels[t].text);
    char name[96];
    snprintf(name, sizeof name, "%s %s%s", *plot->found->column.text ? "Rows" : "Voxels",
             plot->sums_bins                                 ? "per column"
             : plot->found->each[0].bins > plot->frame.width ? "in each column's fullest bin"
                                                             : "per bin",
             plot->is_logarithmic ? " (logarithmic scale)" : "");
    vxm_draw_y_name(&plot->frame, name);
}

static void draw_heading(const layout *plot, const char *title)
{
    const vxm_measurements *found = plot->found;
    uint64_t below = 0, above = 0, nan = 0;
    for (size_t group = 0; group < found->count; group++) {
        below += found->each[group].below;
        above += found->each[group].above;
        nan += found->each[group].nan;
    }
    char groups[48] = "", line[192];
    if (found->count > 1)
        snprintf(groups, sizeof groups, " in all %zu groups", found->count);
    const int64_t bins = found->each[0].bins;
    snprintf(line, sizeof line,
             "%" PRId64 " bin%s. Left out%s: %" PRIu64 " below, %" PRIu64 " above, %" PRIu64 " NaN",
             bins, bins == 1 ? "" : "s", groups, below, above, nan);
    vxm_draw_headings(&plot->frame, title && *title ? title : "Histogram", line);
}

/* Returns the number of points, at most two for each column and two more. */
static size_t trace_steps(const layout *plot, const profile *shape, vxm_point *steps)
{
    size_t count = 0;
    double level = BOTTOM;
    for (int column = 0; column <= shape->width; column++) {
        const double y =
            column < shape->width ? y_of(plot, (double)shape->columns[column]) : BOTTOM;
        if (y == level)
            continue;
        steps[count++] = (vxm_point){shape->left + column, level};
        steps[count++] = (vxm_point){shape->left + column, y};
        level = y;
    }
    return count;
}

static void separate_bars(const layout *plot, const profile *shape, vxm_colour colour)
{
    const vxm_measurement *histogram = &plot->found->each[0];
    const double scale = (double)shape->width / (double)histogram->bins;
    for (int64_t bin = 1; bin < histogram->bins && scale >= NARROWEST_BAR; bin++) {
        const double x = shape->left + round((double)bin * scale);
        const double y =
            y_of(plot, fmin((double)histogram->counts[bin - 1], (double)histogram->counts[bin]));
        if (y < BOTTOM)
            vxm_draw_rule(&plot->frame, x, y, x, BOTTOM, colour);
    }
}

static void draw_group(const layout *plot, size_t group)
{
    const size_t groups = plot->found->count;
    profile shape;
    take_profile(plot, group, &shape);
    vxm_point steps[2 * VXM_PLOT_WIDTH + 2];
    const size_t count = trace_steps(plot, &shape, steps);
    if (count == 0)
        return;
    const vxm_colour colour = vxm_group_colour(group, groups);
    if (groups <= MAX_FILLED_GROUPS)
        plot->frame.canvas->area(plot->frame.canvas, steps, count, groups == 1 ? 0.45 : 0.15,
                                 colour);
    if (groups == 1)
        separate_bars(plot, &shape, colour);
    /* The outline skips empty stretches, where it would look like a low count. */
    for (size_t first = 0, last = 1; last < count; last += 2)
        if (steps[last].y == BOTTOM) {
            plot->frame.canvas->line(plot->frame.canvas, steps + first, last + 1 - first, 1.6,
                                     colour);
            first = last + 1;
        }
}

void vxm_draw_histograms(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                         vxm_stream *out)
{
    layout plot = {vxm_lay_out_frame(canvas, VXM_FRAME_LEFT, vxm_legend_width(found)),
                   .found = found};
    choose_value_range(&plot);
    choose_count_range(&plot, out);

    draw_heading(&plot, title);
    draw_value_axis(&plot);
    draw_count_axis(&plot);
    for (size_t group = 0; group < found->count && vxm_stream_goes_on(out); group++)
        draw_group(&plot, group);
    vxm_draw_axis_lines(&plot.frame);
    vxm_draw_legend(&plot.frame, found);
}
