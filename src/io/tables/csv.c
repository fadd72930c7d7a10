/* A row for each bin of a histogram, or for each group's stats. */
#include "base/image.h"
#include "io/tables/formats.h"

static void put_header(vxm_stream *out, const vxm_measurements *found)
{
    for (int axis = 0; axis < found->groups.ndim; axis++) {
        vxm_stream_bytes(out, &found->groups.axes[axis], 1);
        vxm_stream_text(out, ",");
    }
    const vxm_measurement *first = &found->each[0];
    if (first->kind == VXM_HISTOGRAM) {
        vxm_stream_text(out, "low,high,count\n");
        return;
    }
    vxm_stream_text(out, "count,nan,infinite,min,max,sum,mean,std");
    for (size_t p = 0; p < first->percentile_count; p++) {
        vxm_stream_text(out, ",p");
        vxm_stream_text(out, vxm_number_string(first->percents[p]).text);
    }
    vxm_stream_text(out, "\n");
}

static void put_indices(vxm_stream *out, int ndim, const int64_t *index)
{
    for (int axis = 0; axis < ndim; axis++) {
        vxm_stream_count(out, (uint64_t)index[axis]);
        vxm_stream_text(out, ",");
    }
}

static void put_histogram(vxm_stream *out, const vxm_measurement *histogram, int ndim,
                          const int64_t *index)
{
    for (int64_t bin = 0; bin < histogram->bins && out->status == VXM_OK; bin++) {
        put_indices(out, ndim, index);
        for (int64_t edge = bin; edge <= bin + 1; edge++) {
            vxm_stream_real(out, vxm_bin_edge(histogram, edge));
            vxm_stream_text(out, ",");
        }
        vxm_stream_count(out, histogram->counts[bin]);
        vxm_stream_text(out, "\n");
    }
}

static void put_more_reals(vxm_stream *out, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vxm_stream_text(out, ",");
        vxm_stream_real(out, values[i]);
    }
}

static void put_stats(vxm_stream *out, const vxm_measurement *stats, int ndim, const int64_t *index)
{
    const uint64_t counts[] = {stats->count, stats->nan, stats->infinite};
    const double figures[] = {stats->min, stats->max, stats->sum, stats->mean, stats->std};
    put_indices(out, ndim, index);
    for (size_t i = 0; i < VXM_COUNT_OF(counts); i++) {
        vxm_stream_text(out, i ? "," : "");
        vxm_stream_count(out, counts[i]);
    }
    put_more_reals(out, figures, VXM_COUNT_OF(figures));
    put_more_reals(out, stats->percentiles, stats->percentile_count);
    vxm_stream_text(out, "\n");
}

void vxm_write_csv(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    const int ndim = found->groups.ndim;
    int64_t index[VXM_MAX_AXES] = {0};
    put_header(out, found);
    for (size_t group = 0; group < found->count && out->status == VXM_OK; group++) {
        if (found->each[group].kind == VXM_HISTOGRAM)
            put_histogram(out, &found->each[group], ndim, index);
        else
            put_stats(out, &found->each[group], ndim, index);
        vxm_next_index(ndim, found->groups.shape, index);
    }
}
