#include "support/measurement.h"

#include <inttypes.h>
#include <math.h>

#include "support/harness.h"

double reference_edge(const vxm_measurement *m, int64_t index)
{
    return index == m->bins ? m->high : (double)index * m->step + m->low;
}

vxm_measurement group_in(const vxm_report *report, int64_t group)
{
    vxm_measurement found = VXM_INIT(vxm_measurement);
    vxm_error error;
    if (vxm_report_measurement(report, (size_t)group, &found, &error) != VXM_OK)
        give_up("%s", error.message);
    return found;
}

bool expect_near(const char *label, const char *name, double got, double wanted, double allowed)
{
    const bool near =
        got == wanted || fabs(got - wanted) <= allowed || (isnan(got) && isnan(wanted));
    if (!near)
        note_failure("%s: %s is %.17g, not %.17g", label, name, got, wanted);
    return near;
}

#define EXPECT_FIELD(field, allowed) \
    expect_near(label, #field, (double)got->field, (double)wanted->field, allowed)

static void compare_histograms(const char *label, const vxm_measurement *got,
                               const vxm_measurement *wanted)
{
    if (!EXPECT_FIELD(bins, 0) || !EXPECT_FIELD(low, 0) || !EXPECT_FIELD(high, 0) ||
        !EXPECT_FIELD(step, 0) || !EXPECT_FIELD(below, 0) || !EXPECT_FIELD(above, 0))
        return;
    for (int64_t bin = 0; bin < wanted->bins; bin++) {
        if (got->counts[bin] != wanted->counts[bin]) {
            note_failure("%s: bin %" PRId64 ", from %.17g, holds %" PRIu64 ", not %" PRIu64, label,
                         bin, reference_edge(wanted, bin), got->counts[bin], wanted->counts[bin]);
            return;
        }
    }
}

/* `precision` is relative to the largest value. */
static void compare_stats(const char *label, const vxm_measurement *got,
                          const vxm_measurement *wanted, double precision)
{
    const double allowed = precision * fmax(fmax(-wanted->min, wanted->max), 0);
    EXPECT_FIELD(count, 0);
    EXPECT_FIELD(infinite, 0);
    EXPECT_FIELD(min, 0);
    EXPECT_FIELD(max, 0);
    EXPECT_FIELD(sum, allowed * (double)wanted->count);
    EXPECT_FIELD(mean, allowed);
    /* A square root halves the digits of a variance near zero. */
    EXPECT_FIELD(std, precision > 0 ? allowed / sqrt(precision) : 0);
    if (!EXPECT_FIELD(percentile_count, 0))
        return;
    for (size_t i = 0; i < wanted->percentile_count; i++) {
        EXPECT_FIELD(percents[i], 0);
        expect_near(label, phrase_of("percentile %g", wanted->percents[i]).text,
                    got->percentiles[i], wanted->percentiles[i], 0);
    }
}

void compare_measurements(const char *label, const vxm_measurement *got,
                          const vxm_measurement *wanted, double precision)
{
    if (!EXPECT_FIELD(kind, 0) || !EXPECT_FIELD(nan, 0))
        return;
    if (wanted->kind == VXM_HISTOGRAM)
        compare_histograms(label, got, wanted);
    else
        compare_stats(label, got, wanted, precision);
}
