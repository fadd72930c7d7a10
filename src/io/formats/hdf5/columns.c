#include "io/formats/hdf5/columns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the library stores for a string besides its bytes. */
enum { TEXT_OVERHEAD = 48 };

/* A slash would start a group, and "." is the group itself. */
static vxm_hdf5_text path_of(const vxm_file_request *request, const vxm_column_info *column)
{
    vxm_hdf5_text name;
    snprintf(name.text, sizeof name.text, "%.1000s",
             strcmp(column->name, ".") ? column->name : "_");
    for (char *slash = name.text; (slash = strchr(slash, '/'));)
        *slash = '_';
    return vxm_hdf5_join(request->part, name.text);
}

vxm_status vxm_hdf5_column_paths(const vxm_file_request *request, const vxm_row_source *table,
                                 vxm_strings *paths, vxm_error *error)
{
    for (size_t c = 0; c < table->column_count; c++)
        VXM_TRY(vxm_strings_add(paths, error, "%s", path_of(request, &table->columns[c]).text));
    return VXM_OK;
}

hid_t vxm_hdf5_text_type(void)
{
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static hid_t type_of(const vxm_column_info *column)
{
    if (column->type == VXM_COLUMN_TEXT)
        return vxm_hdf5_text_type();
    return H5Tcopy(column->type == VXM_COLUMN_INT64 ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE);
}

static bool make_datasets(hid_t file, const vxm_file_request *request, const vxm_row_source *table)
{
    uint64_t hash = 0;
    for (size_t c = 0; c < table->column_count; c++)
        hash = vxm_hash_text(hash, table->columns[c].name);
    vxm_string mark;
    snprintf(mark.text, sizeof mark.text, "%016llx", (unsigned long long)hash);
    for (size_t c = 0; c < table->column_count; c++) {
        const vxm_column_info *column = &table->columns[c];
        VXM_HANDLE type = type_of(column);
        VXM_HANDLE dataset = vxm_hdf5_make_dataset(file, path_of(request, column).text, type, 1,
                                                   &table->row_count, H5P_DEFAULT, request);
        if (dataset < 0 || !vxm_hdf5_set_text(dataset, VXM_HDF5_TABLE, mark.text) ||
            !vxm_hdf5_set_text(dataset, "long_name", column->name))
            return false;
    }
    return true;
}

/* `cells` are that column's alone, for the rows of `block`. */
static bool write_cells(hid_t file, const vxm_file_request *request, const vxm_column_info *column,
                        const vxm_row_block *block, const vxm_datum *cells)
{
    const hsize_t start = (hsize_t)block->first, count = (hsize_t)block->count;
    VXM_HANDLE type = type_of(column);
    VXM_HANDLE dataset = H5Dopen2(file, path_of(request, column).text, H5P_DEFAULT);
    VXM_HANDLE in_file = H5Dget_space(dataset);
    VXM_HANDLE in_memory = H5Screate_simple(1, &count, NULL);
    return H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, NULL, &count, NULL) >= 0 &&
           H5Dwrite(dataset, type, in_memory, in_file, H5P_DEFAULT, cells) >= 0;
}

static vxm_status write_block(const vxm_file *file, hid_t made, const vxm_file_request *request,
                              const vxm_row_source *table, const vxm_row_block *rows,
                              vxm_row_block *one_column, vxm_error *error)
{
    VXM_TRY(vxm_row_block_resize(one_column, rows->first, rows->count, 1, error));
    for (size_t c = 0; c < table->column_count; c++) {
        const vxm_column_info *column = &table->columns[c];
        int64_t text_bytes = 0;
        for (size_t row = 0; row < (size_t)rows->count; row++) {
            one_column->cells[row] = rows->cells[row * table->column_count + c];
            if (column->type == VXM_COLUMN_TEXT)
                text_bytes += (int64_t)strlen(one_column->cells[row].text) + TEXT_OVERHEAD;
        }
        if (text_bytes)
            VXM_TRY(vxm_hdf5_check_room(file, text_bytes, error));
        if (!write_cells(made, request, column, rows, one_column->cells))
            return VXM_FAIL_HDF5(error, request->name, "write");
    }
    return VXM_OK;
}

vxm_status vxm_hdf5_write_columns(const vxm_file *file, hid_t made, const vxm_file_request *request,
                                  const vxm_row_source *table, vxm_error *error)
{
    int64_t bytes = 0;
    for (size_t c = 0; c < table->column_count; c++)
        bytes += table->row_count * (table->columns[c].type == VXM_COLUMN_TEXT ? 16 : 8) + 4096;
    VXM_TRY(vxm_hdf5_check_room(file, bytes, error));
    if (!make_datasets(made, request, table))
        return VXM_FAIL_HDF5(error, request->name, "write");
    const atomic_bool *cancel = request->resumption.cancel;
    vxm_row_block rows = {0}, one_column = {0};
    vxm_status status = VXM_OK;
    for (int64_t row = 0; row < table->row_count && status == VXM_OK; row += rows.count) {
        status = cancel && atomic_load(cancel)
                     ? VXM_FAIL_CANCELLED(error)
                     : table->read(table, row, VXM_ALL_COLUMNS, &rows, error);
        if (status == VXM_OK)
            status = write_block(file, made, request, table, &rows, &one_column, error);
    }
    vxm_row_block_clear(&rows);
    vxm_row_block_clear(&one_column);
    return status;
}

typedef struct table_search {
    vxm_hdf5_text mark;
    vxm_strings names;
} table_search;

static herr_t note_column(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    table_search *search = user;
    VXM_HANDLE dataset =
        link->type == H5L_TYPE_HARD ? H5Dopen2(group, name, H5P_DEFAULT) : H5I_INVALID_HID;
    if (strcmp(vxm_hdf5_get_text(dataset, VXM_HDF5_TABLE, 0).text, search->mark.text) != 0)
        return 0;
    return vxm_strings_add(&search->names, NULL, "%s", name) == VXM_OK ? 0 : -1;
}

bool vxm_hdf5_remove_other_columns(hid_t file, const char *path)
{
    VXM_HANDLE dataset = H5Dopen2(file, path, H5P_DEFAULT);
    table_search search = {.mark = vxm_hdf5_get_text(dataset, VXM_HDF5_TABLE, 0)};
    if (!*search.mark.text)
        return true;
    VXM_HANDLE group = H5Gopen2(file, vxm_hdf5_parent(path).text, H5P_DEFAULT);
    bool done = H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, note_column, &search) >= 0;
    for (size_t i = 0; i < search.names.count && done; i++)
        done = !strcmp(search.names.items[i], strrchr(path, '/') + 1) ||
               H5Ldelete(group, search.names.items[i], H5P_DEFAULT) >= 0;
    vxm_strings_clear(&search.names);
    return done;
}
