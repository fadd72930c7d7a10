/* A CSV file as a table, as a yx image of its cells, or as the image of the one column that follows
 * :: in its name. Rows are parsed a block at a time, whenever they are asked for. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/csv/cells.h"
#include "io/formats/csv/index_columns.h"
#include "io/formats/csv/scan.h"
#include "io/layout/format.h"

typedef struct csv_reader {
    vxm_reader reader;
    vxm_file file;
    vxm_csv_layout layout;
    size_t column; /* the one after ::, or VXM_ALL_COLUMNS */
    pthread_mutex_t lock;
    vxm_row_block block; /* the last one that the image was read from */
} csv_reader;

/* Which cells of a row go to a block, and as what. */
typedef struct selection {
    int64_t start, count;
    const vxm_column_info *columns; /* NULL for float64 throughout */
    size_t only;                    /* of those columns, or VXM_ALL_COLUMNS */
} selection;

/* False if the cell is not what the scan found. */
static bool parse_cell(char *cell, vxm_column_type type, vxm_datum *datum)
{
    if (type == VXM_COLUMN_TEXT) {
        datum->text = vxm_csv_text(cell);
        return true;
    }
    vxm_string room;
    cell = vxm_csv_plain_minus(cell, &room);
    if (type == VXM_COLUMN_INT64)
        return vxm_csv_integer(cell, &datum->integer);
    if (vxm_csv_number(cell, &datum->real))
        return true;
    datum->real = NAN;
    return vxm_csv_is_missing(cell);
}

static bool parse_row(char *rest, char separator, const selection *wanted, vxm_datum *cells)
{
    static char empty[] = "";
    const bool takes_all = wanted->only == VXM_ALL_COLUMNS;
    const int64_t end = takes_all ? wanted->count : (int64_t)wanted->only + 1;
    for (int64_t c = -wanted->start; c < end; c++) {
        char *cell = rest ? vxm_csv_next_cell(&rest, separator) : empty;
        if (c >= (takes_all ? 0 : end - 1) &&
            !parse_cell(cell, wanted->columns ? wanted->columns[c].type : VXM_COLUMN_FLOAT64,
                        &cells[c]))
            return false;
    }
    return true;
}

static vxm_status parse_block(const csv_reader *self, vxm_lines *lines, int64_t text_bytes,
                              const selection *wanted, vxm_row_block *block, vxm_error *error)
{
    const char separator = self->layout.separator;
    char *text = block->text;
    for (int64_t row = 0; row < block->count;) {
        bool found;
        VXM_TRY(vxm_lines_read(lines, false, &found, error));
        if (found && vxm_csv_line_kind(lines->line.data, separator, false) != VXM_ROW)
            continue;
        if (found)
            VXM_TRY(vxm_csv_complete_row(lines, separator, error));
        if (!found || text - block->text + (int64_t)lines->line.length >= text_bytes ||
            !parse_row(memcpy(text, lines->line.data, lines->line.length + 1), separator, wanted,
                       block->cells + row++ * wanted->count))
            return VXM_FAIL_CHANGED(error, self->file.name);
        text += lines->line.length + 1;
    }
    return VXM_OK;
}

static const vxm_csv_block *block_of_row(const vxm_csv_layout *layout, int64_t row)
{
    size_t low = 0, high = layout->block_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(layout->blocks[middle].first <= row ? &low : &high) = middle;
    }
    return &layout->blocks[low];
}

static vxm_status read_block(const csv_reader *self, int64_t row, const selection *wanted,
                             vxm_row_block *block, vxm_error *error)
{
    const vxm_csv_block *stored = block_of_row(&self->layout, row);
    free(block->text);
    block->text = malloc((size_t)stored->text_bytes);
    vxm_lines lines;
    vxm_status status = vxm_lines_open(&lines, &self->file, error);
    lines.next = stored->place;
    if (status == VXM_OK)
        status = block->text ? vxm_row_block_resize(block, stored->first, stored->count,
                                                    (size_t)wanted->count, error)
                             : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK)
        status = parse_block(self, &lines, stored->text_bytes, wanted, block, error);
    vxm_lines_close(&lines);
    if (status != VXM_OK)
        block->count = 0;
    return status;
}

static vxm_status read_rows(const vxm_row_source *table, int64_t row, size_t column,
                            vxm_row_block *block, vxm_error *error)
{
    const csv_reader *self = table->user;
    const selection wanted = {self->layout.table_start, (int64_t)table->column_count,
                              table->columns, column};
    return read_block(self, row, &wanted, block, error);
}

/* Copies a box of rows and of the wanted cells, which are float64. */
static vxm_status copy_rows(csv_reader *self, const selection *wanted, const vxm_box *box,
                            char *data, const int64_t *strides, const vxm_threads *threads,
                            vxm_error *error)
{
    const int64_t item = sizeof(vxm_datum);
    const int64_t from_strides[] = {box->step[0] * wanted->count * item, box->step[1] * item};
    vxm_row_block *block = &self->block;
    for (int64_t done = 0; done < box->count[0];) {
        const int64_t row = box->start[0] + done * box->step[0];
        if (!vxm_row_block_holds(block, row))
            VXM_TRY(read_block(self, row, wanted, block, error));
        const int64_t count[] = {
            vxm_min(box->count[0] - done,
                    vxm_ceil_div(block->first + block->count - row, box->step[0])),
            box->count[1]};
        VXM_TRY(
            vxm_copy_strided(threads, 2, count, item, data + done * strides[0], strides,
                             block->cells + (row - block->first) * wanted->count + box->start[1],
                             from_strides, error));
        done += count[0];
    }
    return VXM_OK;
}

/* The column's rows fill its image in C order, so each run along the last axis is a run of rows. */
static vxm_status copy_column(csv_reader *self, const vxm_box *box, char *data,
                              const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const vxm_image_info *info = &self->reader.info;
    const selection wanted = {self->layout.table_start + (int64_t)self->column, 1, NULL,
                              VXM_ALL_COLUMNS};
    const int last = info->ndim - 1;
    int64_t index[VXM_MAX_AXES] = {0};
    do {
        vxm_box run = {.count = {box->count[last], 1}, .step = {box->step[last], 1}};
        int64_t offset = 0;
        for (int a = 0; a <= last; a++) {
            run.start[0] = run.start[0] * info->shape[a] + box->start[a] + index[a] * box->step[a];
            offset += index[a] * strides[a];
        }
        VXM_TRY(copy_rows(self, &wanted, &run, data + offset,
                          (const int64_t[]){strides[last], sizeof(double)}, threads, error));
    } while (vxm_next_index(last, box->count, index));
    return VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    csv_reader *self = (csv_reader *)reader;
    const vxm_csv_layout *layout = &self->layout;
    if (self->column == VXM_ALL_COLUMNS && *layout->flaw.message)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s; or name one column after ::", layout->flaw.message);
    const selection all = {layout->image_start, layout->image_columns, NULL, VXM_ALL_COLUMNS};
    pthread_mutex_lock(&self->lock);
    const vxm_status status = self->column == VXM_ALL_COLUMNS
                                  ? copy_rows(self, &all, box, data, strides, threads, error)
                                  : copy_column(self, box, data, strides, threads, error);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void rest_reader(vxm_reader *reader)
{
    vxm_row_block_clear(&((csv_reader *)reader)->block);
}

static void close_reader(vxm_reader *reader)
{
    csv_reader *self = (csv_reader *)reader;
    vxm_row_block_clear(&self->block);
    vxm_csv_layout_clear(&self->layout);
    vxm_file_close(&self->file);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* Columns without names go by their places, counted from 1. */
static vxm_status name_by_place(csv_reader *self, vxm_error *error)
{
    self->layout.table_start = self->layout.image_start;
    for (int64_t c = 0; c < self->layout.image_columns; c++) {
        vxm_string name;
        snprintf(name.text, sizeof name.text, "column_%lld", (long long)c + 1);
        VXM_TRY(vxm_add_column(&self->layout.table, name.text, VXM_COLUMN_FLOAT64, error));
    }
    return VXM_OK;
}

static vxm_status describe_column(csv_reader *self, const char *name, vxm_error *error)
{
    const vxm_row_source *table = &self->layout.table;
    if (!table->column_count && !strncmp(name, "column_", 7))
        VXM_TRY(name_by_place(self, error));
    if (!table->column_count)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s: its columns have no names: start it with a line that has one name for "
                        "each, count them as in ::column_1, or leave out ::%s",
                        self->file.name, name);
    const vxm_status status = vxm_find_column(table, name, &self->column, error);
    if (status != VXM_OK) {
        vxm_prefix_message(error, self->file.name);
        return status;
    }
    if (table->columns[self->column].flaw)
        return VXM_FAIL(error, VXM_ERROR_IO, "%s", table->columns[self->column].flaw);
    return vxm_column_axes(table, self->column, &self->reader.info, &self->reader.column, error);
}

static void describe_cells(csv_reader *self)
{
    const vxm_csv_layout *layout = &self->layout;
    self->reader.info = (vxm_image_info){.size = sizeof(vxm_image_info),
                                         .type = VXM_FLOAT64,
                                         .ndim = 2,
                                         .axes = "yx",
                                         .shape = {layout->table.row_count, layout->image_columns}};
    self->reader.table = layout->table.column_count ? &layout->table : NULL;
    self->layout.table.is_image = !*layout->flaw.message;
}

/* Parsing costs as decoding does, so the planner is told of blocks as it is of chunks. */
static void describe_blocks(csv_reader *self)
{
    const vxm_csv_layout *layout = &self->layout;
    vxm_reader *reader = &self->reader;
    for (size_t b = 0; b < layout->block_count; b++) {
        const vxm_csv_block *block = &layout->blocks[b];
        const int64_t bytes =
            3 * block->text_bytes + block->count * layout->image_columns * (int64_t)sizeof(double);
        /* Only very long rows make a block so large that it must count against the cap. */
        if (bytes > 16 * VXM_MIB)
            reader->thread_bytes = vxm_max(reader->thread_bytes, bytes);
    }
    if (layout->block_count == 1)
        return;
    reader->compressed = reader->resumes = true;
    int64_t cells =
        layout->blocks[0].count * (self->column == VXM_ALL_COLUMNS ? layout->image_columns : 1);
    for (int a = reader->info.ndim - 1; a >= 0; a--) {
        reader->chunk[a] = vxm_clamp(cells, 1, reader->info.shape[a]);
        cells /= reader->chunk[a];
    }
}

static vxm_status open_csv(vxm_file *file, const char *part, vxm_strings *warnings,
                           vxm_opened_file *opened, vxm_error *error)
{
    static const vxm_reader_ops ops = {read_box, close_reader, rest_reader};
    csv_reader *self = calloc(1, sizeof *self);
    if (!self) {
        vxm_file_close(file);
        return VXM_FAIL_MEMORY(error);
    }
    self->reader = (vxm_reader){.ops = &ops, .format = "csv", .chunk = {1, 1, 1, 1, 1, 1}};
    self->file = *file;
    self->column = VXM_ALL_COLUMNS;
    pthread_mutex_init(&self->lock, NULL);
    vxm_status status = vxm_csv_scan(&self->file, warnings, &self->layout, error);
    self->layout.table.read = read_rows;
    self->layout.table.user = self;
    if (status == VXM_OK && *part)
        status = describe_column(self, part, error);
    else if (status == VXM_OK)
        describe_cells(self);
    if (status != VXM_OK) {
        close_reader(&self->reader);
        return status;
    }
    describe_blocks(self);
    opened->reader = &self->reader;
    opened->file = &self->file;
    return VXM_OK;
}

const vxm_format vxm_csv_format = {
    .title = "CSV", .ops = &(const vxm_format_ops){.open = open_csv}, .reads_parts = true};
