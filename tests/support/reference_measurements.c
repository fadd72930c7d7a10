/* References for histograms and statistics, from each group's sorted values. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

enum { MAX_BINS = 1 << 24 };

const char *per_letters(const step_call *call)
{
    const char *per = call_value(call, "per", "c");
    return strcmp(per, "none") == 0 ? "" : per;
}

int64_t group_count(const vxm_image_info *info, const char *letters)
{
    return group_of(info, letters, voxel_count(info) - 1) + 1;
}

int64_t group_of(const vxm_image_info *info, const char *letters, int64_t offset)
{
    int64_t group = 0;
    for (int a = 0; a < info->ndim; a++)
        if (strchr(letters, info->axes[a]))
            group = group * info->shape[a] + offset / axis_stride(info, a) % info->shape[a];
    return group;
}

sample sample_create(const reference *data, const char *letters, int64_t group)
{
    const int64_t count = voxel_count(&data->info);
    sample s = {.sorted = allocate(count, sizeof *s.sorted)};
    for (int64_t i = 0; i < count; i++) {
        const double value = data->values[i];
        if (group_of(&data->info, letters, i) != group)
            continue;
        if (isfinite(value))
            s.sorted[s.count++] = value;
        s.nan += isnan(value) != 0;
        s.minus_infinite += value == -INFINITY;
        s.plus_infinite += value == INFINITY;
    }
    qsort(s.sorted, (size_t)s.count, sizeof *s.sorted, compare_values);
    return s;
}

double percentile_of(const sample *s, double percent)
{
    const double rank = ceil((double)s->count * (percent / 100));
    return s->count ? s->sorted[rank < 1 ? 0 : (int64_t)rank - 1] : NAN;
}

static void take_stats(const step_call *call, const sample *s, vxm_measurement *m)
{
    long double sum = 0, squares = 0;
    for (int64_t i = 0; i < s->count; i++)
        sum += s->sorted[i];
    const long double mean = sum / s->count;
    for (int64_t i = 0; i < s->count; i++)
        squares += (s->sorted[i] - mean) * (s->sorted[i] - mean);
    m->count = (uint64_t)s->count;
    m->infinite = s->minus_infinite + s->plus_infinite;
    m->min = percentile_of(s, 0);
    m->max = percentile_of(s, 100);
    m->sum = (double)sum;
    m->mean = (double)mean;
    m->std = (double)sqrtl(squares / s->count);

    const char *text = call->bare ? call->bare : "";
    double *percents = allocate((int64_t)strlen(text), sizeof *percents);
    double *found = allocate((int64_t)strlen(text), sizeof *found);
    for (char *end; *text; text = end + (*end == ','), m->percentile_count++) {
        percents[m->percentile_count] = strtod(text, &end);
        found[m->percentile_count] = percentile_of(s, percents[m->percentile_count]);
    }
    m->percents = percents;
    m->percentiles = found;
}

/* Returns the bins that this group alone would have. */
static double choose_range(const step_call *call, const sample *s, vxm_measurement *m)
{
    const char *range = call_value(call, "range", NULL);
    const double width = call_number(call, "width", 0);
    char *comma;
    if (range) {
        m->low = strtod(range, &comma);
        m->high = strtod(comma + 1, NULL);
    } else {
        m->low = s->count ? percentile_of(s, 0) : 0;
        m->high = s->count ? percentile_of(s, 100) : 1;
    }
    if (width > 0)
        return floor((m->high - m->low) / width) + 1;
    if (m->low == m->high) {
        m->low -= 0.5;
        m->high += 0.5;
    }
    return call->bare ? strtod(call->bare, NULL) : 256;
}

double reference_edge(const vxm_measurement *m, int64_t index)
{
    return index == m->bins ? m->high : (double)index * m->step + m->low;
}

/* False if two edges coincide. */
static bool count_bins(const step_call *call, const sample *s, int64_t bins, vxm_measurement *m)
{
    const double width = call_number(call, "width", 0);
    uint64_t *counts = allocate(bins, sizeof *counts);
    m->counts = counts;
    m->bins = bins;
    m->step = width > 0 ? width : (m->high - m->low) / (double)bins;
    if (width > 0)
        m->high = (double)bins * width + m->low;
    m->below = s->minus_infinite;
    m->above = s->plus_infinite;
    for (int64_t i = 0, bin = 0; i < s->count; i++) {
        while (bin + 1 < bins && s->sorted[i] >= reference_edge(m, bin + 1))
            bin++;
        if (s->sorted[i] < m->low)
            m->below++;
        else if (s->sorted[i] > m->high)
            m->above++;
        else
            counts[bin]++;
    }
    for (int64_t bin = 0; bin < bins; bin++)
        if (!(reference_edge(m, bin) < reference_edge(m, bin + 1)))
            return false;
    return true;
}

bool reference_measure(const char *step, const image *input, measurements *result)
{
    phrase text = phrase_of("%s", step);
    const step_call call = parse_call(text.text, NULL);
    const bool is_histogram = strcmp(call.name, "histogram") == 0;
    const int64_t count = group_count(&input->info, per_letters(&call));
    reference data = reference_of(input);
    sample *samples = allocate(count, sizeof *samples);
    *result = (measurements){count, allocate(count, sizeof *result->groups)};
    double bins = 0;
    for (int64_t g = 0; g < count; g++) {
        samples[g] = sample_create(&data, per_letters(&call), g);
        result->groups[g].kind = is_histogram ? VXM_HISTOGRAM : VXM_STATS;
        result->groups[g].nan = samples[g].nan;
        if (is_histogram)
            bins = fmax(bins, choose_range(&call, &samples[g], &result->groups[g]));
        else
            take_stats(&call, &samples[g], &result->groups[g]);
    }
    bool suits = bins <= MAX_BINS;
    for (int64_t g = 0; g < count; g++) {
        if (is_histogram && suits)
            suits = count_bins(&call, &samples[g], (int64_t)bins, &result->groups[g]);
        free(samples[g].sorted);
    }
    free(samples);
    reference_free(&data);
    if (!suits)
        measurements_free(result);
    return suits;
}

void measurements_free(measurements *result)
{
    for (int64_t g = 0; g < result->count; g++) {
        free((void *)result->groups[g].counts);
        free((void *)result->groups[g].percents);
        free((void *)result->groups[g].percentiles);
    }
    free(result->groups);
    *result = (measurements){0};
}
