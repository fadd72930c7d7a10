#include "steps/regions/object_table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__extension__ typedef __int128 wide_integer;

typedef struct object_table {
    vxm_row_source rows;
    vxm_table_plan plan;
    uint64_t *geometry, *parts[VXM_MAX_MEASURED][VXM_INTENSITY_PARTS];
    uint32_t *keys, *first_rows; /* as in the index */
    uint32_t *present,
        *first_present; /* its rows that have voxels, and each volume's first of those */
    int64_t index_rows;
    int64_t *group_starts; /* the table's first row for each index of its axes, and its end */
} object_table;

/* ---- The columns ---- */

static VXM_PRINTF(4) vxm_status add_column(vxm_row_source *table, vxm_column_type type,
                                           vxm_error *error, const char *format, ...)
{
    char name[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    return vxm_add_column(table, name, type, error);
}

vxm_status vxm_add_geometry_columns(const vxm_table_plan *plan, const char *letters,
                                    const char *unit, vxm_row_source *table, vxm_error *error)
{
    static const char *const sizes[] = {"length", "area", "volume"}, *const axes[] = {"major",
                                                                                      "middle",
                                                                                      "minor"};
    const vxm_volume_axes *volume = &plan->volume;
    const char *mark = *unit ? "_" : "";
    for (int a = 0; a < VXM_TABLE_AXES; a++)
        if (plan->has_column[a])
            VXM_TRY(add_column(table, VXM_COLUMN_INT64, error, "%c", VXM_TABLE_LETTERS[a]));
    VXM_TRY(vxm_add_column(table, "label", VXM_COLUMN_INT64, error));
    VXM_TRY(vxm_add_column(table, "count", VXM_COLUMN_INT64, error));
    VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "%s%s%s%.0d", sizes[volume->count - 1],
                       mark, unit, *unit && volume->count > 1 ? volume->count : 0));
    VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "diameter%s%s", mark, unit));
    for (int i = 0; i < volume->count; i++)
        VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "centroid_%c%s%s", letters[i], mark,
                           unit));
    for (int i = 0; i < 2 * volume->count; i++)
        VXM_TRY(add_column(table, VXM_COLUMN_INT64, error, "bbox_%c%d", letters[i / 2], i % 2));
    VXM_TRY(vxm_add_column(table, "border", VXM_COLUMN_INT64, error));
    for (int i = 0; i < volume->count && plan->with_shape; i++)
        VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "%s%s%s",
                           axes[i && i + 1 == volume->count ? 2 : i], mark, unit));
    return VXM_OK;
}

vxm_status vxm_add_intensity_columns(const char *prefix, const vxm_argument *percents,
                                     vxm_row_source *table, vxm_error *error)
{
    static const char *const figures[VXM_INTENSITY_FIGURES] = {"sum", "mean", "std", "min", "max"};
    for (int i = 0; i < VXM_INTENSITY_FIGURES; i++)
        VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "%s%s", prefix, figures[i]));
    for (int p = 0; p < percents->count; p++)
        VXM_TRY(add_column(table, VXM_COLUMN_FLOAT64, error, "%sp%s", prefix,
                           vxm_number_string(percents->numbers[p]).text));
    return VXM_OK;
}

/* ---- The cells ---- */

/* Jacobi's rotations, which leave the eigenvalues on the diagonal. */
static void diagonalise(double matrix[3][3], int size)
{
    enum { ROTATIONS = 24 };
    for (int turn = 0; turn < (size == 3 ? ROTATIONS : size - 1); turn++) {
        const int p = turn % 3, q = (turn + 1) % 3, r = (turn + 2) % 3;
        if (matrix[p][q] == 0)
            continue;
        const double cotangent = (matrix[q][q] - matrix[p][p]) / (2 * matrix[p][q]);
        const double tangent =
            copysign(1, cotangent) / (fabs(cotangent) + sqrt(cotangent * cotangent + 1));
        const double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
        const double with_p = matrix[r][p], with_q = matrix[r][q];
        matrix[p][p] -= tangent * matrix[p][q];
        matrix[q][q] += tangent * matrix[p][q];
        matrix[p][q] = matrix[q][p] = 0;
        matrix[r][p] = matrix[p][r] = cosine * with_p - sine * with_q;
        matrix[r][q] = matrix[q][r] = sine * with_p + cosine * with_q;
    }
}

/* The axes of the solid ellipsoid with the same second moments, the longest first. */
static void fill_shape(const vxm_table_plan *plan, const uint64_t *row, vxm_datum *cells)
{
    const vxm_volume_axes *volume = &plan->volume;
    const wide_integer count = row[VXM_VOXEL_COUNT];
    double covariance[3][3] = {{0}};
    for (int i = 0; i < volume->count; i++) {
        for (int j = 0; j <= i; j++) {
            const int a = vxm_geometry_slot(volume->axes[i]),
                      b = vxm_geometry_slot(volume->axes[j]);
            const uint64_t *words =
                row + VXM_INDEX_PRODUCTS + 2 * (ptrdiff_t)(a == b ? a : a + b + 2);
            const wide_integer scatter =
                count * ((wide_integer)words[1] << 64 | words[0]) -
                (wide_integer)row[VXM_INDEX_SUMS + a] * row[VXM_INDEX_SUMS + b];
            covariance[i][j] = covariance[j][i] = (double)scatter / (double)(count * count) *
                                                  plan->spacing[volume->axes[i]] *
                                                  plan->spacing[volume->axes[j]];
        }
    }
    diagonalise(covariance, volume->count);
    for (int i = 0; i < volume->count; i++) {
        const double length = 2 * sqrt((volume->count + 2) * fmax(covariance[i][i], 0));
        int place = i;
        for (; place && cells[place - 1].real < length; place--)
            cells[place] = cells[place - 1];
        cells[place].real = length;
    }
}

static vxm_datum *fill_geometry(const vxm_table_plan *plan, const uint64_t *row, vxm_datum *cell)
{
    const vxm_volume_axes *volume = &plan->volume;
    const int *end = volume->axes + volume->count;
    const double count = (double)row[VXM_VOXEL_COUNT];
    double size = count;
    for (const int *axis = volume->axes; axis < end; axis++)
        size *= plan->spacing[*axis];
    (cell++)->integer = (int64_t)row[VXM_VOXEL_COUNT];
    (cell++)->real = size;
    cell++; /* for fill_diameters */
    for (const int *axis = volume->axes; axis < end; axis++)
        (cell++)->real =
            plan->origin[*axis] +
            (double)row[VXM_INDEX_SUMS + vxm_geometry_slot(*axis)] / count * plan->spacing[*axis];
    for (const int *axis = volume->axes; axis < end; axis++) {
        (cell++)->integer = vxm_first_index(row, *axis);
        (cell++)->integer = vxm_end_index(row, *axis);
    }
    (cell++)->integer = vxm_touches_faces(row, volume, plan->shape, ~0U);
    if (!plan->with_shape)
        return cell;
    fill_shape(plan, row, cell);
    return cell + volume->count;
}

static int64_t dot_with_group(const vxm_table_plan *plan, int64_t group, const int64_t *strides)
{
    int64_t sum = 0;
    for (int a = VXM_TABLE_AXES - 1; group; group /= plan->lengths[a--])
        sum += group % plan->lengths[a] * strides[a];
    return sum;
}

static void fill_row(const object_table *self, int64_t group, int64_t place, vxm_datum *cell)
{
    const vxm_table_plan *plan = &self->plan;
    for (int a = 0; a < VXM_TABLE_AXES; a++)
        if (plan->has_column[a])
            (cell++)->integer = group / vxm_product(plan->lengths + a + 1, VXM_TABLE_AXES - a - 1) %
                                plan->lengths[a];
    const int64_t volume = dot_with_group(plan, group, plan->volume_stride),
                  rows = self->index_rows;
    const uint32_t row = self->present[self->first_present[volume] + place];
    const uint64_t *geometry =
        self->geometry + (int64_t)row * (plan->with_shape ? VXM_SHAPE_WORDS : VXM_INDEX_PRODUCTS);
    (cell++)->integer = vxm_label_of_row(self->keys, self->first_rows, volume, row);
    cell = fill_geometry(plan, geometry, cell);
    for (int i = 0; i < plan->image_count; i++) {
        const vxm_measured_image *image = &plan->images[i];
        for (int64_t c = 0; c < image->channels; c++) {
            const int64_t copy =
                dot_with_group(plan, group, image->copy_stride) + c * image->channel_stride;
            vxm_read_intensities(&image->layout, self->parts[i], copy * rows + row,
                                 geometry[VXM_VOXEL_COUNT], cell);
            cell += VXM_INTENSITY_FIGURES + image->layout.percent_count;
        }
    }
}

/* The roots are a large part of a row's time. They overlap in a loop of their own, and cbrt is
 * slower. */
static void fill_diameters(const vxm_table_plan *plan, vxm_row_block *block, size_t columns)
{
    vxm_datum *size = block->cells + 2;
    for (int a = 0; a < VXM_TABLE_AXES; a++)
        size += plan->has_column[a];
    for (int64_t row = 0; row < block->count; row++, size += columns)
        size[1].real = plan->volume.count == 3   ? exp2(log2(6 / M_PI * size->real) / 3)
                       : plan->volume.count == 2 ? sqrt(4 / M_PI * size->real)
                                                 : size->real;
}

static vxm_status read_rows(const vxm_row_source *table, int64_t first, size_t column,
                            vxm_row_block *block, vxm_error *error)
{
    const object_table *self = table->user;
    const int64_t count = vxm_rows_to_compute(table, first);
    int64_t group = 0;
    for (int64_t left = vxm_product(self->plan.lengths, VXM_TABLE_AXES); left > 1; left -= left / 2)
        group += self->group_starts[group + left / 2] <= first ? left / 2 : 0;
    VXM_TRY(vxm_row_block_resize(block, first, count, table->column_count, error));
    for (int64_t row = first; row < first + count; row++) {
        while (self->group_starts[group + 1] <= row)
            group++;
        fill_row(self, group, row - self->group_starts[group],
                 block->cells + (size_t)(row - first) * table->column_count);
    }
    fill_diameters(&self->plan, block, table->column_count);
    return VXM_OK;
}

/* ---- The table ---- */

static void release(void *storage)
{
    object_table *self = storage;
    for (int i = 0; i < self->plan.image_count; i++)
        for (int part = 0; part < VXM_INTENSITY_PARTS; part++)
            free(self->parts[i][part]);
    vxm_row_source_clear(&self->rows);
    free(self->geometry);
    free(self->first_rows);
    free(self->group_starts);
    free(self);
}

static uint64_t *take_data(vxm_value *value)
{
    uint64_t *data = value ? value->data : NULL;
    if (value)
        value->data = NULL;
    return data;
}

static vxm_status list_rows(object_table *self, const vxm_region_index *index, vxm_error *error)
{
    const vxm_table_plan *plan = &self->plan;
    const int64_t rows = vxm_row_count(index), volumes = index->volume_count,
                  groups = vxm_product(plan->lengths, VXM_TABLE_AXES),
                  words = plan->with_shape ? VXM_SHAPE_WORDS : VXM_INDEX_PRODUCTS;
    self->first_rows =
        calloc((size_t)(2 * (volumes + 1) + (index->keys ? 2 : 1) * rows), sizeof(uint32_t));
    self->group_starts = calloc((size_t)groups + 1, sizeof *self->group_starts);
    if (!self->first_rows || !self->group_starts)
        return VXM_FAIL_MEMORY(error);
    memcpy(self->first_rows, index->first_rows, 4 * (size_t)(volumes + 1));
    self->index_rows = rows;
    self->first_present = self->first_rows + volumes + 1;
    self->present = self->first_present + volumes + 1;
    self->keys = index->keys ? memcpy(self->present + rows, index->keys, 4 * (size_t)rows) : NULL;
    for (int64_t v = 0, count = 0; v < volumes; v++) {
        for (uint32_t row = index->first_rows[v]; row < index->first_rows[v + 1]; row++)
            if (self->geometry[row * words + VXM_VOXEL_COUNT])
                self->present[count++] = row;
        self->first_present[v + 1] = (uint32_t)count;
    }
    for (int64_t group = 0; group < groups; group++) {
        const uint32_t *range =
            self->first_present + dot_with_group(plan, group, plan->volume_stride);
        self->group_starts[group + 1] = self->group_starts[group] + range[1] - range[0];
    }
    self->rows.row_count = self->group_starts[groups];
    return VXM_OK;
}

vxm_status vxm_make_object_table(const vxm_table_plan *plan, const vxm_row_source *columns,
                                 const vxm_region_index *index, vxm_value *geometry,
                                 const vxm_intensities *images, vxm_measurements *found,
                                 vxm_error *error)
{
    object_table *self = calloc(1, sizeof *self);
    if (!self)
        return VXM_FAIL_MEMORY(error);
    *found = (vxm_measurements){.storage = {self}, .release = release, .table = &self->rows};
    self->rows = (vxm_row_source){.read = read_rows, .user = self};
    self->plan = *plan;
    self->geometry = take_data(geometry);
    for (int i = 0; i < plan->image_count; i++)
        for (int part = 0; part < VXM_INTENSITY_PARTS; part++)
            self->parts[i][part] = take_data(images[i].parts[part]);
    for (size_t c = 0; c < columns->column_count; c++)
        VXM_TRY(
            vxm_add_column(&self->rows, columns->columns[c].name, columns->columns[c].type, error));
    return list_rows(self, index, error);
}
