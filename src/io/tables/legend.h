/* The colours and names of a plot's groups. */
#ifndef VXM_IO_TABLES_LEGEND_H
#define VXM_IO_TABLES_LEGEND_H

#include "base/measurements.h"
#include "io/tables/frame.h"

vxm_colour vxm_group_colour(size_t group, size_t count);
/* 0 if there is only one group. */
int vxm_legend_width(const vxm_measurements *found);
/* Of many groups, whose colours form a scale, it names an even selection. */
void vxm_draw_legend(const vxm_frame *frame, const vxm_measurements *found);

#endif
