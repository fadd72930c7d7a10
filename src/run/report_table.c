/* The public vxm_table: a report's table, copied into one array for each column. */
#include <stdlib.h>
#include <string.h>

#include "base/measurements.h"
#include "run/job.h"

_Static_assert(sizeof(vxm_datum) == sizeof(const char *) && sizeof(vxm_datum) == sizeof(double),
               "a column's cells are handed out as an array of its own type");

struct vxm_table {
    vxm_row_source rows; /* only its columns and row count are used once the cells are copied */
    vxm_datum *cells;    /* column after column */
    vxm_strings texts;
};

static vxm_status copy_rows(vxm_table *table, vxm_row_block *block, vxm_error *error)
{
    const vxm_row_source *rows = &table->rows;
    table->cells = calloc((size_t)rows->row_count * rows->column_count, sizeof *table->cells);
    if (!table->cells)
        return VXM_FAIL_MEMORY(error);
    for (int64_t row = 0; row < rows->row_count; row++) {
        const vxm_datum *cells;
        VXM_TRY(vxm_read_row(rows, row, VXM_ALL_COLUMNS, block, &cells, error));
        for (size_t c = 0; c < rows->column_count; c++) {
            vxm_datum *copy = &table->cells[(int64_t)c * rows->row_count + row];
            *copy = cells[c];
            if (rows->columns[c].type != VXM_COLUMN_TEXT)
                continue;
            VXM_TRY(vxm_strings_add(&table->texts, error, "%s", cells[c].text));
            copy->text = table->texts.items[table->texts.count - 1];
        }
    }
    return VXM_OK;
}

vxm_status vxm_report_table(const vxm_report *report, vxm_table **table, vxm_error *error)
{
    VXM_REQUIRE(report && table, error);
    const vxm_measurements *found = &report->measurements;
    if (!vxm_measurements_are_whole(found))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the report holds no whole measurement");
    vxm_table *made = calloc(1, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    vxm_row_block block = {0};
    vxm_status status = vxm_measurements_table(found, &made->rows, error);
    if (status == VXM_OK)
        status = copy_rows(made, &block, error);
    vxm_row_block_clear(&block);
    if (status == VXM_OK)
        *table = made;
    else
        vxm_table_free(made);
    return status;
}

size_t vxm_table_column_count(const vxm_table *table)
{
    return table ? table->rows.column_count : 0;
}

vxm_status vxm_table_column(const vxm_table *table, size_t index, vxm_column *column,
                            vxm_error *error)
{
    if (index >= vxm_table_column_count(table))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the table has no column number %zu", index);
    const vxm_column_info *info = &table->rows.columns[index];
    const vxm_column ours = {.name = info->name,
                             .type = info->type,
                             .rows = table->rows.row_count,
                             .data = table->cells + (int64_t)index * table->rows.row_count};
    return vxm_export_struct(column, &ours, sizeof ours, error);
}

void vxm_table_free(vxm_table *table)
{
    if (!table)
        return;
    vxm_row_source_clear(&table->rows);
    vxm_strings_clear(&table->texts);
    free(table->cells);
    free(table);
}
