/* Borders and windows, for the references of filters. */
#ifndef SUPPORT_REFERENCE_WINDOWS_H
#define SUPPORT_REFERENCE_WINDOWS_H

#include "support/reference.h"

/* The index that the border shows at `offset` from `centre`, or -1 for the constant. */
int64_t shown_index(const char *border, int64_t centre, int64_t offset, int64_t length);
void blur_axis(reference *data, int axis, double sigma, int64_t radius, const char *border);

/* The voxels round one centre, as the border shows them. */
typedef struct window {
    const reference *data;
    const char *border;
    int64_t sizes[VXM_MAX_AXES];
    int64_t count;
    int64_t *sources; /* voxel offsets, the first axis fastest; -1 for the constant */
} window;

/* `sizes` has a number for each axis. The caller frees `sources`. */
window window_create(const reference *data, const char *border, const double *sizes);
/* A square within each frame. */
window frame_window(const reference *data, const char *border, int64_t radius);
void window_move(window *w, const int64_t *centre);
double window_value(const window *w, int64_t tap);
/* NaN ranks lowest, and -0 below +0. Reorders the values. */
double value_of_rank(double *values, int64_t count, int64_t rank);

#endif
