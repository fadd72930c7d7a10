#include "io/tables/plot.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "io/tables/columns.h"
#include "io/tables/font.h"
#include "io/tables/legend.h"
#include "io/tables/ticks.h"
#include "io/tables/title.h"

enum {
    LEFT = 104,
    TOP = 76,
    BOTTOM = VXM_PLOT_HEIGHT - 68,
    HEIGHT = BOTTOM - TOP,
    MARGIN = 24,
    INSET = 8, /* keeps a spike in the first or last bin off the axis */
    TICK_LENGTH = 5,
    TITLE_SIZE = 20,
    NARROWEST_BAR = 6,
    LOWEST_BAR = 2,
    MAX_FILLED_GROUPS = 4,
    FLAT_RATIO = 30, /* a column this many times lower than the peak shows no shape */
};

enum { INK = 0x222222, PALE_INK = 0x555555, GRID = 0xe4e4e4 };

/* Below 1, so that a single voxel still has a bar. */
static const double LOG_FLOOR = 0.5;

typedef struct layout {
    vxm_canvas *canvas;
    const vxm_measurements *found;
    int right;
    int width;        /* of the columns, which start at LEFT + INSET */
    double low, high; /* the values at their ends */
    bool is_logarithmic, sums_bins;
    double top_count;
} layout;

typedef struct profile {
    int left, width;
    uint64_t columns[VXM_PLOT_WIDTH];
} profile;

static double x_of(const layout *plot, double value)
{
    const double share = vxm_share_of_range(value, plot->low, plot->high);
    return LEFT + INSET + round(plot->width * fmin(1, fmax(0, share)));
}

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
    shape->left = (int)x_of(plot, histogram->low);
    shape->width = (int)fmax(1, x_of(plot, histogram->high) - shape->left);
    (plot->sums_bins ? vxm_sum_to_columns : vxm_reduce_to_columns)(histogram, shape->width,
                                                                   shape->columns);
}

static void choose_value_range(layout *plot)
{
    plot->low = DBL_MAX;
    plot->high = -DBL_MAX;
    for (size_t group = 0; group < plot->found->count; group++) {
        plot->low = fmin(plot->low, fmax(-DBL_MAX, plot->found->each[group].low));
        plot->high = fmax(plot->high, fmin(DBL_MAX, plot->found->each[group].high));
    }
    if (plot->low == plot->high) {
        const double spread = fmax(1, fabs(plot->low) / 100);
        plot->low = fmax(-DBL_MAX, plot->low - spread);
        plot->high = fmin(DBL_MAX, plot->high + spread);
    }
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
        plot->sums_bins = vxm_bins_are_sparse(&found->each[group], plot->width);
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

/* One pixel wide, through the pixels whose top left corners are given. */
static void draw_rule(const layout *plot, double x0, double y0, double x1, double y1,
                      vxm_colour colour)
{
    const vxm_point ends[] = {{x0 + 0.5, y0 + 0.5}, {x1 + 0.5, y1 + 0.5}};
    plot->canvas->line(plot->canvas, ends, 2, 1, colour);
}

static void draw_text(const layout *plot, const char *text, double x, double y, vxm_anchor anchor)
{
    const vxm_label label = {
        .text = text, .at = {x, y}, .anchor = anchor, .size = VXM_FONT_SIZE, .colour = INK};
    plot->canvas->text(plot->canvas, &label);
}

static void draw_value_axis(const layout *plot)
{
    vxm_ticks ticks;
    vxm_value_ticks(&ticks, plot->low, plot->high, plot->width);
    double taken = 0;
    for (int t = 0; t < ticks.count; t++) {
        const double x = x_of(plot, ticks.values[t]);
        const double reach = vxm_text_width(ticks.labels[t].text, VXM_FONT_SIZE) / 2 + 4;
        draw_rule(plot, x, TOP, x, BOTTOM, GRID);
        draw_rule(plot, x, BOTTOM, x, BOTTOM + TICK_LENGTH, INK);
        /* A long last label moves in from the page's edge, if its neighbour leaves room. */
        const double middle = fmin(x, VXM_PLOT_WIDTH - reach);
        if (middle - reach >= taken)
            draw_text(plot, ticks.labels[t].text, middle, BOTTOM + 23, VXM_AT_MIDDLE);
        taken = middle + reach;
    }
    const char *type = vxm_type_name(plot->found->groups.type);
    char name[64];
    snprintf(name, sizeof name, "Voxel value (%s)", type ? type : "unknown type");
    draw_text(plot, name, (LEFT + plot->right) / 2.0, BOTTOM + 50, VXM_AT_MIDDLE);
}

static void draw_count_axis(const layout *plot)
{
    vxm_ticks ticks;
    if (plot->is_logarithmic)
        vxm_decade_ticks(&ticks, plot->top_count, HEIGHT);
    else
        vxm_count_ticks(&ticks, plot->top_count, HEIGHT);
    for (int t = 0; t < ticks.count; t++) {
        const double y = y_of(plot, ticks.values[t]);
        draw_rule(plot, LEFT, y, plot->right, y, GRID);
        draw_rule(plot, LEFT - TICK_LENGTH, y, LEFT, y, INK);
        draw_text(plot, ticks.labels[t].text, LEFT - TICK_LENGTH - 3, y + 6, VXM_AT_END);
    }
    char name[96];
    snprintf(name, sizeof name, "%s%s",
             plot->sums_bins                           ? "Voxels per column"
             : plot->found->each[0].bins > plot->width ? "Voxels in each column's fullest bin"
                                                       : "Voxels per bin",
             plot->is_logarithmic ? " (logarithmic scale)" : "");
    plot->canvas->text(plot->canvas, &(vxm_label){.text = name,
                                                  .at = {MARGIN, (TOP + BOTTOM) / 2.0},
                                                  .anchor = VXM_AT_MIDDLE,
                                                  .reads_upwards = true,
                                                  .size = VXM_FONT_SIZE,
                                                  .colour = INK});
}

static void draw_heading(const layout *plot, const char *title)
{
    const vxm_measurements *found = plot->found;
    /* An SVG viewer's font may be wider. */
    const double room = 0.9 * (VXM_PLOT_WIDTH - LEFT - MARGIN);
    const vxm_string fitted =
        vxm_fit_title(title && *title ? title : "Histogram", TITLE_SIZE, room);
    plot->canvas->text(
        plot->canvas,
        &(vxm_label){.text = fitted.text, .at = {LEFT, 34}, .size = TITLE_SIZE, .colour = INK});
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
    plot->canvas->text(
        plot->canvas,
        &(vxm_label){.text = line, .at = {LEFT, 60}, .size = VXM_FONT_SIZE, .colour = PALE_INK});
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
            draw_rule(plot, x, y, x, BOTTOM, colour);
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
        plot->canvas->area(plot->canvas, steps, count, groups == 1 ? 0.45 : 0.15, colour);
    if (groups == 1)
        separate_bars(plot, &shape, colour);
    /* The outline skips empty stretches, where it would look like a low count. */
    for (size_t first = 0, last = 1; last < count; last += 2)
        if (steps[last].y == BOTTOM) {
            plot->canvas->line(plot->canvas, steps + first, last + 1 - first, 1.6, colour);
            first = last + 1;
        }
}

void vxm_draw_histograms(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                         vxm_stream *out)
{
    const int legend_width = vxm_legend_width(found);
    layout plot = {.canvas = canvas, .found = found};
    plot.right = VXM_PLOT_WIDTH - MARGIN - (legend_width ? legend_width + 2 * INSET : MARGIN);
    plot.width = plot.right - LEFT - 2 * INSET;
    choose_value_range(&plot);
    choose_count_range(&plot, out);

    draw_heading(&plot, title);
    draw_value_axis(&plot);
    draw_count_axis(&plot);
    for (size_t group = 0; group < found->count && vxm_stream_goes_on(out); group++)
        draw_group(&plot, group);
    draw_rule(&plot, LEFT, TOP, LEFT, BOTTOM, INK);
    draw_rule(&plot, LEFT, BOTTOM, plot.right, BOTTOM, INK);
    vxm_draw_legend(canvas, found, (vxm_point){plot.right + 2 * INSET, TOP}, INK);
}
