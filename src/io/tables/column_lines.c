/* The plot of a table that has one, such as a hysteresis loop: some columns against another. */
#include <float.h>
#include <math.h>

#include "io/tables/legend.h"
#include "io/tables/plot.h"
#include "io/tables/stroke.h"

enum { MAX_MARKED_ROWS = 200, MAX_LINES = 8 };

static double number_at(const vxm_row_source *table, const vxm_datum *cells, size_t column)
{
    return vxm_datum_number(cells[column], table->columns[column].type);
}

/* Of the finite numbers in `count` columns. */
static void find_range(const vxm_row_source *table, size_t first, size_t count, vxm_stream *out,
                       double *low, double *high)
{
    *low = DBL_MAX;
    *high = -DBL_MAX;
    vxm_row_block block = {0};
    const vxm_datum *cells;
    for (int64_t row = 0; vxm_stream_takes_row(out, table, row, &block, &cells); row++) {
        for (size_t c = first; c < first + count; c++) {
            const double number = number_at(table, cells, c);
            *low = isfinite(number) ? fmin(*low, number) : *low;
            *high = isfinite(number) ? fmax(*high, number) : *high;
        }
    }
    vxm_row_block_clear(&block);
    if (*low > *high)
        *low = *high = 0;
    vxm_widen_range(low, high);
}

/* A row without a finite number leaves a gap. */
static void draw_line(const vxm_frame *frame, const vxm_row_source *table, size_t line, double low,
                      double high, vxm_stream *out)
{
    const vxm_colour colour = vxm_group_colour(line, table->plot->y_count);
    vxm_stroke stroke = {.count = 0};
    vxm_row_block block = {0};
    const vxm_datum *cells;
    for (int64_t row = 0; vxm_stream_takes_row(out, table, row, &block, &cells); row++) {
        const double x = number_at(table, cells, table->plot->x),
                     y = number_at(table, cells, table->plot->first_y + line);
        if (!isfinite(y)) {
            vxm_end_stroke(frame->canvas, &stroke, colour);
            continue;
        }
        const vxm_point point = {vxm_frame_x(frame, x) + 0.5, vxm_frame_y(y, low, high) + 0.5};
        vxm_extend_stroke(frame->canvas, &stroke, point, colour);
        if (table->row_count <= MAX_MARKED_ROWS)
            vxm_draw_dot(frame->canvas, point, colour);
    }
    vxm_end_stroke(frame->canvas, &stroke, colour);
    vxm_row_block_clear(&block);
}

void vxm_draw_columns(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                      vxm_stream *out)
{
    const vxm_row_source *table = found->table;
    const vxm_table_plot *plot = table->plot;
    /* The legend names the lines as it does channels. */
    char *names[MAX_LINES];
    for (size_t line = 0; line < plot->y_count; line++)
        names[line] = table->columns[plot->first_y + line].name;
    const vxm_measurements lines = {
        .groups = {.ndim = 1, .axes = "c", .shape = {(int64_t)plot->y_count}},
        .count = plot->y_count,
        .channels = {.items = names, .count = plot->y_count}};
    double low, high;
    find_range(table, plot->first_y, plot->y_count, out, &low, &high);
    vxm_frame frame = vxm_lay_out_value_frame(canvas, low, high, vxm_legend_width(&lines));
    find_range(table, plot->x, 1, out, &frame.low, &frame.high);
    vxm_draw_headings(&frame, title && *title ? title : plot->y_name, plot->heading);
    vxm_ticks ticks;
    if (table->columns[plot->x].type == VXM_COLUMN_INT64)
        vxm_index_ticks(&ticks, frame.high, frame.width);
    else
        vxm_value_ticks(&ticks, frame.low, frame.high, frame.width);
    vxm_draw_x_axis(&frame, &ticks, plot->x_name);
    vxm_draw_value_axis(&frame, low, high, plot->y_name);
    for (size_t line = 0; line < plot->y_count; line++)
        draw_line(&frame, table, line, low, high, out);
    vxm_draw_axis_lines(&frame);
    vxm_draw_legend(&frame, &lines);
}
