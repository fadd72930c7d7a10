#include "steps/threshold/threshold.h"

#include <float.h>
#include <stdlib.h>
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

/* The histograms of a long movie do not fit in memory, so its groups are counted in batches, one
 * after the other. Small batches suit small caps, but each takes a few of the graph's nodes. */
enum { FEWEST_BINS = 1 << 20, MOST_BINS = 1 << 23, USUAL_BATCHES = 32, MAX_BATCHES = 128 };

typedef struct thresholding {
    int method, relation;
    const vxm_argument *per;
    /* Has room for each group's threshold, which is NaN where there is nothing to tell apart. */
    vxm_statistics *all;
    int64_t groups_a_batch, groups_taken;
    vxm_value *last; /* the latest batch's conclusion */
} thresholding;

typedef struct batch {
    const thresholding *of;
    int64_t first; /* among all groups */
} batch;

static double threshold_of(int method, const vxm_statistics *statistics, int64_t group,
                           const uint64_t *counts)
{
    static double (*const methods[])(const vxm_counted_values *) = {
        vxm_otsu_threshold, vxm_li_threshold, vxm_triangle_threshold, vxm_yen_threshold};
    const vxm_figures *figures = &statistics->figures[group];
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

static vxm_status report(const vxm_node *node, const vxm_statistics *all, vxm_error *error)
{
    const vxm_found_entry entry = {node->step, "threshold", .count = (size_t)all->group_count,
                                   .value = all->target->results[0]->id};
    double *reported;
    VXM_TRY(vxm_found_add(&node->graph->found, entry, &reported, error));
    int64_t constant = 0;
    for (int64_t group = 0; group < all->group_count; group++) {
        const double value = *(const double *)vxm_statistics_room(all, group);
        const vxm_figures *figures = &all->figures[group];
        reported[group] = !isnan(value) ? value : figures->count ? figures->min : 0;
        constant += isnan(value);
    }
    if (!constant)
        return VXM_OK;
    if (all->group_count == 1)
        return vxm_warn(node, error, "the data is constant, so the mask is empty");
    return vxm_warn(node, error,
                    "the data is constant in %lld of %lld groups, whose masks are empty",
                    (long long)constant, (long long)all->group_count);
}

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    const batch *own = statistics->own;
    vxm_statistics *all = own->of->all;
    for (int64_t group = 0; group < statistics->group_count; group++) {
        all->figures[own->first + group] = statistics->figures[group];
        *(double *)vxm_statistics_room(all, own->first + group) =
            threshold_of(own->of->method, statistics, group, counts);
    }
    free(node->needs[0]->data);
    node->needs[0]->data = NULL;
    return own->first + statistics->group_count == all->group_count ? report(node, all, error)
                                                                    : VXM_OK;
}

static vxm_status compare_group(const vxm_call *part, int64_t group, vxm_error *error)
{
    const vxm_statistics *all = part->node->table;
    return vxm_compare_with(part, ((const thresholding *)all->own)->relation,
                            *(const double *)vxm_statistics_room(all, group), error);
}

static vxm_status compare_groups(const vxm_call *call, vxm_error *error)
{
    return vxm_each_group(call, compare_group, error);
}

/* `inputs` are the same voxels, for the first round and for the second. */
static vxm_status add_batch(thresholding *self, vxm_value *const *inputs, vxm_error *error)
{
    vxm_value *image = inputs[0];
    batch *own = vxm_graph_allocate(image->node->graph, sizeof *own);
    if (!own)
        return VXM_FAIL_MEMORY(error);
    *own = (batch){self, self->groups_taken};
    vxm_statistics *statistics;
    VXM_TRY(vxm_add_statistics(&image, self->per, &self->all->questions, &statistics, error));
    statistics->own = own;
    if (statistics->rounds[1])
        statistics->rounds[1]->input = inputs[1];
    self->groups_taken += statistics->group_count;
    if (self->last)
        VXM_TRY(vxm_add_need(statistics->rounds[0], self->last, error));
    self->last = image;
    return VXM_OK;
}

/* Cuts an image of `count` groups along their axes from the i-th on, which keeps their order. */
static vxm_status add_batches(thresholding *self, vxm_value *const *inputs, int i, int64_t count,
                              vxm_error *error)
{
    if (count <= self->groups_a_batch)
        return add_batch(self, inputs, error);
    const vxm_image *groups = &self->all->groups;
    const int axis = groups->order[i];
    const int64_t length = groups->shape[axis], each = count / length,
                  step = vxm_max(self->groups_a_batch / each, 1);
    for (int64_t first = 0; first < length; first += step) {
        const vxm_slice slice = {first, vxm_min(first + step, length), 1, .has_start = true,
                                 .has_stop = true};
        /* vxm_apply shares the result of equal arguments, and the planner would store a crop that
         * both rounds read. So each round's argument gets a text of its own. */
        vxm_value *parts[] = {inputs[0], inputs[1]};
        for (int round = 0; round < 2; round++)
            VXM_TRY(vxm_crop(&parts[round], groups->letter[axis],
                             &(vxm_argument){.text = round ? "second" : "first", .slice = slice},
                             error));
        VXM_TRY(add_batches(self, parts, i + 1, (slice.stop - first) * each, error));
    }
    return VXM_OK;
}

static vxm_status add_global(vxm_value **image, int method, int relation, double bins,
                             const vxm_argument *per, vxm_error *error)
{
    static const vxm_operator by_group = {.run = {compare_groups, compare_groups}};
    const vxm_type type = (*image)->image->type;
    const bool by_integer = !bins && type <= VXM_INT16;
    const int64_t most_bins = method == MEAN ? 1
                              : by_integer   ? 1 << 8 * vxm_type_size(type)
                              : bins         ? (int64_t)bins
                              : method == LI ? LI_BINS
                                             : USUAL_BINS;
    const vxm_questions questions = {
        .extremes = true,
        .sums = method == MEAN,
        .lay_out_bins = method == MEAN ? NULL : vxm_lay_out_even_bins,
        .conclude = conclude,
        .operations = 40,
        .settings = {[VXM_BIN_COUNT] = (double)most_bins, [VXM_BIN_WIDTH] = by_integer},
        .bytes_a_group = sizeof(double)};
    thresholding *self = vxm_graph_allocate((*image)->node->graph, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *self = (thresholding){method, relation, .per = per};
    VXM_TRY(vxm_start_statistics(*image, per, &questions, &self->all, error));
    vxm_statistics *all = self->all;
    all->own = self;
    const int64_t usual = vxm_clamp(vxm_ceil_div(all->group_count, USUAL_BATCHES),
                                    FEWEST_BINS / most_bins, MOST_BINS / most_bins);
    self->groups_a_batch = vxm_max(usual, vxm_ceil_div(all->group_count, MAX_BATCHES));
    VXM_TRY(add_batches(self, (vxm_value *[]){*image, *image}, 0, all->group_count, error));
    VXM_TRY(vxm_add_comparison(image, (vxm_comparison){0}, NULL, NULL, error));
    all->target = (*image)->node;
    all->target->op = &by_group;
    all->target->table = all;
    return vxm_add_need(all->target, self->last, error);
}

vxm_status vxm_threshold_by_otsu(vxm_value **image, const char *per, vxm_error *error)
{
    return add_global(image, OTSU, VXM_ABOVE_IT, 0, &(vxm_argument){.text = per}, error);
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
        return add_global(image, method, comparison.relation, values[BINS].numbers[0], &values[PER],
                          error);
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
