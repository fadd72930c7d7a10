#include "io/tables/columns.h"

#include <string.h>

#include "base/sizes.h"

/* Grey levels further apart than this read as separate spikes, and no longer as stripes. */
enum { WIDEST_STRIPE = 12 };

/* Integer data in finer bins fills every so many, give or take one. Returns the longest distance
 * between filled bins that is due to this alone. */
static int64_t level_distance(const vxm_measurement *histogram, int width)
{
    int64_t shortest = histogram->bins, previous = -1;
    for (int64_t bin = 0; bin < histogram->bins && shortest > 1; bin++) {
        if (!histogram->counts[bin])
            continue;
        if (previous >= 0)
            shortest = vxm_min(shortest, bin - previous);
        previous = bin;
    }
    return shortest * width <= WIDEST_STRIPE * histogram->bins ? shortest + 1 : 0;
}

/* Raises at least one column. `from` and `to` are in columns. */
static void raise_columns(uint64_t *columns, int width, double from, double to, uint64_t count)
{
    const int64_t first = vxm_min(width - 1, (int64_t)(from + 0.5));
    const int64_t end = vxm_clamp((int64_t)(to + 0.5), first + 1, width);
    for (int64_t column = first; column < end; column++)
        if (columns[column] < count)
            columns[column] = count;
}

void vxm_reduce_to_columns(const vxm_measurement *histogram, int width, uint64_t *columns)
{
    const double scale = (double)width / (double)histogram->bins;
    /* An empty bin that is wide enough to be seen stays empty. */
    const int64_t bridged = scale < 2 ? level_distance(histogram, width) : 0;
    memset(columns, 0, (size_t)width * sizeof *columns);
    int64_t previous = -1;
    for (int64_t bin = 0; bin < histogram->bins; bin++) {
        if (!histogram->counts[bin])
            continue;
        double from = (double)bin * scale;
        if (previous >= 0 && bin - previous <= bridged) {
            from = (double)(previous + 1 + bin) / 2 * scale;
            raise_columns(columns, width, (double)previous * scale, from,
                          histogram->counts[previous]);
        }
        raise_columns(columns, width, from, (double)(bin + 1) * scale, histogram->counts[bin]);
        previous = bin;
    }
}

bool vxm_bins_are_sparse(const vxm_measurement *histogram, int width)
{
    enum { FEW_VOXELS = 30, FILLED_BINS_A_COLUMN = 8 };
    int64_t filled = 0, thin = 0;
    for (int64_t bin = 0; bin < histogram->bins; bin++) {
        filled += histogram->counts[bin] > 0;
        thin += histogram->counts[bin] > 0 && histogram->counts[bin] < FEW_VOXELS;
    }
    return 2 * thin > filled && filled >= (int64_t)FILLED_BINS_A_COLUMN * width;
}

void vxm_sum_to_columns(const vxm_measurement *histogram, int width, uint64_t *columns)
{
    memset(columns, 0, (size_t)width * sizeof *columns);
    for (int64_t bin = 0; bin < histogram->bins; bin++)
        columns[bin * width / histogram->bins] += histogram->counts[bin];
}
