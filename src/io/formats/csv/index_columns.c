#include "io/formats/csv/index_columns.h"

#include <ctype.h>
#include <string.h>

/* A column that is named like an axis, and what its values do from row to row. */
typedef struct index_column {
    size_t column;
    char letter;
    bool is_whole, rises, falls;
    double first, last;
} index_column;

typedef struct indices {
    const vxm_row_source *table;
    index_column each[4];
    int count;
    vxm_row_block block;
} indices;

static void find_index_columns(indices *self, size_t values)
{
    char letters[] = "ptcz";
    for (size_t c = 0; c < self->table->column_count; c++) {
        const vxm_column_info *column = &self->table->columns[c];
        char *letter = strlen(column->name) == 1 && isalpha((unsigned char)*column->name)
                           ? strchr(letters, *column->name | ' ')
                           : NULL;
        if (!letter || c == values || column->flaw)
            continue;
        self->each[self->count++] = (index_column){c, *letter, column->type != VXM_COLUMN_FLOAT64,
                                                   .rises = true, .falls = true};
        *letter = ' ';
    }
}

static vxm_status read_value(indices *self, const index_column *index, int64_t row, double *value,
                             vxm_error *error)
{
    const vxm_datum *cells;
    VXM_TRY(vxm_read_row(self->table, row, index->column, &self->block, &cells, error));
    *value = vxm_datum_number(cells[index->column], self->table->columns[index->column].type);
    return VXM_OK;
}

static vxm_status find_trend(indices *self, index_column *index, vxm_error *error)
{
    self->block.count = 0;
    VXM_TRY(read_value(self, index, 0, &index->first, error));
    double previous = index->first, value;
    for (int64_t row = 1; row < self->table->row_count && (index->rises || index->falls); row++) {
        VXM_TRY(read_value(self, index, row, &value, error));
        index->rises &= value > previous;
        index->falls &= value < previous;
        previous = value;
    }
    return read_value(self, index, self->table->row_count - 1, &index->last, error);
}

/* Sets info->ndim to 0 unless the whole-numbered index columns count through a grid. */
static vxm_status find_grid(indices *self, vxm_image_info *info, vxm_error *error)
{
    int64_t stride = self->table->row_count;
    int ndim = 0;
    for (const index_column *index = self->each; index < self->each + self->count; index++) {
        const double length = index->last - index->first + 1;
        if (!index->is_whole)
            continue;
        if (!(length >= 1 && length <= (double)stride) || stride % (int64_t)length)
            return VXM_OK;
        stride /= (int64_t)length;
        self->block.count = 0;
        for (int64_t row = 0; row < self->table->row_count; row++) {
            const int64_t wanted = row / stride % (int64_t)length;
            double value;
            VXM_TRY(read_value(self, index, row, &value, error));
            if (value != index->first + (double)wanted)
                return VXM_OK;
        }
        info->axes[ndim] = index->letter;
        info->shape[ndim++] = (int64_t)length;
    }
    info->ndim = stride == 1 ? ndim : 0;
    return VXM_OK;
}

static vxm_status find_axes(indices *self, vxm_image_info *info, vxm_column_role *role,
                            vxm_error *error)
{
    for (int i = 0; i < self->count; i++)
        VXM_TRY(find_trend(self, &self->each[i], error));
    VXM_TRY(find_grid(self, info, error));
    if (info->ndim)
        return VXM_OK;
    char letter = 'x';
    int ordered = 0;
    for (const index_column *index = self->each; index < self->each + self->count; index++) {
        if (index->letter != 't' && index->letter != 'z')
            continue;
        /* Positions along z may fall, but frame numbers and times may not. */
        const bool is_position = index->letter == 'z' && !index->is_whole;
        if (index->rises || (index->falls && is_position))
            letter = (char)(ordered++ ? 'x' : index->letter);
        else if (!is_position)
            *role = VXM_UNSORTED_COLUMN;
    }
    *info =
        (vxm_image_info){sizeof *info, VXM_FLOAT64, 1, {letter}, .shape = {self->table->row_count}};
    return VXM_OK;
}

vxm_status vxm_column_axes(const vxm_row_source *table, size_t column, vxm_image_info *info,
                           vxm_column_role *role, vxm_error *error)
{
    indices self = {.table = table};
    *info = (vxm_image_info){sizeof *info, .type = VXM_FLOAT64};
    *role = VXM_COLUMN;
    find_index_columns(&self, column);
    const vxm_status status = find_axes(&self, info, role, error);
    vxm_row_block_clear(&self.block);
    return status;
}
