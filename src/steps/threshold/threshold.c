#include "steps/threshold/threshold.h"

#include <float.h>
#include <string.h>

#include "steps/compose.h"
#include "steps/masks/masks.h"
#include "steps/measure/histogram.h"
#include "steps/moments/moments.h"
#include "steps/threshold/methods.h"

enum { METHOD, BINS, PER, BELOW, SIGMA, OFFSET, SIZE, K, RANGE };
enum { OTSU, LI, TRIANGLE, YEN, MEAN, LOCAL, SAUVOLA, GIVEN };
enum { USUAL_BINS = 256, LI_BINS = 1 << 16 };

static const char *const method_names[] = {"otsu", "li",    "triangle", "yen",
                                           "mean", "local", "sauvola",  NULL};

static const vxm_parameter parameters[] = {
    [METHOD] = {.name = "method",
                .kind = VXM_NUMBER_OR_CHOICE,
                .choices = method_names,
                .lowest = -INFINITY,
                .highest = INFINITY,
                .required = true,
                .bare = true,
                .help = "A number, or how to find one. local and sauvola find one for each voxel."},
    [BINS] = {.name = "bins",
              .kind = VXM_INTEGER,
              .lowest = 2,
              .highest = 1 << 24,
              .help = "Of the histogram. Default: one for each integer of 8- and 16-bit data, and "
                      "otherwise 256, or 65536 for li."},
    [PER] = {.name = "per",
             .kind = VXM_LETTERS,
             .default_text = "ptc",
             .help = "The axes along which each index gets a threshold of its own; none pools "
                     "everything."},
    [BELOW] = {.name = "below",
               .kind = VXM_FLAG,
               .default_text = "false",
               .help = "Take the voxels up to the threshold, for dark objects."},
    [SIGMA] = {.name = "sigma",
               .kind = VXM_SIGMAS,
               .length = VXM_EXACT_LENGTH,
               .highest = 16000,
               .help = "For local: of the Gaussian that gives the threshold, as in gaussian."},
    [OFFSET] = {.name = "offset",
                .kind = VXM_NUMBER,
                .lowest = -FLT_MAX,
                .highest = FLT_MAX,
                .default_text = "0",
                .help = "For local: added to that Gaussian."},
    [SIZE] = {.name = "size",
              .kind = VXM_SIZES,
              .length = VXM_ODD_LENGTH,
              .lowest = 1,
              .highest = 32767,
              .help = "For sauvola: the box in which m and s are taken, as in mean."},
    [K] = {.name = "k",
           .kind = VXM_NUMBER,
           .lowest = -FLT_MAX,
           .highest = FLT_MAX,
           .default_text = "0.2",
           .help = "For sauvola."},
    [RANGE] = {.name = "range",
               .kind = VXM_NUMBER,
               .lowest = FLT_MIN,
               .highest = FLT_MAX,
               .help = "For sauvola: the largest deviation to expect, usually half the range of "
                       "the data."},
};

static int method_of(const vxm_argument *values)
{
    return values[METHOD].count ? GIVEN : values[METHOD].choice;
}

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    enum { BY_HISTOGRAM = 1 << OTSU | 1 << LI | 1 << TRIANGLE | 1 << YEN };
    static const unsigned users[] = {[BINS] = BY_HISTOGRAM, [PER] = BY_HISTOGRAM | 1 << MEAN,
                                     [BELOW] = ~0U,         [SIGMA] = 1 << LOCAL,
                                     [OFFSET] = 1 << LOCAL, [SIZE] = 1 << SAUVOLA,
                                     [K] = 1 << SAUVOLA,    [RANGE] = 1 << SAUVOLA};
    for (int p = BINS; p <= RANGE; p++) {
        const bool is_used = users[p] >> method_of(values) & 1;
        if (!is_used && values[p].text && values[p].text != parameters[p].default_text)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s does not go with %s: leave it out",
                            parameters[p].name, values[METHOD].text);
        if (is_used && p >= SIGMA && !values[p].text)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s needs %s: write it as in '%s'",
                            values[METHOD].text, parameters[p].name,
                            p == SIGMA ? "threshold local sigma=20"
                                       : "threshold sauvola size=15 range=128");
    }
    return VXM_OK;
}

/* ---- One threshold for each group ---- */

/* What the statistics keep for each group. */
typedef struct found_threshold {
    int method, relation;
    double value; /* NaN where there is nothing to tell apart, which leaves the mask empty */
} found_threshold;

static double threshold_of(const vxm_statistics *statistics, int64_t group, const uint64_t *counts)
{
    static double (*const methods[])(const vxm_counted_values *) = {
        vxm_otsu_threshold, vxm_li_threshold, vxm_triangle_threshold, vxm_yen_threshold};
    const vxm_figures *figures = &statistics->figures[group];
    const int method = ((const found_threshold *)vxm_statistics_room(statistics, 0))->method;
    if (!(figures->min < figures->max))
        return NAN;
    if (method == MEAN)
        return figures->mean;
    vxm_counted_values histogram = {counts + group * figures->bins.count, figures->bins};
    /* The bins of integers start at each one, and are as many as the widest group needs. */
    if (statistics->questions.settings[VXM_BIN_WIDTH] > 0)
        histogram.bins = (vxm_bins){figures->min - 0.5, 1, figures->max + 0.5, 1,
                                    .count = (int32_t)(figures->max - figures->min) + 1};
    return methods[method](&histogram);
}

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    const vxm_found_entry entry = {node->step, "threshold",
                                   .count = (size_t)statistics->group_count,
                                   .value = statistics->target->results[0]->id};
    double *reported;
    VXM_TRY(vxm_found_add(&node->graph->found, entry, &reported, error));
    int64_t constant = 0;
    for (int64_t group = 0; group < statistics->group_count; group++) {
        const double value = threshold_of(statistics, group, counts);
        ((found_threshold *)vxm_statistics_room(statistics, group))->value = value;
        const vxm_figures *figures = &statistics->figures[group];
        reported[group] = !isnan(value) ? value : figures->count ? figures->min : 0;
        constant += isnan(value);
    }
    if (!constant)
        return VXM_OK;
    if (statistics->group_count == 1)
        return vxm_warn(node, error, "the data is constant, so the mask is empty");
    return vxm_warn(node, error,
                    "the data is constant in %lld of %lld groups, whose masks are empty",
                    (long long)constant, (long long)statistics->group_count);
}

static vxm_status compare_group(const vxm_call *part, int64_t group, vxm_error *error)
{
    const found_threshold *first = vxm_statistics_room(part->node->table, 0),
                          *own = vxm_statistics_room(part->node->table, group);
    return vxm_compare_with(part, first->relation, own->value, error);
}

static vxm_status compare_groups(const vxm_call *call, vxm_error *error)
{
    return vxm_each_group(call, compare_group, error);
}

static vxm_status add_global(vxm_value **image, found_threshold wanted, double bins,
                             const vxm_argument *per, vxm_error *error)
{
    static const vxm_operator by_group = {.run = {compare_groups, compare_groups}};
    const bool by_integer = !bins && (*image)->image->type <= VXM_INT16;
    const vxm_questions questions = {
        .extremes = true,
        .sums = wanted.method == MEAN,
        .lay_out_bins = wanted.method == MEAN ? NULL : vxm_lay_out_even_bins,
        .conclude = conclude,
        .operations = 40,
        .settings = {[VXM_BIN_COUNT] = bins                  ? bins
                                       : wanted.method == LI ? LI_BINS
                                                             : USUAL_BINS,
                     [VXM_BIN_WIDTH] = by_integer},
        .bytes_a_group = sizeof wanted};
    vxm_value *found = *image;
    vxm_statistics *statistics;
    VXM_TRY(vxm_add_statistics(&found, per, &questions, &statistics, error));
    *(found_threshold *)vxm_statistics_room(statistics, 0) = wanted;
    VXM_TRY(vxm_add_comparison(image, (vxm_comparison){0}, NULL, NULL, error));
    statistics->target = (*image)->node;
    statistics->target->op = &by_group;
    statistics->target->table = statistics;
    return vxm_add_need(statistics->target, found, error);
}

vxm_status vxm_threshold_by_otsu(vxm_value **image, const char *per, vxm_error *error)
{
    return add_global(image, (found_threshold){OTSU, .relation = VXM_ABOVE_IT}, 0,
                      &(vxm_argument){.text = per}, error);
}

/* ---- One threshold for each voxel ---- */

/* m (1 + k (s / range - 1)) */
static vxm_status add_sauvola(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_value *mean = *image;
    VXM_TRY(vxm_add_box_moment(&mean, VXM_WINDOW_MEAN, &values[SIZE], error));
    VXM_TRY(vxm_add_box_moment(image, VXM_WINDOW_STD, &values[SIZE], error));
    const double k = values[K].numbers[0];
    VXM_TRY(vxm_combine_with_number(image, VXM_OP_MULTIPLY, k / values[RANGE].numbers[0], error));
    VXM_TRY(vxm_combine_with_number(image, VXM_OP_ADD, 1 - k, error));
    return vxm_combine_with_image(image, VXM_OP_MULTIPLY, mean, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const int method = method_of(values);
    vxm_comparison comparison = {
        method == GIVEN ? values[METHOD].numbers[0] : values[OFFSET].numbers[0], NAN,
        .relation = values[BELOW].choice ? VXM_AT_MOST : VXM_ABOVE_IT};
    if (method <= MEAN)
        return add_global(image, (found_threshold){method, .relation = comparison.relation},
                          values[BINS].numbers[0], &values[PER], error);
    vxm_value *local = method == GIVEN ? NULL : *image;
    if (method == LOCAL)
        VXM_TRY(vxm_gaussian(&local, &values[SIGMA], VXM_REFLECT, error));
    if (method == SAUVOLA)
        VXM_TRY(add_sauvola(&local, values, error));
    comparison.number = vxm_as_typed(*image, comparison.number);
    const vxm_beside other = vxm_on_same_axes(local);
    return vxm_add_comparison(image, comparison, &other, NULL, error);
}

const vxm_step vxm_step_threshold = {
    .name = "threshold",
    .summary = "Make a mask of the voxels above a threshold",
    .help =
        "The mask is uint8, 1 where a > T and 0 elsewhere and for NaN. otsu, li, triangle, yen "
        "and mean find T in the finite values of each volume, as skimage.filters does; constant "
        "data gives an empty mask. local takes T = gaussian(a) + offset. sauvola takes "
        "T = m (1 + k (s / range - 1)), with the mean m and the deviation s of a box.",
    .example = "threshold otsu",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
