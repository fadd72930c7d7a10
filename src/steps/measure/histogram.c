#include "steps/measure/histogram.h"

#include <float.h>

#include "steps/columns.h"
#include "steps/measure/log_bins.h"

enum { BINS, RANGE, WIDTH, PER, COLUMN, MASK, LOG, DENSITY };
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
                .help = "Count this column of a table: a CSV input, or the result of stats or "
                        "measure."},
    [MASK] = VXM_MASK_PARAMETER,
    [LOG] = {.name = "log",
             .kind = VXM_NUMBER,
             .lowest = 0.001,
             .highest = 100,
             .help = "Instead of equal bins: bins of this many decades, with the edges 10^(k log). "
                     "Values up to 0 are below. The plot has logarithmic axes."},
    [DENSITY] = {.name = "density",
                 .kind = VXM_FLAG,
                 .default_text = "false",
                 .help = "With log, add each count divided by their total and by the number of "
                         "integers in its bin, or for floats by its width."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    const vxm_argument *range = &values[RANGE];
    if (range->text && (range->count != 2 || range->numbers[0] > range->numbers[1]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "range must be LO,HI with the lower first, not %s", range->text);
    if (values[WIDTH].text && values[BINS].text != parameters[BINS].default_text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "give bins or width, not both");
    if (values[LOG].text &&
        (values[WIDTH].text || values[BINS].text != parameters[BINS].default_text))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "log sets the bins: leave out bins and width");
    if (values[LOG].text && range->text &&
        !(range->numbers[0] >= 1e-200 && range->numbers[1] <= 1e200))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "with log, range must lie between 1e-200 and 1e200, not %s", range->text);
    if (values[DENSITY].choice && !values[LOG].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "density is for logarithmic bins: add log=0.2");
    return VXM_OK;
}

/* NumPy's, for empty and for constant data too. */
static vxm_bins range_of(const vxm_statistics *statistics, int64_t group)
{
    const vxm_figures *figures = &statistics->figures[group];
    const double *settings = statistics->questions.settings;
    vxm_bins bins = {.low = settings[VXM_BINS_LOW], .high = settings[VXM_BINS_HIGH]};
    if (statistics->questions.extremes)
        bins = (vxm_bins){.low = figures->count ? figures->min : 0,
                          .high = figures->count ? figures->max : 1};
    if (bins.low == bins.high && settings[VXM_BIN_WIDTH] == 0)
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

vxm_status vxm_lay_out_even_bins(vxm_statistics *statistics, vxm_error *error)
{
    const double width = statistics->questions.settings[VXM_BIN_WIDTH];
    double count = width > 0 ? 1 : statistics->questions.settings[VXM_BIN_COUNT];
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

/* What a histogram's statistics keep as their own. */
typedef struct counting {
    const vxm_log_bins *log_bins; /* NULL for equal bins */
    bool has_densities, are_whole;
    size_t column; /* of a table that is counted on the host */
} counting;

/* `*storage`, which it takes over, holds the counts. */
static vxm_status make_histograms(vxm_node *node, const uint64_t *counts, void **storage,
                                  vxm_error *error)
{
    const counting *own = ((const vxm_statistics *)node->table)->own;
    vxm_measurements *found;
    VXM_TRY(vxm_statistics_measurements(node, &found, error));
    found->storage[0] = *storage;
    *storage = NULL;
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
    return own->log_bins ? vxm_restore_log_edges(own->log_bins, own->has_densities, own->are_whole,
                                                 found, error)
                         : VXM_OK;
}

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    return make_histograms(node, counts, &node->needs[0]->data, error);
}

/* ---- A table whose length only the run tells, and which so cannot become an image ---- */

/* Without `counts` it finds the extremes. */
static vxm_status read_column(const vxm_row_source *table, vxm_statistics *statistics,
                              uint64_t *counts, vxm_error *error)
{
    const counting *own = statistics->own;
    vxm_figures *figures = statistics->figures;
    vxm_row_block block = {0};
    vxm_status status = VXM_OK;
    const vxm_datum *cells;
    for (int64_t row = 0;
         row < table->row_count &&
         (status = vxm_read_row(table, row, own->column, &block, &cells, error)) == VXM_OK;
         row++) {
        double value = vxm_datum_number(cells[own->column], table->columns[own->column].type);
        value = own->log_bins ? vxm_log_bin_of(own->log_bins, value) : value;
        if (counts) {
            counts[vxm_bin_of(&figures->bins, value)]++;
        } else if (isfinite(value)) {
            figures->min = figures->count ? fmin(figures->min, value) : value;
            figures->max = figures->count++ ? fmax(figures->max, value) : value;
        }
    }
    vxm_row_block_clear(&block);
    return status;
}

static vxm_status count_column(vxm_node *node, vxm_error *error)
{
    const vxm_row_source *table = ((const vxm_measurements *)node->needs[0]->data)->table;
    vxm_statistics *statistics = node->table;
    vxm_figures *figures = statistics->figures;
    if (statistics->questions.extremes)
        VXM_TRY(read_column(table, statistics, NULL, error));
    VXM_TRY(vxm_lay_out_even_bins(statistics, error));
    uint64_t *counts = calloc((size_t)figures->bins.count + VXM_SUMS, sizeof *counts);
    if (!counts)
        return VXM_FAIL_MEMORY(error);
    void *storage = counts;
    vxm_status status = read_column(table, statistics, counts, error);
    figures->nan = counts[figures->bins.count + VXM_NANS];
    figures->below = counts[figures->bins.count + VXM_BELOW];
    figures->above = counts[figures->bins.count + VXM_ABOVE];
    if (status == VXM_OK)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the node's result takes the storage over.
        status = make_histograms(node, counts, &storage, error);
    free(storage);
    return status;
}

static vxm_status add_host_count(vxm_value **table, const vxm_argument *values,
                                 const vxm_questions *questions, counting *own,
                                 vxm_statistics **statistics, vxm_error *error)
{
    static const vxm_operator counting_rows = {.kind = VXM_HOST_FUNCTION, .compute = count_column};
    if (values[MASK].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "a mask is for an image, not for a table of objects");
    VXM_TRY(vxm_find_column((*table)->outline->table, values[COLUMN].text, &own->column, error));
    VXM_TRY(vxm_start_statistics(*table, &values[PER], questions, statistics, error));
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(&counting_rows, table, 1, *statistics, &node, error));
    *table = node->results[0];
    return VXM_OK;
}

/* ---- The step ---- */

static vxm_questions questions_of(const vxm_argument *values, const vxm_log_bins *log_bins)
{
    const double *range = values[RANGE].numbers;
    vxm_questions questions = {
        .extremes = !values[RANGE].text,
        .lay_out_bins = vxm_lay_out_even_bins,
        .conclude = conclude,
        .operations = 40,
        .settings = {values[BINS].numbers[0], range[0], range[1], values[WIDTH].numbers[0]}};
    if (!log_bins)
        return questions;
    /* The values are then the numbers of their bins. */
    questions.settings[VXM_BIN_WIDTH] = 1;
    for (int end = 0; end < 2 && values[RANGE].text; end++)
        questions.settings[VXM_BINS_LOW + end] = vxm_log_bin_of(log_bins, range[end]);
    return questions;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_graph *graph = (*image)->node->graph;
    counting *own = vxm_graph_allocate(graph, sizeof *own);
    if (!own)
        return VXM_FAIL_MEMORY(error);
    if (values[LOG].text)
        VXM_TRY(vxm_make_log_bins(graph, values[LOG].numbers[0], &own->log_bins, error));
    const vxm_questions questions = questions_of(values, own->log_bins);
    const char *column = values[COLUMN].text;
    if (!column && (*image)->kind == VXM_TABLE_VALUE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the step before it gives no image: count a column with column=NAME");
    own->has_densities = values[DENSITY].choice;
    own->are_whole =
        column ? vxm_is_whole_column(*image, column) : (*image)->image->type < VXM_FLOAT32;
    const bool is_on_host = vxm_has_unknown_rows(*image);
    if (column && !is_on_host)
        VXM_TRY(vxm_add_column_image(image, column, error));
    const vxm_value *data = *image;
    vxm_statistics *statistics;
    vxm_value *counted = NULL;
    if (is_on_host) {
        VXM_TRY(add_host_count(image, values, &questions, own, &statistics, error));
    } else {
        VXM_TRY(vxm_apply_mask(image, &values[MASK], &values[PER], &counted, error));
        if (own->log_bins)
            VXM_TRY(vxm_add_log_bins(image, own->log_bins, error));
        VXM_TRY(vxm_add_statistics(image, &values[PER], &questions, &statistics, error));
    }
    statistics->own = own;
    VXM_TRY(vxm_discount_mask(*image, counted, error));
    VXM_TRY(vxm_outline_table(data, statistics, VXM_HISTOGRAM, column, *image, error));
    /* Densities need the counts on the host, where those of an unknown number stay. */
    (*image)->bins = own->log_bins        ? 0
                     : values[WIDTH].text ? statistics->figures[0].bins.count
                                          : (int64_t)values[BINS].numbers[0];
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
