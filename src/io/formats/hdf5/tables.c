/* Measurements as datasets, with a leading axis for each that they were taken apart along. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/hdf5/columns.h"
#include "io/formats/hdf5/output.h"

enum { STRETCH = 1 << 16 };

#define FOR_NABU "entry/histogram/results"

typedef enum content {
    TIME,
    CHANNEL,
    DENSITIES,
    COUNT,
    FIGURE,
    COUNTS,
    EDGES,
    COUNTS_AND_CENTRES,
    PERCENTS,
    PERCENTILES
} content;

typedef struct column {
    const char *name;
    content content;
    size_t offset; /* of a count or a figure */
} column;

// clang-format off
#define MEMBER(name, content) {#name, content, offsetof(vxm_measurement, name)}
// clang-format on

static const column histogram_columns[] = {
    {"counts", COUNTS, 0},     {"edges", EDGES, 0}, MEMBER(below, COUNT),
    MEMBER(above, COUNT),      MEMBER(nan, COUNT),  {FOR_NABU "/data", COUNTS_AND_CENTRES, 0},
    {"density", DENSITIES, 0}, {.name = NULL}};
static const column stats_columns[] = {MEMBER(count, COUNT),
                                       MEMBER(nan, COUNT),
                                       MEMBER(infinite, COUNT),
                                       MEMBER(min, FIGURE),
                                       MEMBER(max, FIGURE),
                                       MEMBER(sum, FIGURE),
                                       MEMBER(mean, FIGURE),
                                       MEMBER(std, FIGURE),
                                       {"percents", PERCENTS, 0},
                                       {"percentiles", PERCENTILES, 0},
                                       {"time_s", TIME, 0},
                                       {"channel", CHANNEL, 0},
                                       {.name = NULL}};

static const column *columns_of(vxm_result_kind kind)
{
    return kind == VXM_HISTOGRAM ? histogram_columns : stats_columns;
}

/* Lists the datasets that are sure to be written, which time_s, channel and density are not. */
static vxm_status list_paths(const vxm_file_request *request, vxm_result_kind kind,
                             const vxm_row_source *table, vxm_strings *paths, vxm_error *error)
{
    if (kind == VXM_TABLE)
        return table ? vxm_hdf5_column_paths(request, table, paths, error) : VXM_OK;
    for (const column *next = columns_of(kind); next->name && next->content >= COUNT; next++)
        VXM_TRY(vxm_strings_add(paths, error, "%s", vxm_hdf5_join(request->part, next->name).text));
    return VXM_OK;
}

vxm_status vxm_hdf5_check_table(const vxm_file_request *request, const vxm_output_request *output,
                                vxm_result_kind kind, const vxm_row_source *table, vxm_error *error)
{
    vxm_strings paths = {0};
    vxm_status status = list_paths(request, kind, table, &paths, error);
    if (status == VXM_OK)
        status = vxm_hdf5_check_paths(request, output, &paths, paths.count, 0, error);
    vxm_strings_clear(&paths);
    return status;
}

vxm_status vxm_hdf5_table_is_finished(const vxm_file_request *request, vxm_result_kind kind,
                                      const vxm_row_source *table, bool *finished, vxm_error *error)
{
    vxm_strings paths = {0};
    vxm_status status = list_paths(request, kind, table, &paths, error);
    *finished = paths.count > 0;
    for (size_t p = 0; p < paths.count && *finished && status == VXM_OK; p++)
        status = vxm_hdf5_is_finished(request, paths.items[p], finished, error);
    vxm_strings_clear(&paths);
    return status;
}

typedef union cell {
    uint64_t count;
    double figure;
    const char *text;
} cell;

static cell cell_at(const column *of, const vxm_measurements *all, size_t number, int64_t row,
                    int64_t i)
{
    const vxm_measurement *group = &all->each[number];
    cell found;
    switch (of->content) {
    case TIME:
        return (cell){.figure = all->times[vxm_group_index(all, number, 't')]};
    case CHANNEL:
        return (cell){.text = all->channels.items[vxm_group_index(all, number, 'c')]};
    case COUNTS:
        return (cell){.count = group->counts[i]};
    case DENSITIES:
        return (cell){.figure = group->densities[i]};
    case EDGES:
        return (cell){.figure = vxm_bin_edge(group, i)};
    case COUNTS_AND_CENTRES:
        return (cell){.figure = row ? vxm_bin_edge(group, i) / 2 + vxm_bin_edge(group, i + 1) / 2
                                    : (double)group->counts[i]};
    case PERCENTS:
        return (cell){.figure = group->percents[i]};
    case PERCENTILES:
        return (cell){.figure = group->percentiles[i]};
    default:
        memcpy(&found, (const char *)group + of->offset, sizeof found);
        return found;
    }
}

static bool write_column(hid_t file, const vxm_file_request *request, const vxm_measurements *found,
                         const column *of, cell *cells)
{
    const int64_t rows = of->content == COUNTS_AND_CENTRES ? 2 : 1;
    const bool is_list = of->content > FIGURE || of->content == DENSITIES;
    const int64_t length = !is_list                  ? 1
                           : of->content >= PERCENTS ? (int64_t)found->each->percentile_count
                                                     : found->each->bins + (of->content == EDGES);
    int64_t shape[VXM_MAX_AXES + 2];
    int ndim = found->groups.ndim;
    memcpy(shape, found->groups.shape, sizeof found->groups.shape);
    if (rows > 1)
        shape[ndim++] = rows;
    if (is_list)
        shape[ndim++] = length;
    VXM_HANDLE text_type = vxm_hdf5_text_type();
    const hid_t type = of->content == CHANNEL                          ? text_type
                       : of->content == COUNT || of->content == COUNTS ? H5T_NATIVE_UINT64
                                                                       : H5T_NATIVE_DOUBLE;
    VXM_HANDLE dataset = vxm_hdf5_make_dataset(file, vxm_hdf5_join(request->part, of->name).text,
                                               rows > 1 ? H5T_NATIVE_FLOAT : type, ndim, shape,
                                               H5P_DEFAULT, request);
    VXM_HANDLE in_file = dataset < 0 ? dataset : H5Dget_space(dataset);
    bool done = in_file >= 0 &&
                (!found->groups.ndim || vxm_hdf5_set_text(dataset, "per", found->groups.axes));
    if (*request->found)
        done = done && vxm_hdf5_set_text(dataset, "voxmill_found", request->found);
    /* So time_s, channel and density go when another result replaces this, even one that lacks
     * them. */
    if (of == stats_columns || of == histogram_columns || of->content < COUNT)
        done = done && vxm_hdf5_set_text(dataset, VXM_HDF5_TABLE,
                                         found->each->kind == VXM_STATS ? "stats" : "histogram");
    for (int64_t row = 0; row < (int64_t)found->count * rows; row++) {
        for (int64_t first = 0; first < length && done; first += STRETCH) {
            const hsize_t taken = (hsize_t)vxm_min(STRETCH, length - first);
            hsize_t start[VXM_MAX_AXES + 2], count[VXM_MAX_AXES + 2];
            for (int64_t a = ndim - 1, rest = row * length + first; a >= 0; rest /= shape[a--]) {
                start[a] = (hsize_t)(rest % shape[a]);
                count[a] = a == ndim - 1 ? taken : 1;
            }
            for (int64_t i = 0; i < (int64_t)taken; i++)
                cells[i] = cell_at(of, found, (size_t)(row / rows), row % rows, first + i);
            VXM_HANDLE in_memory = H5Screate_simple(1, &taken, NULL);
            done = (!ndim ||
                    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0) &&
                   H5Dwrite(dataset, type, in_memory, in_file, H5P_DEFAULT, cells) >= 0;
        }
    }
    return done;
}

static bool has_column(const vxm_measurements *found, const column *of)
{
    return of->content == DENSITIES ? found->each->densities != NULL
           : of->content == TIME    ? found->times != NULL
                                    : of->content != CHANNEL || found->channels.count;
}

static vxm_status write_general_table(const vxm_file *file, const vxm_file_request *request,
                                      const vxm_row_source *table, vxm_error *error)
{
    VXM_TRY(vxm_hdf5_check_room(file, 0, error));
    VXM_HDF5_TURN;
    VXM_HANDLE made = vxm_hdf5_file(request->path, H5F_ACC_TRUNC, false);
    if (made >= 0)
        VXM_TRY(vxm_hdf5_write_columns(file, made, request, table, error));
    return made >= 0 && H5Fflush(made, H5F_SCOPE_LOCAL) >= 0
               ? VXM_OK
               : VXM_FAIL_HDF5(error, request->name, "write");
}

vxm_status vxm_hdf5_write_table(const vxm_file *file, const vxm_file_request *request,
                                const vxm_measurements *found, vxm_error *error)
{
    if (found->table)
        return write_general_table(file, request, found->table, error);
    const vxm_measurement *first = found->each;
    VXM_TRY(vxm_hdf5_check_room(file, (int64_t)found->count * (24 * first->bins + 1024), error));
    cell *cells = malloc(STRETCH * sizeof *cells);
    if (!cells)
        return VXM_FAIL_MEMORY(error);
    VXM_HDF5_TURN;
    VXM_HANDLE made = vxm_hdf5_file(request->path, H5F_ACC_TRUNC, false);
    bool done = made >= 0;
    for (const column *next = columns_of(first->kind); next->name && done; next++)
        done = !has_column(found, next) || write_column(made, request, found, next, cells);
    free(cells);
    if (done && first->kind == VXM_HISTOGRAM)
        done = vxm_hdf5_mark_group(made, vxm_hdf5_join(request->part, "entry").text, "NXentry",
                                   "default", "histogram") &&
               vxm_hdf5_mark_group(made, vxm_hdf5_join(request->part, "entry/histogram").text,
                                   "NXprocess", "default", "results") &&
               vxm_hdf5_mark_group(made, vxm_hdf5_join(request->part, FOR_NABU).text, "NXdata",
                                   "signal", "data");
    return done && H5Fflush(made, H5F_SCOPE_LOCAL) >= 0
               ? VXM_OK
               : VXM_FAIL_HDF5(error, request->name, "write");
}
