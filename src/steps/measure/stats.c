#include <stdlib.h>
#include <string.h>

#include "steps/measure/statistics.h"

enum { PERCENTILES, PER, MASK };

static const vxm_parameter parameters[] = {
    [PERCENTILES] = {.name = "percentiles",
                     .kind = VXM_NUMBERS,
                     .highest = 100,
                     .bare = true,
                     .help = "Such as 1,50,99. They are exact: NumPy's method inverted_cdf."},
    [PER] = VXM_PER_PARAMETER,
    [MASK] = VXM_MASK_PARAMETER,
};

static vxm_status conclude(vxm_node *node, const uint64_t *counts, vxm_error *error)
{
    const vxm_statistics *statistics = node->table;
    const size_t asked = (size_t)statistics->questions.percent_count;
    vxm_measurements *found;
    VXM_TRY(vxm_statistics_measurements(node, &found, error));
    double *numbers = found->storage[0] = calloc((found->count + 1) * asked + 1, sizeof *numbers);
    if (!numbers)
        return VXM_FAIL_MEMORY(error);
    memcpy(numbers, statistics->questions.percents, asked * sizeof *numbers);
    for (size_t group = 0; group < found->count; group++) {
        const vxm_figures *figures = &statistics->figures[group];
        vxm_measurement *stats = &found->each[group];
        double *percentiles = numbers + (group + 1) * asked;
        for (size_t s = 0; s < asked; s++)
            percentiles[s] = vxm_statistics_searches(statistics, (int64_t)group)[s].value;
        stats->count = figures->count;
        stats->infinite = figures->below + figures->above;
        stats->min = figures->min;
        stats->max = figures->max;
        stats->sum = figures->sum;
        stats->mean = figures->mean;
        stats->std = figures->std;
        stats->percentile_count = asked;
        stats->percents = numbers;
        stats->percentiles = percentiles;
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_questions questions = {.extremes = true,
                               .sums = true,
                               .percent_count = values[PERCENTILES].count,
                               .conclude = conclude,
                               .operations = 20};
    memcpy(questions.percents, values[PERCENTILES].numbers, sizeof questions.percents);
    const vxm_value *data = *image;
    vxm_statistics *statistics;
    vxm_value *counted;
    VXM_TRY(vxm_apply_mask(image, &values[MASK], &values[PER], &counted, error));
    VXM_TRY(vxm_add_statistics(image, &values[PER], &questions, &statistics, error));
    VXM_TRY(vxm_discount_mask(*image, counted, error));
    return vxm_outline_table(data, statistics, VXM_STATS, NULL, *image, error);
}

const vxm_step vxm_step_stats = {
    .name = "stats",
    .summary = "Measure the range, mean, spread and percentiles",
    .help = "Gives count, min, max, sum, mean, std (the population's) and percentiles of the "
            "finite values, and counts those that are nan or infinite. "
            "8- and 16-bit voxels in up to 16 groups take one pass, and others two, or four for "
            "percentiles of "
            "float64. It ends the pipeline: write it to .json, .csv, .h5, or - for JSON on stdout. "
            "With per=t or per=z, .png and .svg plot the mean, and per=t has a column time_s if "
            "the times are known.",
    .example = "stats 1,50,99",
    VXM_PARAMETERS(parameters),
    .build = build,
};
