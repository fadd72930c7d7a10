/* The plots of measurements, the same on any canvas. */
#ifndef VXM_IO_TABLES_PLOT_H
#define VXM_IO_TABLES_PLOT_H

#include "base/measurements.h"
#include "io/tables/canvas.h"
#include "io/tables/stream.h"

/* Stops early once `out`, where the plot is going, has failed or is cancelled. */
typedef void vxm_plot_fn(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                         vxm_stream *out);

vxm_plot_fn vxm_draw_histograms, vxm_draw_distributions, vxm_draw_curves, vxm_draw_columns;

/* The axis that stats are plotted against: t, else z, or 0 if the groups have neither. */
char vxm_curve_axis(const vxm_image_info *groups);

static inline vxm_plot_fn *vxm_plot_of(const vxm_measurements *found)
{
    return found->table                         ? vxm_draw_columns
           : found->each->edges                 ? vxm_draw_distributions
           : found->each->kind == VXM_HISTOGRAM ? vxm_draw_histograms
                                                : vxm_draw_curves;
}

#endif
