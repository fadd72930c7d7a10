/* A canvas of pixels. */
#ifndef VXM_IO_TABLES_RASTER_H
#define VXM_IO_TABLES_RASTER_H

#include "io/tables/canvas.h"

typedef struct vxm_raster {
    vxm_canvas canvas;
    uint8_t rgb[VXM_PLOT_HEIGHT][VXM_PLOT_WIDTH][3];
    /* Of the line being drawn, so that its joints get their colour once. */
    uint8_t coverage[VXM_PLOT_HEIGHT][VXM_PLOT_WIDTH];
} vxm_raster;

/* NULL if memory is short. The caller frees it. */
vxm_raster *vxm_raster_create(void);

#endif
