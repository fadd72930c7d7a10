#include "steps/threshold/methods.h"

/* The middle of a bin. */
static double value_of(const vxm_counted_values *histogram, int32_t bin)
{
    const vxm_bins *bins = &histogram->bins;
    const double upper = bin + 1 == bins->count ? bins->high : vxm_edge_of(bins, bin + 1);
    return vxm_edge_of(bins, bin) / 2 + upper / 2;
}

/* A power of two that keeps the squares of sums of the values within float64, and changes no bit of
 * what follows from them. */
static double scale_of(const vxm_bins *bins)
{
    int exponent;
    frexp(fmax(-bins->low, bins->high), &exponent);
    return ldexp(1, exponent < -1000 ? 1000 : -exponent);
}

/* Otsu's threshold maximises the variance between the two classes, and Yen's their correlation
 * entropy. Each takes the running sums of the counts and of one more term. */
static double best_split(const vxm_counted_values *histogram, bool is_otsu)
{
    const double scale = scale_of(&histogram->bins);
    double all = 0, all_terms = 0, best = -INFINITY;
    int32_t best_bin = 0;
    for (int round = 0; round < 2; round++) {
        double below = 0, terms = 0;
        for (int32_t bin = 0; bin < histogram->bins.count - round; bin++) {
            const double count = (double)histogram->counts[bin];
            if (!count)
                continue;
            below += count;
            terms += count * (is_otsu ? scale * value_of(histogram, bin) : count);
            if (!round)
                continue;
            const double sizes = below * (all - below), gap = all_terms * below - all * terms;
            const double score =
                is_otsu ? gap * gap / sizes : sizes * sizes / (terms * (all_terms - terms));
            if (score > best) {
                best = score;
                best_bin = bin;
            }
        }
        all = below;
        all_terms = terms;
    }
    return value_of(histogram, best_bin);
}

double vxm_otsu_threshold(const vxm_counted_values *histogram)
{
    return best_split(histogram, true);
}

double vxm_yen_threshold(const vxm_counted_values *histogram)
{
    return best_split(histogram, false);
}

/* The bin farthest below the line from the peak to the end of the longer tail. */
double vxm_triangle_threshold(const vxm_counted_values *histogram)
{
    const uint64_t *counts = histogram->counts;
    const int32_t last = histogram->bins.count - 1;
    int32_t peak = 0;
    for (int32_t bin = 1; bin <= last; bin++)
        peak = counts[bin] > counts[peak] ? bin : peak;
    const bool is_right = peak < last - peak;
    const int32_t tail = is_right ? last - peak : peak;
    double best = -INFINITY;
    int32_t best_bin = 0;
    for (int32_t i = 0; i < tail; i++) {
        const int32_t bin = is_right ? last - i : i;
        const double depth = (double)counts[peak] * i - (double)tail * (double)counts[bin];
        if (depth > best) {
            best = depth;
            best_bin = bin;
        }
    }
    return value_of(histogram, best_bin);
}

/* The mean of the values above `low` and up to `high`, all counted from the first bin's. */
static double mean_between(const vxm_counted_values *histogram, double low, double high)
{
    const double first = value_of(histogram, 0);
    long double sum = 0, count = 0;
    for (int32_t bin = 0; bin < histogram->bins.count; bin++) {
        const double value = histogram->counts[bin] ? value_of(histogram, bin) - first : NAN;
        if (value > low && value <= high) {
            sum += (long double)value * (long double)histogram->counts[bin];
            count += (long double)histogram->counts[bin];
        }
    }
    return (double)(sum / count);
}

/* Li and Tam's iteration for the least cross entropy. */
double vxm_li_threshold(const vxm_counted_values *histogram)
{
    const double first = value_of(histogram, 0), tolerance = (value_of(histogram, 1) - first) / 2;
    double threshold = mean_between(histogram, -INFINITY, INFINITY), before = -INFINITY;
    while (fabs(threshold - before) > tolerance) {
        const double low = mean_between(histogram, -INFINITY, threshold),
                     high = mean_between(histogram, threshold, INFINITY);
        if (!(low > 0 && high > low))
            break;
        before = threshold;
        threshold = (high - low) / (log(high) - log(low));
    }
    return threshold + first;
}
