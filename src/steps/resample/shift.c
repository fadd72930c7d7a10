#include <stdlib.h>
#include <string.h>

#include "steps/columns.h"
#include "steps/resample/warp.h"

enum { BY, SAMPLING };

static const vxm_parameter parameters[] = {
    [BY] = {.name = "by",
            .kind = VXM_OPERAND,
            .is_column = true,
            .is_table = true,
            .length = VXM_EXACT_LENGTH,
            .required = true,
            .bare = true,
            .help = "y,x or z,y,x, in voxels or with a unit, as in 1,-2um. Or a table, in voxels, "
                    "with a row for each time point, or "
                    "without t for each frame: the shifts of register, one with columns named y "
                    "and x and perhaps z, or two or three columns without names."},
    VXM_SAMPLING_PARAMETERS,
};

static vxm_status shift_all(vxm_value **image, const vxm_argument *by, vxm_warping *warping,
                            vxm_error *error)
{
    double shifts[3];
    VXM_TRY(vxm_spread_zyx(&(vxm_node){.in = *(*image)->image}, by, 0, shifts, error));
    for (int w = 0; w < 3; w++)
        warping->mapping.matrix[w][3] = -shifts[w];
    VXM_TRY(vxm_add_warp(image, warping, error));
    (*image)->node->mapping = NULL;
    return VXM_OK;
}

/* The columns of z, y and x; SIZE_MAX for one that the table lacks. */
static vxm_status find_columns(const vxm_row_source *table, const char *text, size_t *columns,
                               vxm_error *error)
{
    static const char *const names[][3] = {
        {"shift_z", "shift_y", "shift_x"}, {"dz", "dy", "dx"}, {"z", "y", "x"}};
    for (size_t n = 0; n < VXM_COUNT_OF(names); n++) {
        for (int w = 0; w < 3; w++)
            if (vxm_find_column(table, names[n][w], &columns[w], NULL) != VXM_OK)
                columns[w] = SIZE_MAX;
        if (columns[1] == SIZE_MAX || columns[2] == SIZE_MAX)
            continue;
        for (int w = 0; w < 3; w++)
            if (columns[w] != SIZE_MAX &&
                vxm_length_ratio(table->columns[columns[w]].unit, "um") > 0)
                return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                                "%s has %s in %s: give a table's shifts in voxels", text,
                                names[n][w], table->columns[columns[w]].unit);
        return VXM_OK;
    }
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s needs columns named shift_y and shift_x, dy and dx, or y and x", text);
}

/* The table of the host function that gives the node its shifts. */
typedef struct shift_reader {
    vxm_node *target;
    const char *text;
    size_t columns[3];
    int64_t row_count, frame_count;
    double shifts[][3];
} shift_reader;

/* Rows that are sorted by something else would move the wrong frames. */
static vxm_status check_order(const shift_reader *self, const vxm_row_source *table, int64_t row,
                              const vxm_datum *cells, double *last, vxm_error *error)
{
    size_t column;
    if (vxm_find_column(table, "t", &column, NULL) != VXM_OK)
        return VXM_OK;
    const double before = *last;
    *last = vxm_datum_number(cells[column], table->columns[column].type);
    if (*last > before || row % (self->frame_count / self->target->in.shape[VXM_P]) == 0)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s: its rows are not in the order of its column t: sort them", self->text);
}

static vxm_status read_table(shift_reader *self, const vxm_row_source *table, vxm_row_block *block,
                             vxm_error *error)
{
    double time = 0;
    for (int64_t row = 0; row < self->row_count; row++) {
        const vxm_datum *cells;
        VXM_TRY(vxm_read_row(table, row, VXM_ALL_COLUMNS, block, &cells, error));
        VXM_TRY(check_order(self, table, row, cells, &time, error));
        for (int w = 0; w < 3; w++) {
            const size_t c = self->columns[w];
            self->shifts[row][w] =
                c == SIZE_MAX ? 0 : vxm_datum_number(cells[c], table->columns[c].type);
        }
    }
    return VXM_OK;
}

/* Positions that have no rows of their own repeat the first one's. */
static vxm_status hand_over(shift_reader *self, vxm_error *error)
{
    for (int64_t frame = self->row_count; frame < self->frame_count; frame++)
        memcpy(self->shifts[frame], self->shifts[frame - self->row_count], sizeof *self->shifts);
    return vxm_set_shifts(self->target, self->shifts[0], 3, error);
}

static vxm_status take_table(shift_reader *self, const vxm_row_source *table, vxm_error *error)
{
    vxm_row_block block = {0};
    const vxm_status status = read_table(self, table, &block, error);
    vxm_row_block_clear(&block);
    return status == VXM_OK ? hand_over(self, error) : status;
}

static vxm_status take_computed_table(vxm_node *node, vxm_error *error)
{
    return take_table(node->table, ((const vxm_measurements *)node->needs[0]->data)->table, error);
}

static vxm_status take_numbers(shift_reader *self, const double *numbers, int64_t width,
                               vxm_error *error)
{
    for (int64_t row = 0; row < self->row_count; row++)
        memcpy(&self->shifts[row][3 - width], numbers + row * width,
               (size_t)width * sizeof *numbers);
    return hand_over(self, error);
}

static vxm_status shift_frames(vxm_value **image, const vxm_argument *by, vxm_warping *warping,
                               vxm_error *error)
{
    static const vxm_operator reading = {.kind = VXM_HOST_FUNCTION, .compute = take_computed_table};
    const vxm_image *in = (*image)->image;
    const vxm_image_info info = vxm_info_of(by->image);
    const vxm_row_source *table =
        by->image->outline ? by->image->outline->table : vxm_file_table_of(by->image);
    vxm_shift_each_frame(in, warping);
    const int64_t length = in->shape[warping->frame_axis], frames = length * in->shape[VXM_P];
    const int64_t rows = table ? table->row_count : info.shape[0];
    if (!table && (info.shape[1] < 2 || info.shape[1] > 3))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s is %s: give it two or three columns",
                        by->text, vxm_shape_string(&info).text);
    if (rows != length && rows != frames)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s has %lld rows, but the image is %s: give one row for each %s", by->text,
                        (long long)rows, vxm_image_string(in).text,
                        in->letter[warping->frame_axis] == 't' ? "time point" : "frame");
    shift_reader *self = vxm_graph_allocate(
        (*image)->node->graph, (int64_t)sizeof *self + frames * (int64_t)sizeof *self->shifts);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(vxm_add_warp(image, warping, error));
    *self = (shift_reader){(*image)->node, by->text, .row_count = rows, .frame_count = frames};
    if (!table)
        return take_numbers(self, by->column, info.shape[1], error);
    VXM_TRY(find_columns(table, by->text, self->columns, error));
    if (!by->image->outline)
        return take_table(self, table, error);
    vxm_node *node;
    VXM_TRY(vxm_add_host_function(&reading, &by->image, 1, self, &node, error));
    return vxm_add_need(self->target, node->results[0], error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_warping warping = vxm_warping_of(*image, &values[SAMPLING]);
    vxm_argument by = values[BY];
    if (by.image && (!by.column || by.image->image->ndim == 2))
        return shift_frames(image, &by, &warping, error);
    const int64_t count = by.image ? vxm_product(by.image->image->shape, VXM_AXES) : by.count;
    if (count > 3 || by.choice == ':')
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "by must be y,x, or z,y,x, or a table, not %s",
                        by.text);
    by.count = (int)count;
    if (by.image)
        memcpy(by.numbers, by.column, (size_t)count * sizeof *by.numbers);
    return shift_all(image, &by, &warping, error);
}

const vxm_step vxm_step_shift = {
    .name = "shift",
    .summary = "Move the content of the image, or of each frame",
    .help = "As scipy.ndimage.shift: a positive number moves the content to higher indices. The "
            "grid stays where it is.",
    .example = "shift 2.5,-1",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
