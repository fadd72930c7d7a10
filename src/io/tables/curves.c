/* The plot of `stats`: the mean against t or z, with a line for each index of the other axes. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/image.h"
#include "io/tables/legend.h"
#include "io/tables/plot.h"
#include "io/tables/stroke.h"

enum { MAX_MARKED_POINTS = 60 };

typedef struct curves {
    vxm_frame frame;
    const vxm_measurements *found;
    char letter;            /* of the axis that runs along x */
    int64_t length, stride; /* of that axis, among the groups */
    double low, high;       /* of the means */
} curves;

char vxm_curve_axis(const vxm_image_info *groups)
{
    return (char)(vxm_axis_position(groups, 't') >= 0   ? 't'
                  : vxm_axis_position(groups, 'z') >= 0 ? 'z'
                                                        : 0);
}

static double position_of(const curves *plot, int64_t index)
{
    return plot->found->times ? plot->found->times[index] : (double)index;
}

static void choose_mean_range(curves *plot)
{
    plot->low = DBL_MAX;
    plot->high = -DBL_MAX;
    for (size_t group = 0; group < plot->found->count; group++) {
        const double mean = plot->found->each[group].mean;
        plot->low = isfinite(mean) ? fmin(plot->low, mean) : plot->low;
        plot->high = isfinite(mean) ? fmax(plot->high, mean) : plot->high;
    }
    if (plot->low > plot->high)
        plot->low = plot->high = 0;
    vxm_widen_range(&plot->low, &plot->high);
}

static void draw_position_axis(curves *plot)
{
    vxm_frame *frame = &plot->frame;
    frame->low = frame->high = position_of(plot, 0);
    for (int64_t i = 1; i < plot->length; i++) {
        frame->low = fmin(frame->low, position_of(plot, i));
        frame->high = fmax(frame->high, position_of(plot, i));
    }
    vxm_widen_range(&frame->low, &frame->high);
    vxm_ticks ticks;
    if (plot->found->times)
        vxm_value_ticks(&ticks, frame->low, frame->high, frame->width);
    else
        vxm_index_ticks(&ticks, (double)(plot->length - 1), frame->width);
    vxm_draw_x_axis(frame, &ticks,
                    plot->found->times    ? "Time (s)"
                    : plot->letter == 't' ? "Time point (t)"
                                          : "Frame (z)");
}

/* A frame without a finite mean leaves a gap. */
static void draw_curve(const curves *plot, int64_t curve, vxm_colour colour)
{
    vxm_canvas *canvas = plot->frame.canvas;
    const vxm_measurement *first = plot->found->each +
                                   curve / plot->stride * plot->stride * plot->length +
                                   curve % plot->stride;
    vxm_stroke line = {.count = 0};
    for (int64_t i = 0; i < plot->length; i++) {
        const double mean = first[i * plot->stride].mean;
        if (!isfinite(mean)) {
            vxm_end_stroke(canvas, &line, colour);
            continue;
        }
        const vxm_point point = {vxm_frame_x(&plot->frame, position_of(plot, i)) + 0.5,
                                 vxm_frame_y(mean, plot->low, plot->high) + 0.5};
        vxm_extend_stroke(canvas, &line, point, colour);
        if (plot->found->count <= 4 * (size_t)MAX_MARKED_POINTS &&
            plot->length <= MAX_MARKED_POINTS)
            vxm_draw_dot(canvas, point, colour);
    }
    vxm_end_stroke(canvas, &line, colour);
}

/* The groups without the axis that runs along x: one for each curve. */
static vxm_measurements curves_as_groups(curves *plot)
{
    const vxm_image_info *groups = &plot->found->groups;
    const int axis = vxm_axis_position(groups, plot->letter);
    plot->length = groups->shape[axis];
    plot->stride = vxm_product(groups->shape + axis + 1, groups->ndim - axis - 1);
    vxm_measurements lines = {.count = plot->found->count / (size_t)plot->length,
                              .channels = plot->found->channels};
    for (int a = 0; a < groups->ndim; a++) {
        if (a == axis)
            continue;
        lines.groups.axes[lines.groups.ndim] = groups->axes[a];
        lines.groups.shape[lines.groups.ndim++] = groups->shape[a];
    }
    return lines;
}

void vxm_draw_curves(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                     vxm_stream *out)
{
    curves plot = {.found = found, .letter = vxm_curve_axis(&found->groups)};
    const vxm_measurements lines = curves_as_groups(&plot);
    choose_mean_range(&plot);
    plot.frame = vxm_lay_out_value_frame(canvas, plot.low, plot.high, vxm_legend_width(&lines));
    char text[96];
    snprintf(text, sizeof text, "The mean of the finite values in each of %lld %s%s",
             (long long)plot.length, plot.letter == 't' ? "time point" : "frame",
             plot.length == 1 ? "" : "s");
    vxm_draw_headings(&plot.frame, title && *title ? title : "Mean", text);
    draw_position_axis(&plot);
    vxm_draw_value_axis(&plot.frame, plot.low, plot.high, "Mean value");
    for (size_t curve = 0; curve < lines.count && vxm_stream_goes_on(out); curve++)
        draw_curve(&plot, (int64_t)curve, vxm_group_colour(curve, lines.count));
    vxm_draw_axis_lines(&plot.frame);
    vxm_draw_legend(&plot.frame, &lines);
}
