/* From the numbers that pages store to the values that the file means. */
#ifndef VXM_IO_FORMATS_TIFF_VALUES_H
#define VXM_IO_FORMATS_TIFF_VALUES_H

#include "io/formats/tiff/pages.h"

enum { VXM_TIFF_MAX_COEFFICIENTS = 5 };

/* A calibration of values, with the functions numbered as in ImageJ. */
typedef struct vxm_tiff_curve {
    bool is_given;
    int function;
    int count;
    double coefficients[VXM_TIFF_MAX_COEFFICIENTS];
    bool clips_at_zero;
} vxm_tiff_curve;

enum { VXM_TIFF_CURVE_LINE = 0, VXM_TIFF_CURVE_PARABOLA = 1 };

/* All 0 if the stored numbers are the values. The owner frees the table. */
typedef struct vxm_tiff_values {
    bool is_offset; /* uint16 that stands for int16, 32768 lower */
    double *table;  /* the value of each pattern of 8 or 16 bits */
} vxm_tiff_values;

/* Sets the image's `type` if the curve changes it. Drops the pages' display marks where they no
 * longer hold. `name` is the file's. */
vxm_status vxm_tiff_plan_values(const char *name, const vxm_tiff_curve *curve,
                                vxm_tiff_pages *pages, vxm_tiff_values *values, vxm_type *type,
                                vxm_error *error);
/* Converts a box in place: each stored number starts where its value is to be. */
vxm_status vxm_tiff_convert_values(const char *name, const vxm_tiff_values *values,
                                   const vxm_tiff_page *page, int ndim, const int64_t *count,
                                   void *data, const int64_t *strides, const vxm_threads *threads,
                                   vxm_error *error);

#endif
