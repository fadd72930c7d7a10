#include <float.h>

#include "steps/columns.h"
#include "steps/measure/statistics.h"

enum { BINS, RANGE, WIDTH, PER, COLUMN };
/* Positions in vxm_questions.settings. */
enum { BIN_COUNT, LOW, HIGH, BIN_WIDTH };
enum { MAX_BINS = 1 << 24 };

static const vxm_parameter parameters[] = {
    [BINS] = {.name = "bins",
              .kind = VXM_INTEGER,
              .lowest = 1,
              .highest = MAX_BINS,
              .default_text = "256",
              .bare = true,
              .help = "How many, of equal width."},
    [RANGE] = {.name = "range",
               .kind = VXM_NUMBERS,
               .lowest = -DBL_MAX,
               .highest = DBL_MAX,
               .help = "LO,HI. Default: the lowest and highest finite value, which takes a pass "
                       "more for voxels over 16 bits, or over 16 groups."},
    [WIDTH] = {.name = "width",
               .kind = VXM_NUMBER,
               .lowest = DBL_MIN,
               .highest = DBL_MAX,
               .help = "Instead of a number of bins: bins of this width, from LO up to the one "
                       "that holds HI."},
    [PER] = VXM_PER_PARAMETER,
    [COLUMN] = {.name = "column",
                .kind = VXM_TEXT,
                .help = "Count this column of a table: a CSV input, or the result of stats."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *range = &values[RANGE];
    if (range->text && (range->count != 2 || range->numbers[0] > range->numbers[1]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "range must be LO,HI with the lower first, not %s", range->text);
    if (values[WIDTH].text && values[BINS].text != parameters[BINS].default_text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "give bins or width, not both");
    return VXM_OK;
}

/* NumPy's, for empty and for constant data too. */
static vxm_bins range_of(const vxm_statistics *statistics, int64_t group)
{
    const vxm_figures *figures = &statistics->figures[group];
    const double *settings = statistics->questions.settings;
    vxm_bins bins = {.low = settings[LOW], .high = settings[HIGH]};
    if (statistics->questions.extremes)
        bins = (vxm_bins){.low = figures->count ? figures->min : 0,
                          .high = figures->count ? figures->max : 1};
    if (bins.low == bins.high && settings[BIN_WIDTH] == 0)
        bins = (vxm_bins){.low = bins.low - 0.5, .high = bins.high + 0.5};
    return bins;
}

static bool edges_rise(const vxm_bins *bins)
{
    if (!isfinite(bins->step) || !isfinite(bins->scale) || !isfinite(bins->high - bins->low))
        return false;
    if (bins->step > 8 * DBL_EPSILON * fmax(-bins->low, bins->high))
        return true;
    for (int32_t edge = 1; edge <= bins->count; edge++)
        if (vxm_edge_of(bins, edge - 1) >=
            (edge < bins->count ? vxm_edge_of(bins, edge) : bins->high))
            return false;
    return true;
}

static vxm_status lay_out_bins(vxm_statistics *statistics, vxm_error *error)
{
    const double width = statistics->questions.settings[BIN_WIDTH];
    double count = width > 0 ? 1 : statistics->questions.settings[BIN_COUNT];
    for (int64_t group = 0; group < statistics->group_count && width > 0; group++) {
        const vxm_bins range = range_of(statistics, group);
        count = fmax(count, floor((range.high - range.low) / width) + 1);
        count += count * width + range.low < range.high;
    }
    if (count > MAX_BINS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "width %s would make more than 2^24 bins: give a larger one, or a range",
                        vxm_number_string(width).text);
    for (int64_t group = 0; group < statistics->group_count; group++) {
        vxm_bins *bins = &statistics->figures[group].bins;
        *bins = range_of(statistics, group);
        bins->count = (int32_t)count;
        bins->step = width > 0 ? width : (bins->high - bins->low) / count;
        bins->high = width > 0 ? vxm_edge_of(bins, bins->count) : bins->high;
        bins->scale = 1 / bins->step;
        if (!edges_rise(bins))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "float64 cannot hold the edges of %d bins from %s to %s: give fewer "
                            "bins, or another range",
                            bins->count, vxm_number_string(bins->low).text,
                            vxm_number_string(bins->high).text);
    }
    return VXM_OK;
}

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    vxm_measurements *found;
    VXM_TRY(vxm_statistics_measurements(node, &found, error));
    found->storage[0] = node->needs[0]->data;
    node->needs[0]->data = NULL;
    for (size_t group = 0; group < found->count; group++) {
        const vxm_figures *figures = &((const vxm_statistics *)node->table)->figures[group];
        vxm_measurement *histogram = &found->each[group];
        histogram->bins = figures->bins.count;
        histogram->low = figures->bins.low;
        histogram->step = figures->bins.step;
        histogram->high = figures->bins.high;
        histogram->counts = counts ? counts + (int64_t)group * histogram->bins : NULL;
        histogram->below = figures->below;
        histogram->above = figures->above;
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_questions questions = {.extremes = !values[RANGE].text,
                                     .lay_out_bins = lay_out_bins,
                                     .conclude = conclude,
                                     .operations = 40,
                                     .settings = {values[BINS].numbers[0], values[RANGE].numbers[0],
                                                  values[RANGE].numbers[1],
                                                  values[WIDTH].numbers[0]}};
    if (values[COLUMN].text)
        VXM_TRY(vxm_add_column_image(image, values[COLUMN].text, error));
    else if ((*image)->kind == VXM_TABLE_VALUE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the step before it gives no image: count a column with column=NAME");
    const vxm_value *data = *image;
    vxm_statistics *statistics;
    VXM_TRY(vxm_add_statistics(image, &values[PER], &questions, &statistics, error));
    VXM_TRY(vxm_outline_table(data, statistics, VXM_HISTOGRAM, values[COLUMN].text, *image, error));
    (*image)->bins =
        values[WIDTH].text ? statistics->figures[0].bins.count : (int64_t)values[BINS].numbers[0];
    return VXM_OK;
}

const vxm_step vxm_step_histogram = {
    .name = "histogram",
    .summary = "Count the voxels by value",
    .help = "Exactly numpy.histogram of the finite values as float64, for an image of any size. It "
            "also counts the voxels below and "
            "above the range, infinities among them, and NaN. It ends the pipeline: write it to "
            ".json, .csv, .h5, a plot in .png or .svg, or - for JSON on stdout.",
    .example = "histogram 1000 range=0,4096",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
    .takes_tables = true,
};
