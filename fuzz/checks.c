#include "checks.h"

#include <math.h>
#include <string.h>

#include "expect.h"
#include "io/formats/csv/index_columns.h"
#include "io/io.h"

enum { CORNER_LENGTH = 3 };
/* A job weighs what a reader asks for against its cap before it reads. */
#define MEMORY_CAP (16 * VXM_MIB)

bool succeeded(vxm_status status, const vxm_error *error)
{
    if (status == VXM_OK)
        return true;
    EXPECT(status != VXM_ERROR_MEMORY);
    EXPECT(error->message[0] && !strchr(error->message, '\n'));
    return false;
}

static void check_description(const vxm_reader *reader)
{
    vxm_image_info info = reader->info;
    EXPECT(vxm_check_info(&info, NULL) == VXM_OK);
    for (int a = 0; a < info.ndim; a++) {
        EXPECT(isfinite(info.spacing[a]) && info.spacing[a] >= 0);
        EXPECT(reader->chunk[a] >= 1);
    }
    EXPECT(isfinite(reader->z_spacing) && isfinite(reader->t_spacing));
    for (int i = 0; i < 3 && reader->metadata.has_origin; i++)
        EXPECT(isfinite(reader->metadata.origin[i]));
    EXPECT(reader->thread_bytes >= 0);
}

static void read_corner(vxm_reader *reader, bool last)
{
    const vxm_image_info *info = &reader->info;
    vxm_box box = {.step = {1, 1, 1, 1, 1, 1}};
    for (int a = 0; a < info->ndim; a++) {
        box.count[a] = vxm_min(info->shape[a], CORNER_LENGTH);
        box.start[a] = last ? info->shape[a] - box.count[a] : 0;
    }
    const int64_t item = (int64_t)vxm_type_size(info->type);
    int64_t strides[VXM_MAX_AXES];
    vxm_dense_strides(info->ndim, box.count, item, strides);
    void *voxels = malloc((size_t)(vxm_product(box.count, info->ndim) * item));
    vxm_error error = {""};
    EXPECT(voxels);
    succeeded(reader->ops->read(reader, &box, voxels, strides, NULL, &error), &error);
    free(voxels);
}

/* A file that has been opened and has not changed gives all its rows. */
static void read_table(const vxm_row_source *table)
{
    vxm_row_block block = {0};
    for (int64_t row = 0; row < table->row_count; row++) {
        const vxm_datum *cells;
        EXPECT(vxm_read_row(table, row, VXM_ALL_COLUMNS, &block, &cells, NULL) == VXM_OK);
        for (size_t c = 0; c < table->column_count; c++)
            (void)vxm_datum_number(cells[c], table->columns[c].type);
    }
    vxm_row_block_clear(&block);
    vxm_image_info info;
    vxm_column_role role;
    EXPECT(vxm_column_axes(table, table->column_count - 1, &info, &role, NULL) == VXM_OK);
    EXPECT(vxm_product(info.shape, info.ndim) == table->row_count);
}

/* As `crop` with a step of -2 on every axis, which takes a sidecar's lists apart. */
static void regrid_metadata(const vxm_reader *reader)
{
    const vxm_image_info *info = &reader->info;
    vxm_grid grids[VXM_MAX_AXES];
    for (int a = 0; a < info->ndim; a++)
        grids[a] = (vxm_grid){.first = (double)(info->shape[a] - 1),
                              .step = -2,
                              .count = vxm_ceil_div(info->shape[a], 2)};
    vxm_metadata result = {0};
    vxm_error error = {""};
    succeeded(vxm_metadata_regrid(&reader->metadata, info, info->axes, grids, &result, &error),
              &error);
    vxm_metadata_clear(&result);
}

bool check_image(const char *const *names, size_t count)
{
    vxm_strings warnings = {0};
    vxm_reader *reader;
    vxm_error error = {""};
    const vxm_status status = vxm_reader_open(names, count, 0, NULL, &warnings, &reader, &error);
    vxm_strings_clear(&warnings);
    if (!succeeded(status, &error))
        return false;
    check_description(reader);
    if (reader->thread_bytes <= MEMORY_CAP) {
        read_corner(reader, false);
        read_corner(reader, true);
    }
    if (reader->table)
        read_table(reader->table);
    regrid_metadata(reader);
    vxm_reader_free(reader);
    return true;
}
