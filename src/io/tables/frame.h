/* What all plots share: the page's layout, its headings, and the two axes. */
#ifndef VXM_IO_TABLES_FRAME_H
#define VXM_IO_TABLES_FRAME_H

#include "io/tables/canvas.h"
#include "io/tables/ticks.h"

enum {
    VXM_FRAME_LEFT = 104,
    VXM_FRAME_TOP = 76,
    VXM_FRAME_BOTTOM = VXM_PLOT_HEIGHT - 68,
    VXM_FRAME_HEIGHT = VXM_FRAME_BOTTOM - VXM_FRAME_TOP,
    VXM_FRAME_INSET = 8, /* keeps the first and last value off the axes */
    VXM_INK = 0x222222
};

typedef struct vxm_frame {
    vxm_canvas *canvas;
    int left, right;
    int width;        /* of the data, which start at left + VXM_FRAME_INSET */
    double low, high; /* the values at their ends */
} vxm_frame;

/* Leaves room for a legend of that width, which may be 0. `low` and `high` are not set. */
vxm_frame vxm_lay_out_frame(vxm_canvas *canvas, int left, int legend_width);
/* Widens a range of no width, so that it can be drawn. */
void vxm_widen_range(double *low, double *high);
double vxm_frame_x(const vxm_frame *frame, double value);

/* One pixel wide, through the pixels whose top left corners are given. */
void vxm_draw_rule(const vxm_frame *frame, double x0, double y0, double x1, double y1,
                   vxm_colour colour);
/* The title may be any bytes. */
void vxm_draw_headings(const vxm_frame *frame, const char *title, const char *subtitle);
void vxm_draw_x_axis(const vxm_frame *frame, const vxm_ticks *ticks, const char *name);
void vxm_draw_y_tick(const vxm_frame *frame, double y, const char *label);
void vxm_draw_y_name(const vxm_frame *frame, const char *name);
/* For an upright axis of values from `low` to `high`. The frame leaves room for their labels. */
vxm_frame vxm_lay_out_value_frame(vxm_canvas *canvas, double low, double high, int legend_width);
double vxm_frame_y(double value, double low, double high);
void vxm_draw_value_axis(const vxm_frame *frame, double low, double high, const char *name);
/* The lines of the two axes, which go over the data. */
void vxm_draw_axis_lines(const vxm_frame *frame);

#endif
