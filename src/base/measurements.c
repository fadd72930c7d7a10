#include "base/measurements.h"

#include <stdio.h>
#include <string.h>

void vxm_measurements_clear(vxm_measurements *found)
{
    if (found->is_borrowed)
        return;
    free(found->each);
    (found->release ? found->release : free)(found->storage[0]);
    free(found->storage[1]);
    free(found->times);
    vxm_strings_clear(&found->channels);
}

int64_t vxm_group_index(const vxm_measurements *found, size_t group, char letter)
{
    int64_t rest = (int64_t)group;
    int axis = found->groups.ndim - 1;
    for (; axis > 0 && found->groups.axes[axis] != letter; axis--)
        rest /= found->groups.shape[axis];
    return rest % found->groups.shape[axis];
}

static int64_t rows_per_group(const vxm_measurements *found)
{
    return found->each->kind == VXM_HISTOGRAM ? found->each->bins : 1;
}

/* The cells are in the order of add_stats_columns. */
static void fill_stats(const vxm_measurements *found, size_t group, vxm_datum *cell)
{
    const vxm_measurement *stats = &found->each[group];
    const uint64_t counts[] = {stats->count, stats->nan, stats->infinite};
    const double figures[] = {stats->min, stats->max, stats->sum, stats->mean, stats->std};
    for (size_t i = 0; i < VXM_COUNT_OF(counts); i++)
        (cell++)->integer = (int64_t)counts[i];
    for (size_t i = 0; i < VXM_COUNT_OF(figures); i++)
        (cell++)->real = figures[i];
    for (size_t p = 0; p < stats->percentile_count; p++)
        (cell++)->real = stats->percentiles[p];
    if (found->times)
        (cell++)->real = found->times[vxm_group_index(found, group, 't')];
    if (found->channels.count)
        cell->text = found->channels.items[vxm_group_index(found, group, 'c')];
}

static vxm_status read_rows(const vxm_row_source *table, int64_t first, size_t column,
                            vxm_row_block *block, vxm_error *error)
{
    const vxm_measurements *found = table->user;
    const int64_t count = vxm_rows_to_compute(table, first);
    VXM_TRY(vxm_row_block_resize(block, first, count, table->column_count, error));
    for (int64_t row = first; row < first + count; row++) {
        vxm_datum *cell = block->cells + (size_t)(row - first) * table->column_count;
        const size_t group = (size_t)(row / rows_per_group(found));
        for (int axis = 0; axis < found->groups.ndim; axis++)
            (cell++)->integer = vxm_group_index(found, group, found->groups.axes[axis]);
        const vxm_measurement *measured = &found->each[group];
        if (measured->kind == VXM_STATS) {
            fill_stats(found, group, cell);
            continue;
        }
        const int64_t bin = row % measured->bins;
        cell[0].real = vxm_bin_edge(measured, bin);
        cell[1].real = vxm_bin_edge(measured, bin + 1);
        cell[2].integer = (int64_t)measured->counts[bin];
        if (measured->densities)
            cell[3].real = measured->densities[bin];
    }
    return VXM_OK;
}

/* time_s and channel come last, so that the other columns keep their places without them. */
static vxm_status add_stats_columns(const vxm_measurements *found, vxm_row_source *table,
                                    vxm_error *error)
{
    static const char *const counts[] = {"count", "nan", "infinite"};
    static const char *const figures[] = {"min", "max", "sum", "mean", "std"};
    for (size_t i = 0; i < VXM_COUNT_OF(counts); i++)
        VXM_TRY(vxm_add_column(table, counts[i], VXM_COLUMN_INT64, error));
    for (size_t i = 0; i < VXM_COUNT_OF(figures); i++)
        VXM_TRY(vxm_add_column(table, figures[i], VXM_COLUMN_FLOAT64, error));
    for (size_t p = 0; p < found->each->percentile_count; p++) {
        char name[sizeof(vxm_string) + 1];
        snprintf(name, sizeof name, "p%s", vxm_number_string(found->each->percents[p]).text);
        VXM_TRY(vxm_add_column(table, name, VXM_COLUMN_FLOAT64, error));
    }
    if (found->times)
        VXM_TRY(vxm_add_column(table, "time_s", VXM_COLUMN_FLOAT64, error));
    return found->channels.count ? vxm_add_column(table, "channel", VXM_COLUMN_TEXT, error)
                                 : VXM_OK;
}

static vxm_status copy_columns(const vxm_row_source *from, vxm_row_source *to, vxm_error *error)
{
    *to = (vxm_row_source){.row_count = from->row_count, .read = from->read, .user = from->user};
    for (size_t c = 0; c < from->column_count; c++)
        VXM_TRY(vxm_add_column(to, from->columns[c].name, from->columns[c].type, error));
    return VXM_OK;
}

vxm_status vxm_measurements_table(const vxm_measurements *found, vxm_row_source *table,
                                  vxm_error *error)
{
    if (found->table)
        return copy_columns(found->table, table, error);
    *table = (vxm_row_source){.row_count = (int64_t)found->count * rows_per_group(found),
                              .read = read_rows,
                              .user = found};
    for (int axis = 0; axis < found->groups.ndim; axis++)
        VXM_TRY(vxm_add_column(table, (const char[]){found->groups.axes[axis], '\0'},
                               VXM_COLUMN_INT64, error));
    if (found->each->kind == VXM_STATS)
        return add_stats_columns(found, table, error);
    VXM_TRY(vxm_add_column(table, "low", VXM_COLUMN_FLOAT64, error));
    VXM_TRY(vxm_add_column(table, "high", VXM_COLUMN_FLOAT64, error));
    VXM_TRY(vxm_add_column(table, "count", VXM_COLUMN_INT64, error));
    return found->each->densities ? vxm_add_column(table, "density", VXM_COLUMN_FLOAT64, error)
                                  : VXM_OK;
}

/* One allocation, which has copies of the columns behind the numbers. */
typedef struct number_table {
    vxm_row_source table;
    double numbers[];
} number_table;

static vxm_status read_numbers(const vxm_row_source *table, int64_t first, size_t column,
                               vxm_row_block *block, vxm_error *error)
{
    const size_t width = table->column_count;
    const double *numbers = (const double *)table->user + (size_t)first * width;
    const int64_t count = vxm_rows_to_compute(table, first);
    VXM_TRY(vxm_row_block_resize(block, first, count, width, error));
    for (size_t i = 0; i < (size_t)count * width; i++)
        block->cells[i] = table->columns[i % width].type == VXM_COLUMN_INT64
                              ? (vxm_datum){.integer = (int64_t)numbers[i]}
                              : (vxm_datum){.real = numbers[i]};
    return VXM_OK;
}

vxm_status vxm_make_table(const vxm_row_source *outline, vxm_measurements *found, double **cells,
                          vxm_error *error)
{
    const size_t count = (size_t)outline->row_count * outline->column_count,
                 column_bytes = outline->column_count * sizeof *outline->columns;
    number_table *made = calloc(1, sizeof *made + count * sizeof *made->numbers + column_bytes);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    made->table = *outline;
    made->table.columns = memcpy(made->numbers + count, outline->columns, column_bytes);
    made->table.read = read_numbers;
    made->table.user = *cells = made->numbers;
    *found = (vxm_measurements){.storage = {made}, .table = &made->table};
    return VXM_OK;
}
