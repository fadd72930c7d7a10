/* Round values along an axis, with their labels. */
#ifndef VXM_IO_TABLES_TICKS_H
#define VXM_IO_TABLES_TICKS_H

#include "base/sizes.h"

enum { VXM_MAX_TICKS = 24 };

typedef struct vxm_ticks {
    int count;
    double values[VXM_MAX_TICKS];
    vxm_string labels[VXM_MAX_TICKS];
} vxm_ticks;

/* 0 at `low` and 1 at `high`, even if their difference overflows. */
double vxm_share_of_range(double value, double low, double high);

/* For an axis `length` pixels long, with labels side by side. */
void vxm_value_ticks(vxm_ticks *ticks, double low, double high, double length);
/* The same with whole numbers from 0 up to `last`. */
void vxm_index_ticks(vxm_ticks *ticks, double last, double length);
void vxm_upright_ticks(vxm_ticks *ticks, double low, double high, double length);
/* For an upright axis: whole numbers from 0, or powers of ten from 1, up to `high`. */
void vxm_count_ticks(vxm_ticks *ticks, double high, double length);
void vxm_decade_ticks(vxm_ticks *ticks, double high, double length);

/* The double nearest to whole * 10^power; NaN if it overflows. */
double vxm_decimal_value(long long whole, int power);

#endif
