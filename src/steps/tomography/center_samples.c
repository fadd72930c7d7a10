/* What the searches for the centre share: the order of the views, samples, and smoothing. */
#include <stdlib.h>

#include "base/arrays.h"
#include "steps/compose.h"
#include "steps/tomography/center_search.h"

/* An edge is within the sample if it lies this share of the way from air to the thickest part. */
#define OVERFLOW_SHARE 0.1

static int compare_views(const void *a, const void *b)
{
    const vxm_turned_view *first = a, *second = b;
    const int order = vxm_compare_doubles(&first->degrees, &second->degrees);
    return order ? order : (first->frame > second->frame) - (first->frame < second->frame);
}

static void sort_from(vxm_circle *circle, const vxm_views *views, double start)
{
    for (int64_t i = 0; i < views->count; i++) {
        const double turned = fmod(views->degrees[i] - start, 360);
        circle->views[i] = (vxm_turned_view){turned < 0 ? turned + 360 : turned, i};
    }
    qsort(circle->views, (size_t)circle->count, sizeof *circle->views, compare_views);
}

/* Half the arc lies in gaps up to this one, so neither repeated views nor a missing few sway it. */
static vxm_status find_step(vxm_circle *circle, vxm_error *error)
{
    const int64_t count = circle->count - 1;
    double *gaps = malloc((size_t)count * sizeof *gaps);
    if (!gaps)
        return VXM_FAIL_MEMORY(error);
    for (int64_t i = 0; i < count; i++)
        gaps[i] = circle->views[i + 1].degrees - circle->views[i].degrees;
    vxm_sort_doubles(gaps, count);
    double arc = 0;
    for (int64_t i = 0; i < count && arc < circle->views[count].degrees / 2; i++)
        arc += circle->step = gaps[i];
    free(gaps);
    return VXM_OK;
}

vxm_status vxm_order_views(vxm_graph *graph, const vxm_views *views, vxm_circle *circle,
                           vxm_error *error)
{
    *circle = (vxm_circle){vxm_graph_allocate(graph, views->count * (int64_t)sizeof *circle->views),
                           views->count, 0};
    if (!circle->views)
        return VXM_FAIL_MEMORY(error);
    double start = views->degrees[0];
    for (int64_t i = 1; i < views->count; i++)
        start = fmin(start, views->degrees[i]);
    sort_from(circle, views, start);
    /* An even circle starts at its lowest angle, however its gaps are rounded. */
    double widest = 1.5 * (360 - circle->views[views->count - 1].degrees);
    widest = fmax(widest, 1.5 * 360 / (double)views->count);
    for (const vxm_turned_view *view = circle->views + 1; view < circle->views + views->count;
         view++) {
        if (view->degrees - view[-1].degrees > widest) {
            widest = view->degrees - view[-1].degrees;
            start = views->degrees[view->frame];
        }
    }
    sort_from(circle, views, start);
    return find_step(circle, error);
}

static vxm_status crop_to(vxm_value **image, int axis, vxm_indices_run run, vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    if (run.count == in->shape[axis])
        return VXM_OK;
    const vxm_argument slice = {.slice = {run.first, run.first + (run.count - 1) * run.step + 1,
                                          run.step, .has_start = true, .has_stop = true}};
    return vxm_crop(image, axis == VXM_Z ? 'z' : in->letter[axis], &slice, error);
}

vxm_status vxm_add_sample(const vxm_center_search *search, vxm_indices_run frames,
                          vxm_indices_run rows, bool averages, vxm_value **sample, vxm_error *error)
{
    *sample = search->projections;
    for (int a = 0; a < VXM_Z; a++)
        VXM_TRY(crop_to(sample, a, (vxm_indices_run){search->group[a], 1, 1}, error));
    VXM_TRY(crop_to(sample, VXM_Z, frames, error));
    VXM_TRY(crop_to(sample, VXM_Y, rows, error));
    if (averages && rows.count > 1)
        VXM_TRY(vxm_project(sample, VXM_MEAN, 'y', error));
    /* Other branches may share the values so far. */
    vxm_node *copy;
    VXM_TRY(vxm_add_node(&vxm_copy_operator, sample, &copy, error));
    copy->name = "sample";
    (*sample)->is_sample = true;
    return VXM_OK;
}

vxm_status vxm_add_link(const vxm_operator *op, vxm_value *const *samples, int count, void *table,
                        vxm_value **last, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(op, samples, count, table, &node, error));
    if (*last)
        VXM_TRY(vxm_add_need(node, *last, error));
    *last = node->results[0];
    return VXM_OK;
}

/* exp(-x), for x up to about 8. */
static double decay(double x)
{
    double term = 1, sum = 1;
    for (int k = 1; k < 48; k++)
        sum += term *= x / k;
    return 1 / sum;
}

vxm_taps vxm_gaussian_taps(double sigma)
{
    vxm_taps taps = {.radius = (int)floor(4 * sigma + 0.5)};
    double sum = 0;
    for (int k = -taps.radius; k <= taps.radius; k++)
        sum += taps.weights[k + taps.radius] = decay(k * k / (2 * sigma * sigma));
    for (int k = 0; k <= 2 * taps.radius; k++)
        taps.weights[k] /= sum;
    return taps;
}

void vxm_smooth_line(const vxm_taps *taps, const double *line, int64_t length, double *smooth)
{
    for (int64_t i = 0; i < length; i++) {
        double sum = 0;
        for (int k = -taps->radius; k <= taps->radius; k++) {
            int64_t at = i + k;
            while (at < 0 || at >= length)
                at = at < 0 ? -1 - at : 2 * length - 1 - at;
            sum += taps->weights[k + taps->radius] * line[at];
        }
        smooth[i] = sum;
    }
}

static double lower(double a, double b)
{
    return a < b ? a : b;
}

static double higher(double a, double b)
{
    return a < b ? b : a;
}

static double median_of_five(const double *v)
{
    const double a = higher(lower(v[0], v[1]), lower(v[2], v[3])),
                 b = lower(higher(v[0], v[1]), higher(v[2], v[3]));
    return higher(lower(a, b), lower(higher(a, b), v[4]));
}

void vxm_despike_line(const double *line, int64_t length, double *clean)
{
    double lowest = INFINITY, highest = -INFINITY;
    for (int64_t j = 0; j < length; j++) {
        clean[j] = median_of_five(line + vxm_clamp(j - 2, 0, length - 5));
        lowest = lower(lowest, clean[j]);
        highest = higher(highest, clean[j]);
    }
    for (int64_t j = 0; j < length; j++)
        clean[j] = fabs(line[j] - clean[j]) > highest - lowest ? clean[j] : line[j];
}

bool vxm_is_finite_line(const double *line, int64_t length)
{
    bool is_finite = true;
    for (int64_t i = 0; i < length; i++)
        is_finite &= isfinite(line[i]) != 0;
    return is_finite;
}

vxm_status vxm_refuse_nan(vxm_error *error)
{
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "the projections hold NaN or infinity, so the centre cannot be found: put "
                    "fill-nan before this step");
}

double vxm_vertex(const double *scores, int64_t count, int64_t at)
{
    if (at == 0 || at == count - 1)
        return (double)at;
    const double before = scores[at - 1], after = scores[at + 1];
    const double bend = before - 2 * scores[at] + after;
    return (double)at + (bend > 0 ? (before - after) / (2 * bend) : 0);
}

void vxm_find_overflows(double *highest, int64_t width, bool *overflows)
{
    /* The lower of two columns, and percentiles, so that a dead column decides nothing. */
    const double edges[] = {fmin(highest[0], highest[3]),
                            fmin(highest[width - 1], highest[width - 4])};
    vxm_sort_doubles(highest, width);
    const double air = highest[width / 100], thickest = highest[width - 1 - width / 20];
    for (int side = 0; side < 2; side++)
        overflows[side] = edges[side] - air > OVERFLOW_SHARE * (thickest - air);
}
