/* The public vxm_table: a report's table, copied into one array for each column. */
#include <stdlib.h>
#include <string.h>

#include "base/measurements.h"
#include "base/memory.h"
#include "run/job.h"

_Static_assert(sizeof(vxm_datum) == sizeof(const char *) && sizeof(vxm_datum) == sizeof(double),
               "a column's cells are handed out as an array of its own type");

struct vxm_table {
    vxm_row_source rows; /* only its columns and row count are used once the cells are copied */
    vxm_datum *cells;    /* column after column */
    vxm_strings texts;
};

enum { TASK_ROWS = 4096, MOST_THREADS = 16 };

static vxm_status copy_rows(vxm_table *table, int64_t first, vxm_row_block *block, vxm_error *error)
{
    const vxm_row_source *rows = &table->rows;
    const int64_t end = vxm_min(first + TASK_ROWS, rows->row_count);
    for (int64_t count; first < end; first += count) {
        const vxm_datum *cells;
        VXM_TRY(vxm_read_row(rows, first, VXM_ALL_COLUMNS, block, &cells, error));
        count = vxm_min(end, block->first + block->count) - first;
        for (size_t c = 0; c < rows->column_count; c++) {
            vxm_datum *copies = table->cells + (int64_t)c * rows->row_count + first;
            for (int64_t i = 0; i < count; i++)
                copies[i] = cells[(size_t)i * rows->column_count + c];
            for (int64_t i = 0; rows->columns[c].type == VXM_COLUMN_TEXT && i < count; i++) {
                VXM_TRY(vxm_strings_add(&table->texts, error, "%s", copies[i].text));
                copies[i].text = table->texts.items[table->texts.count - 1];
            }
        }
    }
    return VXM_OK;
}

typedef struct copying {
    vxm_table *table;
    vxm_row_block blocks[MOST_THREADS];
} copying;

static vxm_status copy_task(void *user, int64_t task, int thread, vxm_error *error)
{
    copying *self = user;
    return copy_rows(self->table, task * TASK_ROWS, &self->blocks[thread], error);
}

/* The cells of many objects take longer to work out than a GPU takes over their voxels. The report
 * may have outlived its context, so the threads are its own. */
static vxm_status copy_cells(vxm_table *table, int thread_count, vxm_error *error)
{
    const vxm_row_source *rows = &table->rows;
    const int64_t tasks = vxm_ceil_div(rows->row_count, TASK_ROWS);
    table->cells = vxm_allocate_roomy_buffer(
        vxm_size_mul(rows->row_count, (int64_t)(rows->column_count * sizeof *table->cells)));
    if (!table->cells)
        return VXM_FAIL_MEMORY(error);
    vxm_threads threads = {.count = (int)vxm_clamp(vxm_min(tasks, thread_count), 1, MOST_THREADS)};
    for (size_t c = 0; c < rows->column_count; c++)
        if (rows->columns[c].type == VXM_COLUMN_TEXT)
            threads.count = 1;
    if (threads.count > 1)
        VXM_TRY(vxm_pool_create(threads.count, &threads.pool, error));
    copying self = {.table = table};
    const vxm_status status = vxm_parallel(&threads, tasks, copy_task, &self, error);
    vxm_pool_free(threads.pool);
    for (int t = 0; t < threads.count; t++)
        vxm_row_block_clear(&self.blocks[t]);
    return status;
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
    vxm_status status = vxm_measurements_table(found, &made->rows, error);
    if (status == VXM_OK)
        status = copy_cells(made, report->threads, error);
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
