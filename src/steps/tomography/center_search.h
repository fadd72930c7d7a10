/* The two ways to find the axis of rotation. Each is a chain of host functions that take in samples
 * of the projections one after another, so that little is in memory at once. They compute in
 * float64, in a fixed order, and with no function of the C library that rounds differently from one
 * machine to the next. */
#ifndef VXM_STEPS_TOMOGRAPHY_CENTER_SEARCH_H
#define VXM_STEPS_TOMOGRAPHY_CENTER_SEARCH_H

#include "steps/tomography/views.h"

/* What a search has found. */
typedef struct vxm_center_estimate {
    double center, score;
    bool overflows[2]; /* as in vxm_found_center */
} vxm_center_estimate;

typedef struct vxm_turned_view {
    double degrees; /* from the first view after the circle's widest gap, up to 360 */
    int64_t frame;
} vxm_turned_view;

/* The views in the order of their angles. */
typedef struct vxm_circle {
    vxm_turned_view *views;
    int64_t count;
    double step; /* the usual gap between neighbours */
} vxm_circle;

/* Where a search looks, and what it fills in. */
typedef struct vxm_center_search {
    vxm_value *projections;
    const vxm_circle *circle;
    int64_t group[VXM_Z]; /* the indices along p, t and c */
    vxm_center_estimate *estimate;
} vxm_center_search;

/* `*last` is the result of the host function after which the estimate is complete. */
typedef vxm_status vxm_center_method(const vxm_center_search *search, vxm_value **last,
                                     vxm_error *error);
vxm_center_method vxm_add_mirror_search, vxm_add_vo_search;

/* Whether two views are 180 degrees apart, to within 1.5 steps. */
bool vxm_has_opposite_views(const vxm_circle *circle);

/* ---- center_samples.c ---- */

/* The graph owns the list. */
vxm_status vxm_order_views(vxm_graph *graph, const vxm_views *views, vxm_circle *circle,
                           vxm_error *error);

typedef struct vxm_indices_run {
    int64_t first, count, step;
} vxm_indices_run;

/* These frames and rows, in all columns, or with `averages` the mean of those rows. */
vxm_status vxm_add_sample(const vxm_center_search *search, vxm_indices_run frames,
                          vxm_indices_run rows, bool averages, vxm_value **sample,
                          vxm_error *error);
/* Adds a host function of the samples, which follows `*last` unless that is NULL, and becomes it.
 */
vxm_status vxm_add_link(const vxm_operator *op, vxm_value *const *samples, int count, void *table,
                        vxm_value **last, vxm_error *error);

enum { VXM_WIDEST_TAP = 12 };

/* A Gaussian of a sigma up to 3, cut off at 4 sigma. */
typedef struct vxm_taps {
    int radius;
    double weights[2 * VXM_WIDEST_TAP + 1];
} vxm_taps;

vxm_taps vxm_gaussian_taps(double sigma);
/* With the border `reflect`. */
void vxm_smooth_line(const vxm_taps *taps, const double *line, int64_t length, double *smooth);
/* Copies a finite line without its dead pixels and zingers, which would outweigh the sample: those
 * that differ from the median of five by more than the whole range of such medians. */
void vxm_despike_line(const double *line, int64_t length, double *clean);
bool vxm_is_finite_line(const double *line, int64_t length);
vxm_status vxm_refuse_nan(vxm_error *error);

/* The place of the least of the parabola through scores[at] and its neighbours. */
double vxm_vertex(const double *scores, int64_t count, int64_t at);
/* From the highest value that each column has in any view. It reorders those. */
void vxm_find_overflows(double *highest, int64_t width, bool *overflows);

#endif
