/* A tick is a whole number times a power of ten, so its label has no rounding noise. */
#include "io/tables/ticks.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "io/tables/text.h"

enum { LEAST_COLUMN_PITCH = 64, LEAST_ROW_PITCH = 44, LABEL_GAP = 28 };

double vxm_share_of_range(double value, double low, double high)
{
    const double shrink = isinf(high - low) ? 0.5 : 1;
    return (value * shrink - low * shrink) / (high * shrink - low * shrink);
}

double vxm_decimal_value(long long whole, int power)
{
    char text[48];
    snprintf(text, sizeof text, "%llde%d", whole, power);
    double value;
    return vxm_parse_number(text, &value) ? value : NAN;
}

static void add_tick(vxm_ticks *ticks, double value)
{
    ticks->values[ticks->count] = value;
    ticks->labels[ticks->count++] = vxm_short_string(value);
}

static void place_ticks(vxm_ticks *ticks, double low, double high, int multiple, int power)
{
    /* Early, since the division rounds. */
    const long long first = (long long)(low / vxm_decimal_value(multiple, power)) - 2;
    ticks->count = 0;
    for (long long step = first; step < first + VXM_MAX_TICKS; step++) {
        const double value = vxm_decimal_value(step * multiple, power);
        if (value >= low && value <= high)
            add_tick(ticks, value);
    }
}

static bool labels_fit(const vxm_ticks *ticks, double low, double high, double length)
{
    for (int t = 1; t < ticks->count; t++) {
        const double pitch = length * (vxm_share_of_range(ticks->values[t], low, high) -
                                       vxm_share_of_range(ticks->values[t - 1], low, high));
        const double widths = vxm_text_width(ticks->labels[t].text, VXM_FONT_SIZE) +
                              vxm_text_width(ticks->labels[t - 1].text, VXM_FONT_SIZE);
        if (pitch < widths / 2 + LABEL_GAP)
            return false;
    }
    return true;
}

/* Takes the finest step of 1, 2 or 5 times a power of ten that is at least `least_step` and, on an
 * axis with a `length`, keeps the labels apart. */
static void choose_step(vxm_ticks *ticks, double low, double high, double least_step, double length)
{
    static const int multiples[] = {1, 2, 5};
    ticks->count = 0;
    for (int power = (int)floor(log10(least_step)); power <= DBL_MAX_10_EXP; power++)
        for (size_t m = 0; m < VXM_COUNT_OF(multiples); m++) {
            if (!(vxm_decimal_value(multiples[m], power) >= least_step))
                continue;
            place_ticks(ticks, low, high, multiples[m], power);
            if (length == 0 || labels_fit(ticks, low, high, length))
                return;
        }
}

/* Ticks at least `share` of the range apart, or its two ends if no round values lie within it. */
static void cover_range(vxm_ticks *ticks, double low, double high, double share, double length)
{
    const double resolution = fmax(DBL_MIN, DBL_EPSILON * fmax(fabs(low), fabs(high)));
    choose_step(ticks, low, high, fmax(resolution, high * share - low * share), length);
    if (ticks->count >= 2)
        return;
    ticks->count = 0;
    add_tick(ticks, low);
    add_tick(ticks, high);
}

void vxm_value_ticks(vxm_ticks *ticks, double low, double high, double length)
{
    cover_range(ticks, low, high, LEAST_COLUMN_PITCH / length, length);
}

void vxm_upright_ticks(vxm_ticks *ticks, double low, double high, double length)
{
    cover_range(ticks, low, high, LEAST_ROW_PITCH / length, 0);
}

void vxm_index_ticks(vxm_ticks *ticks, double last, double length)
{
    choose_step(ticks, 0, last, fmax(1, last * LEAST_COLUMN_PITCH / length), length);
}

void vxm_count_ticks(vxm_ticks *ticks, double high, double length)
{
    choose_step(ticks, 0, high, fmax(1, high * LEAST_ROW_PITCH / length), 0);
}

void vxm_decade_ticks(vxm_ticks *ticks, double high, double length)
{
    const int stride = (int)fmax(1, ceil(log10(high) * LEAST_ROW_PITCH / length));
    ticks->count = 0;
    for (int power = 0; vxm_decimal_value(1, power) <= high; power += stride)
        add_tick(ticks, vxm_decimal_value(1, power));
}
