#include "steps/columns.h"

#include <string.h>

#include "base/image.h"

const vxm_row_source *vxm_file_table_of(const vxm_value *value)
{
    return vxm_kind_of(value) == VXM_SOURCE ? vxm_facts_of(value)->table : NULL;
}

/* The rows stay in the file until a writer or a column asks for them. */
static vxm_status refer_to_file(vxm_node *node, vxm_error *error)
{
    vxm_measurements *table = node->results[0]->data = malloc(sizeof *table);
    if (!table)
        return VXM_FAIL_MEMORY(error);
    *table = *node->results[0]->outline;
    return VXM_OK;
}

vxm_status vxm_add_file_table(vxm_value **value, vxm_error *error)
{
    static const vxm_operator file_table = {.kind = VXM_HOST_FUNCTION, .compute = refer_to_file};
    vxm_measurements *outline = vxm_graph_allocate((*value)->node->graph, sizeof *outline);
    if (!outline)
        return VXM_FAIL_MEMORY(error);
    outline->table = vxm_file_table_of(*value);
    /* As a need, the file would be read whole as an image. So it is only what the node is like. */
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(&file_table, value, 0, NULL, &node, error));
    node->like = *value;
    node->step = node->name = "table";
    *value = node->results[0];
    (*value)->kind = VXM_TABLE_VALUE;
    (*value)->table_kind = VXM_TABLE;
    (*value)->outline = outline;
    return VXM_OK;
}

vxm_status vxm_add_table_function(const vxm_operator *op, vxm_value *const *needs, int count,
                                  void *user, const vxm_row_source *rows, vxm_value **table,
                                  vxm_error *error)
{
    struct {
        vxm_measurements outline;
        vxm_row_source rows;
    } *known = vxm_graph_allocate(needs[0]->node->graph, sizeof *known);
    if (!known)
        return VXM_FAIL_MEMORY(error);
    known->rows = *rows;
    known->outline.table = &known->rows;
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(op, needs, count, user, &node, error));
    for (int a = 0; a < VXM_AXES; a++)
        vxm_image_drop_axis(&node->out, a);
    *table = node->results[0];
    (*table)->kind = VXM_TABLE_VALUE;
    (*table)->table_kind = VXM_TABLE;
    (*table)->outline = &known->outline;
    return VXM_OK;
}

vxm_status vxm_start_table(const vxm_node *node, double **cells, vxm_error *error)
{
    vxm_value *table = node->results[0];
    table->data = calloc(1, sizeof(vxm_measurements));
    return table->data ? vxm_make_table(table->outline->table, table->data, cells, error)
                       : VXM_FAIL_MEMORY(error);
}

/* As vxm_add_generated, for voxels that can be generated only once `ready` is computed. */
static vxm_status add_generated_after(vxm_value *ready, const vxm_image_info *info,
                                      vxm_box_fn generate, void *user, vxm_value **image,
                                      vxm_error *error)
{
    VXM_TRY(vxm_add_generated(ready->node->graph, info, generate, user, image, error));
    /* A source cannot wait for a value, so a node behind it does. */
    vxm_node *copy;
    VXM_TRY(vxm_add_node(&vxm_copy_operator, image, &copy, error));
    return vxm_add_need(copy, ready, error);
}

typedef struct host_image {
    vxm_image_info info;
    const char *voxels;
} host_image;

static int read_host_image(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    const host_image *self = user;
    const int ndim = self->info.ndim;
    const int64_t item = vxm_item_bytes(self->info.type);
    int64_t from_strides[VXM_MAX_AXES], to_strides[VXM_MAX_AXES], first = 0;
    vxm_dense_strides(ndim, self->info.shape, item, from_strides);
    vxm_dense_strides(ndim, box->count, item, to_strides);
    for (int a = 0; a < ndim; a++) {
        first += box->start[a] * from_strides[a];
        from_strides[a] *= box->step[a];
    }
    return vxm_copy_strided(NULL, ndim, box->count, (size_t)item, data, to_strides,
                            self->voxels + first, from_strides, error) != VXM_OK;
}

vxm_status vxm_add_host_image(vxm_value *ready, const vxm_image_info *info, const void *voxels,
                              vxm_value **image, vxm_error *error)
{
    host_image *made = vxm_graph_allocate(ready->node->graph, sizeof *made);
    if (!made)
        return VXM_FAIL_MEMORY(error);
    *made = (host_image){*info, voxels};
    return add_generated_after(ready, info, read_host_image, made, image, error);
}

bool vxm_has_unknown_rows(const vxm_value *value)
{
    return value->outline && value->outline->table &&
           value->outline->table->row_count == VXM_UNKNOWN_ROWS;
}

bool vxm_is_whole_column(const vxm_value *value, const char *name)
{
    const vxm_row_source *table = value->outline ? value->outline->table : vxm_file_table_of(value);
    size_t column;
    return table && vxm_find_column(table, name, &column, NULL) == VXM_OK &&
           table->columns[column].type == VXM_COLUMN_INT64;
}

typedef struct column_image {
    const vxm_value *table;
    size_t column;
    vxm_image_info info;
} column_image;

static vxm_status copy_cells(const column_image *self, const vxm_row_source *table,
                             const vxm_box *box, vxm_row_block *block, double *values,
                             vxm_error *error)
{
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        int64_t row = 0;
        for (int a = 0; a < self->info.ndim; a++)
            row = row * self->info.shape[a] + box->start[a] + index[a] * box->step[a];
        const vxm_datum *cells;
        VXM_TRY(vxm_read_row(table, row, self->column, block, &cells, error));
        *values++ = vxm_datum_number(cells[self->column], table->columns[self->column].type);
    } while (vxm_next_index(self->info.ndim, box->count, index));
    return VXM_OK;
}

static int read_column(void *user, const vxm_box *box, void *values, vxm_error *error)
{
    const column_image *self = user;
    const vxm_measurements *found = self->table->data ? self->table->data : self->table->outline;
    /* A dry run has not computed the table. */
    if (found->table && !found->table->read) {
        memset(values, 0, (size_t)vxm_product(box->count, self->info.ndim) * sizeof(double));
        return 0;
    }
    vxm_row_source stats = {0};
    vxm_row_block block = {0};
    vxm_status status = found->table ? VXM_OK : vxm_measurements_table(found, &stats, error);
    if (status == VXM_OK)
        status = copy_cells(self, found->table ? found->table : &stats, box, &block, values, error);
    vxm_row_block_clear(&block);
    vxm_row_source_clear(&stats);
    return status != VXM_OK;
}

static vxm_status choose_column(const vxm_row_source *table, const char *name, column_image *image,
                                vxm_error *error)
{
    VXM_TRY(vxm_find_column(table, name, &image->column, error));
    const vxm_column_info *column = &table->columns[image->column];
    if (column->type == VXM_COLUMN_TEXT && column->flaw)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s", column->flaw);
    const vxm_measurements *outline = image->table->outline;
    if (column->type == VXM_COLUMN_TEXT && !outline->table)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "column %s holds text, not numbers", name);
    image->info = outline->groups;
    if (!image->info.ndim)
        image->info = (vxm_image_info){.ndim = 1, .axes = "x", .shape = {table->row_count}};
    image->info.size = sizeof image->info;
    image->info.type = VXM_FLOAT64;
    return VXM_OK;
}

vxm_status vxm_add_column_image(vxm_value **value, const char *name, vxm_error *error)
{
    if (vxm_file_table_of(*value))
        VXM_TRY(vxm_add_file_table(value, error));
    vxm_value *table = *value;
    if (table->kind != VXM_TABLE_VALUE || table->table_kind == VXM_HISTOGRAM)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "there is no column %s: only stats, and a CSV file that starts with a line "
                        "of names, have columns to take",
                        name);
    if (vxm_has_unknown_rows(table))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the column %s is no image, since the number of objects is not known before "
            "the run: write the table, and take it from that file",
            name);
    vxm_graph *graph = table->node->graph;
    column_image *image = vxm_graph_allocate(graph, sizeof *image);
    if (!image)
        return VXM_FAIL_MEMORY(error);
    image->table = table;
    const vxm_row_source *file = table->outline->table;
    vxm_row_source stats = {0};
    vxm_status status = file ? VXM_OK : vxm_measurements_table(table->outline, &stats, error);
    if (status == VXM_OK)
        status = choose_column(file ? file : &stats, name, image, error);
    vxm_row_source_clear(&stats);
    VXM_TRY(status);
    VXM_TRY(add_generated_after(table, &image->info, read_column, image, value, error));
    vxm_source_facts *facts = (*value)->node->input->node->table;
    facts->name = vxm_facts_of(table)->name;
    facts->is_data = table->node->like && vxm_facts_of(table)->is_data;
    facts->column = VXM_COLUMN;
    (*value)->node->step = (*value)->node->name = "column";
    return VXM_OK;
}

const vxm_value *vxm_file_of_column(const vxm_value *value)
{
    const vxm_node *node = value->node;
    return node->op == &vxm_copy_operator && node->need_count && node->needs[0]->outline &&
                   node->needs[0]->outline->table
               ? node->needs[0]->node->like
               : NULL;
}

/* For a column whose table does not say what its rows are. */
static vxm_status choose_axis(const vxm_image_info *data, const char *name, vxm_image_info *column,
                              vxm_error *error)
{
    const int64_t rows = column->shape[0];
    const bool fits_z = vxm_length_along(data, 'z') == rows,
               fits_t = vxm_length_along(data, 't') == rows;
    if (fits_z != fits_t) {
        column->axes[0] = fits_z ? 'z' : 't';
        return VXM_OK;
    }
    if (fits_z)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s has %lld rows, which fits both t and z of %s: add a column named t or z "
            "that counts them",
            name, (long long)rows, vxm_shape_string(data).text);
    const bool has_both = vxm_length_along(data, 'z') > 1 && vxm_length_along(data, 't') > 1;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s has %lld rows, but the image is %s: give one row for each %s", name,
                    (long long)rows, vxm_shape_string(data).text,
                    has_both ? "t or each z, or add columns t and z that count them" : "frame");
}

static vxm_status check_axes(const vxm_image_info *data, const char *name, vxm_image_info *column,
                             vxm_error *error)
{
    for (int a = 0; a < column->ndim; a++) {
        const char letter = column->axes[a], other = letter == 't' ? 'z' : 't';
        /* Where there is only one of z and t, either name means that axis. */
        if (strchr("zt", letter) && !strchr(data->axes, letter) && !strchr(column->axes, other))
            column->axes[a] = other;
        if (column->shape[a] > 1 && column->shape[a] != vxm_length_along(data, column->axes[a]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s has %lld values along %c, but the image is %s: give one row for "
                            "each index",
                            name, (long long)column->shape[a], letter, vxm_shape_string(data).text);
    }
    return VXM_OK;
}

vxm_status vxm_place_column(const vxm_value *data, const char *name, vxm_value **operand,
                            vxm_error *error)
{
    const vxm_source_facts *facts = vxm_facts_of(*operand);
    vxm_image_info column = vxm_info_of(*operand);
    /* Two columns pair row by row, and a single value goes with any image. */
    if (!facts->column || vxm_facts_of(data)->column || vxm_product(column.shape, column.ndim) == 1)
        return VXM_OK;
    if (facts->column == VXM_UNSORTED_COLUMN)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: its rows are not in the order of its column t or z: sort them, with "
                        "one row for each frame",
                        name);
    const vxm_image_info image = vxm_info_of(data);
    const bool has_axes = column.ndim > 1 || facts->stored->axes[0] != 'x';
    VXM_TRY((has_axes ? check_axes : choose_axis)(&image, name, &column, error));
    if (!strcmp(column.axes, vxm_info_of(*operand).axes))
        return VXM_OK;
    const vxm_image placed = vxm_image_from_info(&column);
    return vxm_add_move(operand, &placed, error);
}
