/* The layout of a histogram's plot, the same on any canvas. */
#ifndef VXM_IO_TABLES_PLOT_H
#define VXM_IO_TABLES_PLOT_H

#include "base/measurements.h"
#include "io/tables/canvas.h"
#include "io/tables/stream.h"

/* Stops early once `out`, where the plot is going, has failed or is cancelled. */
void vxm_draw_histograms(vxm_canvas *canvas, const vxm_measurements *found, const char *title,
                         vxm_stream *out);

#endif
