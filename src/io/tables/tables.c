/* Choosing a table's format by its name, and putting the file in place. */
#include "io/tables/tables.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/hdf5/output.h"
#include "io/layout/staged_file.h"
#include "io/meta/provenance.h"
#include "io/output/output.h"
#include "io/tables/formats.h"
#include "io/tables/plot.h"

typedef struct table_format {
    const char *extension;
    bool is_plot;
    vxm_table_writer *write; /* NULL for HDF5, and if the build lacks cairo */
} table_format;

static const table_format formats[] = {
    {".json", false, vxm_write_json},
    {".csv", false, vxm_write_csv},
    {".svg", true, vxm_write_svg},
#ifdef VXM_HAVE_CAIRO
    {".png", true, vxm_write_png},
#else
    {".png", true, NULL},
#endif
};

static const table_format hdf5 = {.extension = NULL};

static const table_format *format_of_name(const char *path)
{
    if (vxm_holds_parts(path))
        return &hdf5;
    const char *extension = strrchr(path, '.');
    for (size_t f = 0; extension && f < VXM_COUNT_OF(formats); f++)
        if (!strcasecmp(extension, formats[f].extension))
            return &formats[f];
    return NULL;
}

bool vxm_is_table_name(const char *path)
{
    return format_of_name(path) != NULL;
}

static vxm_status choose_format(const vxm_output_request *request, vxm_result_kind kind,
                                bool has_plot, const table_format **format, vxm_error *error)
{
    const char *path = request->path;
    *format = format_of_name(path);
    if (kind == VXM_IMAGES)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: only histogram, stats and measure write tables and plots: end the pipeline "
            "with one of them, or use .tif for an image",
            path);
    if (!*format && kind == VXM_HISTOGRAM)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: a histogram cannot be written in this format: use .json, .csv or .h5, or "
            ".svg or .png for a plot",
            path);
    if (*format && (*format)->is_plot && kind == VXM_TABLE && !has_plot)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: a table is no plot: add histogram column=NAME, or use .json, .csv or .h5", path);
    if (!*format)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: %s cannot be written in this format: use .json, .csv or .h5", path,
                        kind == VXM_TABLE ? "a table" : "stats");
    if ((*format)->is_plot && kind == VXM_STATS && !vxm_curve_axis(&request->info))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s: stats without per=t or per=z cannot be plotted: use .json, .csv or .h5", path);
    if (request->compress && !vxm_same_name(request->compress, "none"))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: tables and plots cannot be compressed with '%s': use none, or leave "
                        "out --compress",
                        path, request->compress);
    if (*format == &hdf5)
        return vxm_output_check(path, NULL, NULL, error);
    if (!(*format)->write)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: this build of voxmill cannot draw PNG plots: use .svg, or install "
                        "libcairo2-dev and build it again",
                        path);
    return VXM_OK;
}

typedef struct table_file {
    vxm_writer writer;
    vxm_staged_file staged;
    const table_format *format;
    vxm_output_name name;
    vxm_file_request request;
    const vxm_row_source *columns; /* of a general table, once it is there */
    char *found;                   /* what request.found points to */
    bool has_plot, is_finished;
} table_file;

static vxm_status look_for_marker(table_file *table, vxm_result_kind kind, vxm_error *error)
{
    const vxm_file_request *request = &table->request;
#ifdef VXM_HAVE_HDF5
    if (table->format == &hdf5)
        return vxm_hdf5_table_is_finished(request, kind, table->columns, &table->is_finished,
                                          error);
#endif
    return vxm_judge_marker(vxm_find_marker(request->name).text, request->name,
                            &request->resumption, request->overwrite, &table->is_finished, error);
}

/* In JSON and HDF5 a column is known by its name alone. */
static vxm_status check_names(const vxm_row_source *table, const char *path, vxm_error *error)
{
    vxm_status status = VXM_OK;
    for (size_t c = 0, found; c < table->column_count && status == VXM_OK; c++)
        status = vxm_find_column(table, table->columns[c].name, &found, error);
    if (status != VXM_OK)
        vxm_prefix_message(error, path);
    return status;
}

/* The caller clears the table's name, also after a failure. */
static vxm_status check_request(const vxm_output_request *request, vxm_result_kind kind,
                                table_file *table, vxm_error *error)
{
    VXM_TRY(choose_format(request, kind, table->has_plot, &table->format, error));
    if (table->columns && table->format->write != vxm_write_csv)
        VXM_TRY(check_names(table->columns, request->path, error));
    const vxm_status status = vxm_output_name_parse(request->path, &table->name, error);
    /* The parser's own advice is to use a field. */
    if (status == VXM_ERROR_ARGUMENT || table->name.pattern.field_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: a table or plot is one file, so its name takes no field: leave it "
                        "out, or use {{ for a brace",
                        request->path);
    VXM_TRY(status);
    table->request = (vxm_file_request){.name = table->name.pattern.texts.items[0],
                                        .part = table->name.part,
                                        .pipeline = request->pipeline ? request->pipeline : "",
                                        .overwrite = request->overwrite,
                                        .resumption = request->resumption};
    if (request->resumption.resumes)
        VXM_TRY(look_for_marker(table, kind, error));
    if (table->is_finished) {
        vxm_remove_leftovers(table->request.name, table->request.part);
        return VXM_OK;
    }
#ifdef VXM_HAVE_HDF5
    if (table->format == &hdf5)
        return vxm_hdf5_check_table(&table->request, request, kind, table->columns, error);
#endif
    return vxm_check_replaceable(table->request.name, request, error);
}

vxm_status vxm_table_check(const vxm_output_request *request, vxm_result_kind kind, bool has_plot,
                           bool *finished, vxm_error *error)
{
    table_file table = {.has_plot = has_plot};
    const vxm_status status = check_request(request, kind, &table, error);
    if (finished)
        *finished = table.is_finished;
    vxm_output_name_clear(&table.name);
    return status;
}

static vxm_status check_measurements(const vxm_measurements *found, vxm_error *error)
{
    if (found->table)
        return VXM_OK;
    if (found->count == 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "nothing was measured: end the pipeline with histogram or stats");
    if (found->each[0].kind == VXM_HISTOGRAM && !found->each[0].counts)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the histogram's counts went to the sink's array: read them there");
    return VXM_OK;
}

/* Takes over `text`, which is NULL if memory was short. */
static vxm_status write_out(vxm_table_writer *write, FILE *text, vxm_stream *out,
                            const vxm_measurements *found, const char *title)
{
    if (!text)
        return VXM_FAIL_MEMORY(out->error);
    out->text = text;
    write(out, found, title);
    const bool failed = ferror(text);
    return (fclose(text) != 0 || failed) && out->status == VXM_OK ? VXM_FAIL_MEMORY(out->error)
                                                                  : out->status;
}

static vxm_status fill(table_file *table, vxm_file *file, const vxm_measurements *found,
                       const char *title, const atomic_bool *cancel, vxm_error *error)
{
#ifdef VXM_HAVE_HDF5
    if (table->format == &hdf5) {
        VXM_TRY(
            vxm_staged_file_create(&table->staged, &table->request, &vxm_hdf5_naming, file, error));
        table->request.path = table->staged.partial.path;
        return vxm_hdf5_write_table(file, &table->request, found, error);
    }
#endif
    VXM_TRY(vxm_staged_file_create(&table->staged, &table->request, NULL, file, error));
    vxm_stream out = {.file = file, .cancel = cancel, .error = error};
    VXM_TRY(write_out(table->format->write, vxm_stream_open(&out), &out, found, title));
    return vxm_file_finish(file, error);
}

static void close_table(vxm_writer *writer)
{
    table_file *table = (table_file *)writer;
    vxm_staged_file_close(&table->staged);
    vxm_output_name_clear(&table->name);
    free(table->found);
    free(table);
}

static const vxm_writer_ops table_ops = {.close = close_table};

vxm_status vxm_table_stage(const vxm_output_request *request, const vxm_measurements *found,
                           const char *title, const atomic_bool *cancel, vxm_writer **writer,
                           vxm_error *error)
{
    VXM_TRY(check_measurements(found, error));
    table_file *table = calloc(1, sizeof *table);
    if (!table)
        return VXM_FAIL_MEMORY(error);
    vxm_file file = {0};
    table->columns = found->table;
    table->has_plot = found->table && found->table->plot;
    vxm_status status = check_request(request, vxm_measurements_kind(found), table, error);
    if (status == VXM_OK)
        status = vxm_found_json(request->found, &table->found, error);
    table->request.found = table->found;
    if (status == VXM_OK && !table->is_finished)
        status = fill(table, &file, found, title, cancel, error);
    vxm_file_close(&file);
    if (status != VXM_OK) {
        close_table(&table->writer);
        return status;
    }
    table->writer = (vxm_writer){
        .ops = &table_ops, .naming = &table->staged.naming, .is_finished = table->is_finished};
    *writer = &table->writer;
    return VXM_OK;
}

vxm_status vxm_table_json(const vxm_measurements *found, char **text, vxm_error *error)
{
    VXM_TRY(check_measurements(found, error));
    vxm_stream out = {.error = error};
    char *made = NULL;
    size_t length;
    const vxm_status status =
        write_out(vxm_write_json, open_memstream(&made, &length), &out, found, "");
    if (status == VXM_OK && !made)
        return VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        *text = made;
    else
        free(made);
    return status;
}
