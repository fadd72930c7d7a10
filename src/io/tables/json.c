/* A measurement is one object for each group, in lists nested like the groups' axes. A general
 * table is a list with an object for each row. */
#include <math.h>
#include <stdio.h>

#include "io/tables/formats.h"

static void put_real(vxm_stream *out, const char *before, double value)
{
    vxm_stream_text(out, before);
    if (isfinite(value))
        vxm_stream_real(out, value);
    else
        vxm_stream_text(out, "null");
}

static void put_count(vxm_stream *out, const char *before, uint64_t count)
{
    vxm_stream_text(out, before);
    vxm_stream_count(out, count);
}

static void put_text(vxm_stream *out, const char *before, const char *text)
{
    vxm_stream_text(out, before);
    vxm_stream_text(out, "\"");
    for (;; text++) {
        const char *plain = text;
        while ((unsigned char)*text >= ' ' && *text != '"' && *text != '\\')
            text++;
        vxm_stream_bytes(out, plain, (size_t)(text - plain));
        if (!*text)
            break;
        char escape[8];
        snprintf(escape, sizeof escape, *text < ' ' ? "\\u%04x" : "\\%c", *text);
        vxm_stream_text(out, escape);
    }
    vxm_stream_text(out, "\"");
}

static void put_rows(vxm_stream *out, const vxm_row_source *table)
{
    vxm_row_block block = {0};
    const vxm_datum *cells;
    vxm_stream_text(out, "[");
    for (int64_t row = 0; vxm_stream_takes_row(out, table, row, &block, &cells); row++) {
        vxm_stream_text(out, row ? ",\n  {" : "\n  {");
        for (size_t c = 0; c < table->column_count; c++) {
            put_text(out, c ? ", " : "", table->columns[c].name);
            vxm_stream_text(out, ": ");
            if (table->columns[c].type == VXM_COLUMN_TEXT)
                put_text(out, "", cells[c].text);
            else if (table->columns[c].type == VXM_COLUMN_INT64)
                vxm_stream_integer(out, cells[c].integer);
            else
                put_real(out, "", cells[c].real);
        }
        vxm_stream_text(out, "}");
    }
    vxm_stream_text(out, "\n]");
    vxm_row_block_clear(&block);
}

static void put_histogram(vxm_stream *out, const vxm_measurement *histogram)
{
    vxm_stream_text(out, "\"counts\": [");
    for (int64_t bin = 0; bin < histogram->bins && out->status == VXM_OK; bin++)
        put_count(out, bin ? ", " : "", histogram->counts[bin]);
    vxm_stream_text(out, "], \"edges\": [");
    for (int64_t edge = 0; edge <= histogram->bins && out->status == VXM_OK; edge++)
        put_real(out, edge ? ", " : "", vxm_bin_edge(histogram, edge));
    for (int64_t bin = 0; histogram->densities && bin < histogram->bins; bin++)
        put_real(out, bin ? ", " : "], \"density\": [", histogram->densities[bin]);
    put_count(out, "], \"below\": ", histogram->below);
    put_count(out, ", \"above\": ", histogram->above);
    put_count(out, ", \"nan\": ", histogram->nan);
}

static void put_stats(vxm_stream *out, const vxm_measurements *found, size_t group)
{
    const vxm_measurement *stats = &found->each[group];
    put_count(out, "\"count\": ", stats->count);
    put_count(out, ", \"nan\": ", stats->nan);
    put_count(out, ", \"infinite\": ", stats->infinite);
    put_real(out, ", \"min\": ", stats->min);
    put_real(out, ", \"max\": ", stats->max);
    put_real(out, ", \"sum\": ", stats->sum);
    put_real(out, ", \"mean\": ", stats->mean);
    put_real(out, ", \"std\": ", stats->std);
    vxm_stream_text(out, ", \"percentiles\": [");
    for (size_t p = 0; p < stats->percentile_count; p++)
        put_real(out, p ? ", " : "", stats->percentiles[p]);
    vxm_stream_text(out, "]");
    if (found->times)
        put_real(out, ", \"time_s\": ", found->times[vxm_group_index(found, group, 't')]);
    if (found->channels.count)
        put_text(out, ", \"channel\": ", found->channels.items[vxm_group_index(found, group, 'c')]);
}

static void put_group(vxm_stream *out, const vxm_measurements *found, const int64_t *index,
                      size_t group)
{
    vxm_stream_text(out, "{");
    for (int axis = 0; axis < found->groups.ndim; axis++) {
        vxm_stream_text(out, "\"");
        vxm_stream_bytes(out, &found->groups.axes[axis], 1);
        put_count(out, "\": ", (uint64_t)index[axis]);
        vxm_stream_text(out, ", ");
    }
    if (found->each[group].kind == VXM_HISTOGRAM)
        put_histogram(out, &found->each[group]);
    else
        put_stats(out, found, group);
    vxm_stream_text(out, "}");
}

static void start_line(vxm_stream *out, int depth)
{
    vxm_stream_text(out, "\n");
    while (depth-- > 0)
        vxm_stream_text(out, "  ");
}

/* `position` counts in C order over the axes before `axis`, whose indices are set. */
static void put_level(vxm_stream *out, const vxm_measurements *found, int axis, int64_t *index,
                      size_t position)
{
    if (axis == found->groups.ndim) {
        put_group(out, found, index, position);
        return;
    }
    const int64_t length = found->groups.shape[axis];
    vxm_stream_text(out, "[");
    for (int64_t i = 0; i < length && out->status == VXM_OK; i++) {
        index[axis] = i;
        vxm_stream_text(out, i ? "," : "");
        start_line(out, axis + 1);
        put_level(out, found, axis + 1, index, position * (size_t)length + (size_t)i);
    }
    start_line(out, axis);
    vxm_stream_text(out, "]");
}

void vxm_write_json(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    int64_t index[VXM_MAX_AXES] = {0};
    if (found->table)
        put_rows(out, found->table);
    else
        put_level(out, found, 0, index, 0);
    vxm_stream_text(out, "\n");
}
