#include "steps/tomography/views.h"

#include <stdlib.h>
#include <string.h>

/* Angles are compared in these parts of a degree, so views that are closer count as one. */
#define TICKS_PER_DEGREE 1e4
/* A little more than a full turn in radians. No scan covers so few degrees. */
#define TURN_IN_RADIANS 6.5
/* Beyond this a float64 no longer holds the ticks. */
#define LARGEST_ANGLE 1e9

#define HOW_TO_GIVE                                                                            \
    "give angles=0:180 (the last left out), angles=0,180 (the first and the last frame's) or " \
    "angles=FILE, with one on each line"

static vxm_status move_rows_to_stack(vxm_value **image, const vxm_argument *values,
                                     vxm_error *error)
{
    const vxm_image moved =
        vxm_image_moved((*image)->image, (const int[]){VXM_P, VXM_T, VXM_C, VXM_Y, VXM_Z, VXM_X});
    return vxm_add_move(image, &moved, error);
}

vxm_status vxm_as_projections(vxm_value **image, vxm_error *error)
{
    /* As a step, so that branches share the node. */
    static const vxm_step move = {.name = "move axes", .build = move_rows_to_stack};
    const vxm_image *in = (*image)->image;
    if (!in->letter[VXM_X] || !(in->letter[VXM_Z] || in->letter[VXM_Y]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, is neither projections (zyx, with a frame for each angle) "
                        "nor a sinogram (yx or zx)",
                        vxm_image_string(in).text);
    return in->letter[VXM_Z] ? VXM_OK : vxm_apply(&move, image, &(vxm_argument){0}, error);
}

static vxm_status take_own_angles(const vxm_value *projections, double *degrees, vxm_error *error)
{
    const int64_t count = projections->image->shape[VXM_Z];
    vxm_metadata metadata = {.angles = NULL};
    const vxm_status status = vxm_metadata_of(projections, &metadata, error);
    const bool has_them = status == VXM_OK && metadata.angles && metadata.angle_count == count &&
                          vxm_source_axis(projections, VXM_Z) == VXM_Z;
    if (has_them)
        memcpy(degrees, metadata.angles, (size_t)count * sizeof *degrees);
    vxm_metadata_clear(&metadata);
    if (status != VXM_OK || has_them)
        return status;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s the %lld views of %s: " HOW_TO_GIVE,
                    vxm_facts_of(projections)->metadata->angles
                        ? "after the steps before, the input's angles are not those of"
                        : "the input has no angles for",
                    (long long)count, vxm_image_string(projections->image).text);
}

static vxm_status take_given_angles(const vxm_value *projections, const vxm_argument *angles,
                                    double *degrees, vxm_error *error)
{
    const int64_t count = projections->image->shape[VXM_Z];
    const double *numbers = angles->image ? angles->column : angles->numbers;
    if (angles->count == 2) {
        const double steps = (double)(angles->choice == ':' ? count : count - 1);
        for (int64_t i = 0; i < count; i++)
            degrees[i] = numbers[0] + (numbers[1] - numbers[0]) * (double)i / steps;
        return VXM_OK;
    }
    if (angles->count == 1 || angles->choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "angles=%s is no range: " HOW_TO_GIVE,
                        angles->text);
    const int64_t given =
        angles->image ? vxm_product(angles->image->image->shape, VXM_AXES) : angles->count;
    if (given != count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "angles %s has %lld values, but the image, %s, has %lld views: give one "
                        "for each view that reaches this step, and none for flats and darks",
                        angles->text, (long long)given, vxm_image_string(projections->image).text,
                        (long long)count);
    memcpy(degrees, numbers, (size_t)count * sizeof *degrees);
    return VXM_OK;
}

static vxm_status check_angles(const vxm_views *views, bool are_given, vxm_error *error)
{
    const char *whose = are_given ? "the angles" : "the input's angles";
    double lowest = INFINITY, highest = -INFINITY;
    bool turns = false;
    for (int64_t i = 0; i < views->count; i++) {
        const double angle = views->degrees[i];
        if (!(fabs(angle) < LARGEST_ANGLE))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s have %s for view %lld, counted from 0: %s", whose,
                            vxm_number_string(angle).text, (long long)i,
                            are_given ? "give each view an angle in degrees"
                                      : "crop that view off, or " HOW_TO_GIVE);
        lowest = fmin(lowest, angle);
        highest = fmax(highest, angle);
        turns |= fabs(remainder(angle - views->degrees[0], 360)) * TICKS_PER_DEGREE >= 1;
    }
    if (!turns)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s are all %s degrees, so the sample does not turn: " HOW_TO_GIVE, whose,
                        vxm_number_string(views->degrees[0]).text);
    if (highest - lowest < TURN_IN_RADIANS)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s run only from %s to %s degrees, and may be radians: in degrees, " HOW_TO_GIVE,
            whose, vxm_number_string(round(lowest * 1e4) / 1e4).text,
            vxm_number_string(round(highest * 1e4) / 1e4).text);
    return VXM_OK;
}

static double span_of(const double *degrees, int64_t count)
{
    double span = 0;
    for (int64_t i = 1; i < count; i++)
        span += remainder(degrees[i] - degrees[i - 1], 360);
    return fabs(span);
}

/* Given angles win, but those of a turn that differs from the file's are more often a slip. */
static vxm_status compare_with_own(const vxm_value *projections, const vxm_views *views,
                                   vxm_error *error)
{
    vxm_graph *graph = projections->node->graph;
    double *own = vxm_graph_allocate(graph, views->count * (int64_t)sizeof *own);
    if (!own)
        return VXM_FAIL_MEMORY(error);
    if (!vxm_facts_of(projections)->metadata->angles ||
        take_own_angles(projections, own, error) != VXM_OK)
        return VXM_OK;
    const double given = span_of(views->degrees, views->count), stored = span_of(own, views->count);
    if (!(stored > TURN_IN_RADIANS && fabs(given - stored) > 1.5 * stored / (double)views->count))
        return VXM_OK;
    return vxm_strings_add(graph->warnings, error,
                           "%s: the angles given span %.5g degrees, but the input's own %.5g: "
                           "leave out angles= to use those",
                           graph->step, given, stored);
}

vxm_status vxm_views_of(const vxm_value *projections, const vxm_argument *angles, vxm_views *views,
                        vxm_error *error)
{
    const int64_t count = projections->image->shape[VXM_Z];
    if (count < 2)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the image, %s, has one view: a scan needs a frame for each angle",
                        vxm_image_string(projections->image).text);
    double *degrees =
        vxm_graph_allocate(projections->node->graph, vxm_size_mul(count, sizeof *degrees));
    if (!degrees)
        return VXM_FAIL_MEMORY(error);
    *views = (vxm_views){count, degrees};
    VXM_TRY(angles->text ? take_given_angles(projections, angles, degrees, error)
                         : take_own_angles(projections, degrees, error));
    VXM_TRY(check_angles(views, angles->text != NULL, error));
    return angles->text ? compare_with_own(projections, views, error) : VXM_OK;
}

typedef struct placed_view {
    int64_t tick, view;
} placed_view;

static int compare_ticks(const void *a, const void *b)
{
    const int64_t first = ((const placed_view *)a)->tick, second = ((const placed_view *)b)->tick;
    return (first > second) - (first < second);
}

vxm_status vxm_weigh_views(const vxm_views *views, double period, double *radians,
                           double *widest_gap, vxm_error *error)
{
    const int64_t count = views->count, circle = llround(period * TICKS_PER_DEGREE);
    placed_view *sorted = malloc((size_t)count * sizeof *sorted);
    if (!sorted)
        return VXM_FAIL_MEMORY(error);
    for (int64_t i = 0; i < count; i++) {
        const int64_t tick = llrint(fmod(views->degrees[i], period) * TICKS_PER_DEGREE);
        sorted[i] = (placed_view){(tick + circle) % circle, i};
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_ticks);
    int64_t widest = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end].tick == sorted[first].tick)
            end++;
        const int64_t before = first ? sorted[first - 1].tick : sorted[count - 1].tick - circle;
        const int64_t after = end < count ? sorted[end].tick : sorted[0].tick + circle;
        widest = vxm_max(widest, after - sorted[first].tick);
        const double share =
            (double)(after - before) / (2 * TICKS_PER_DEGREE) / (double)(end - first);
        for (int64_t i = first; radians && i < end; i++)
            radians[sorted[i].view] = share * (M_PI / 180);
    }
    free(sorted);
    if (widest_gap)
        *widest_gap = (double)widest / TICKS_PER_DEGREE;
    return VXM_OK;
}
