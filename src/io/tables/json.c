/* A measurement is one object for each group, in lists nested like the groups' axes. A general
 * table is a list with an object for each row. */
#include <inttypes.h>
#include <math.h>

#include "io/meta/json.h"
#include "io/tables/formats.h"

static void put_real(vxm_stream *out, const char *before, double value)
{
    fprintf(out->text, "%s%s", before, isfinite(value) ? vxm_real_string(value).text : "null");
}

static void put_text(vxm_stream *out, const char *before, const char *text)
{
    json_t *string = vxm_json_text(text);
    fputs(before, out->text);
    if (json_dumpf(string, out->text, JSON_ENCODE_ANY) != 0)
        out->status = VXM_FAIL_MEMORY(out->error);
    json_decref(string);
}

static void put_rows(vxm_stream *out, const vxm_row_source *table)
{
    vxm_row_block block = {0};
    const vxm_datum *cells;
    fputs("[", out->text);
    for (int64_t row = 0; vxm_stream_takes_row(out, table, row, &block, &cells); row++) {
        fputs(row ? ",\n  {" : "\n  {", out->text);
        for (size_t c = 0; c < table->column_count; c++) {
            put_text(out, c ? ", " : "", table->columns[c].name);
            fputs(": ", out->text);
            if (table->columns[c].type == VXM_COLUMN_TEXT)
                put_text(out, "", cells[c].text);
            else if (table->columns[c].type == VXM_COLUMN_INT64)
                fputs(vxm_integer_string(cells[c].integer).text, out->text);
            else
                put_real(out, "", cells[c].real);
        }
        fputs("}", out->text);
    }
    fputs("\n]", out->text);
    vxm_row_block_clear(&block);
}

static void put_histogram(vxm_stream *out, const vxm_measurement *histogram)
{
    fputs("\"counts\": [", out->text);
    for (int64_t bin = 0; bin < histogram->bins && out->status == VXM_OK; bin++)
        fprintf(out->text, "%s%" PRIu64, bin ? ", " : "", histogram->counts[bin]);
    fputs("], \"edges\": [", out->text);
    for (int64_t edge = 0; edge <= histogram->bins && out->status == VXM_OK; edge++)
        put_real(out, edge ? ", " : "", vxm_bin_edge(histogram, edge));
    for (int64_t bin = 0; histogram->densities && bin < histogram->bins; bin++)
        put_real(out, bin ? ", " : "], \"density\": [", histogram->densities[bin]);
    fprintf(out->text, "], \"below\": %" PRIu64 ", \"above\": %" PRIu64 ", \"nan\": %" PRIu64,
            histogram->below, histogram->above, histogram->nan);
}

static void put_stats(vxm_stream *out, const vxm_measurements *found, size_t group)
{
    const vxm_measurement *stats = &found->each[group];
    fprintf(out->text, "\"count\": %" PRIu64 ", \"nan\": %" PRIu64 ", \"infinite\": %" PRIu64,
            stats->count, stats->nan, stats->infinite);
    put_real(out, ", \"min\": ", stats->min);
    put_real(out, ", \"max\": ", stats->max);
    put_real(out, ", \"sum\": ", stats->sum);
    put_real(out, ", \"mean\": ", stats->mean);
    put_real(out, ", \"std\": ", stats->std);
    fputs(", \"percentiles\": [", out->text);
    for (size_t p = 0; p < stats->percentile_count; p++)
        put_real(out, p ? ", " : "", stats->percentiles[p]);
    fputs("]", out->text);
    if (found->times)
        put_real(out, ", \"time_s\": ", found->times[vxm_group_index(found, group, 't')]);
    if (found->channels.count)
        put_text(out, ", \"channel\": ", found->channels.items[vxm_group_index(found, group, 'c')]);
}

static void put_group(vxm_stream *out, const vxm_measurements *found, const int64_t *index,
                      size_t group)
{
    fputs("{", out->text);
    for (int axis = 0; axis < found->groups.ndim; axis++)
        fprintf(out->text, "\"%c\": %" PRId64 ", ", found->groups.axes[axis], index[axis]);
    if (found->each[group].kind == VXM_HISTOGRAM)
        put_histogram(out, &found->each[group]);
    else
        put_stats(out, found, group);
    fputs("}", out->text);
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
    fputs("[", out->text);
    for (int64_t i = 0; i < length && out->status == VXM_OK; i++) {
        index[axis] = i;
        fprintf(out->text, "%s\n%*s", i ? "," : "", 2 * axis + 2, "");
        put_level(out, found, axis + 1, index, position * (size_t)length + (size_t)i);
    }
    fprintf(out->text, "\n%*s]", 2 * axis, "");
}

void vxm_write_json(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    int64_t index[VXM_MAX_AXES] = {0};
    if (found->table)
        put_rows(out, found->table);
    else
        put_level(out, found, 0, index, 0);
    fputs("\n", out->text);
}
