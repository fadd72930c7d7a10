#include "base/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

vxm_status vxm_add_column(vxm_row_source *table, const char *name, vxm_column_type type,
                          vxm_error *error)
{
    const size_t count = table->column_count;
    /* The list is full whenever its length is a power of two. */
    if (!(count & (count - 1))) {
        vxm_column_info *grown = realloc(table->columns, (count ? 2 * count : 1) * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        table->columns = grown;
    }
    table->columns[count] = (vxm_column_info){.name = vxm_valid_utf8(name), .type = type};
    if (!table->columns[count].name)
        return VXM_FAIL_MEMORY(error);
    table->column_count++;
    return VXM_OK;
}

void vxm_row_source_clear(vxm_row_source *table)
{
    for (size_t c = 0; c < table->column_count; c++) {
        free(table->columns[c].name);
        free(table->columns[c].flaw);
    }
    free(table->columns);
    *table = (vxm_row_source){0};
}

static vxm_status refuse_unknown_column(const vxm_row_source *table, const char *name,
                                        vxm_error *error)
{
    const char **names = calloc(table->column_count + 1, sizeof *names);
    if (!names)
        return VXM_FAIL_MEMORY(error);
    for (size_t c = 0; c < table->column_count; c++)
        names[c] = table->columns[c].name;
    const vxm_status status = VXM_FAIL_UNKNOWN(error, "column", name, names);
    free(names);
    return status;
}

static bool is_named(const char *own, const char *name, int leniency)
{
    const size_t length = strlen(name);
    if ((leniency ? strncasecmp : strncmp)(own, name, length) != 0)
        return false;
    const char *bracket = own + length + (own[length] == ' ');
    return !own[length] || (leniency == 2 && (*bracket == '(' || *bracket == '['));
}

vxm_status vxm_find_column(const vxm_row_source *table, const char *name, size_t *column,
                           vxm_error *error)
{
    size_t matches = 0;
    for (int leniency = 0; leniency < 3 && !matches; leniency++)
        for (size_t c = 0; c < table->column_count; c++)
            if (is_named(table->columns[c].name, name, leniency) && !matches++)
                *column = c;
    if (matches > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%zu columns are named '%s': give each its own name", matches, name);
    return matches ? VXM_OK : refuse_unknown_column(table, name, error);
}

int64_t vxm_rows_to_compute(const vxm_row_source *table, int64_t first)
{
    enum { CELLS = 1 << 12 };
    return vxm_clamp(CELLS / (int64_t)table->column_count, 1, table->row_count - first);
}

vxm_status vxm_row_block_resize(vxm_row_block *block, int64_t first, int64_t count, size_t columns,
                                vxm_error *error)
{
    const size_t cells = (size_t)count * columns;
    if (cells > block->capacity) {
        vxm_datum *grown = realloc(block->cells, cells * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        block->cells = grown;
        block->capacity = cells;
    }
    block->first = first;
    block->count = count;
    return VXM_OK;
}

void vxm_row_block_clear(vxm_row_block *block)
{
    free(block->cells);
    free(block->text);
    *block = (vxm_row_block){0};
}

vxm_status vxm_read_row(const vxm_row_source *table, int64_t row, size_t column,
                        vxm_row_block *block, const vxm_datum **cells, vxm_error *error)
{
    const vxm_status status =
        vxm_row_block_holds(block, row) ? VXM_OK : table->read(table, row, column, block, error);
    if (status != VXM_OK) {
        block->count = 0;
        return status;
    }
    *cells = block->cells + (size_t)(row - block->first) * table->column_count;
    return VXM_OK;
}

double vxm_datum_number(vxm_datum cell, vxm_column_type type)
{
    double number;
    if (type == VXM_COLUMN_TEXT)
        return vxm_parse_number(cell.text, &number) ? number : NAN;
    return type == VXM_COLUMN_INT64 ? (double)cell.integer : cell.real;
}
