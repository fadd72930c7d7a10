/* The first pass over a CSV file. It finds the separator, the header and the columns' types, checks
 * every cell, and notes where each block of rows starts. */
#include "io/formats/csv/scan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arrays.h"
#include "io/formats/csv/cells.h"

/* A block ends once its rows have this much text. */
#define BLOCK_TEXT_BYTES (2 * VXM_MIB)

/* What the cells of a named column have been so far. */
typedef struct contents {
    bool has_numbers, has_text, has_gaps;
    bool has_fractions;     /* a number that is more than digits and a minus sign */
    bool has_identifiers;   /* digits that an int64 would not keep, such as 007 */
    bool has_long_integers; /* that a float64 would round */
    int64_t lead;           /* of its numbers over its texts */
} contents;

typedef struct parsing {
    vxm_csv_layout *made;
    const char *name;
    char separator;
    bool separator_is_stated, has_header, has_comments;
    bool has_labels; /* the header starts with an empty cell, so the first column names the rows */
    int64_t first_line; /* of the header, or else of the first row */
    int64_t header_cells, line, rows;
    /* Not counting the labels: the most cells that a row has had, and the most that all rows can
     * have if a separator at the end of a row is followed by an empty cell. */
    int64_t columns, possible_columns;
    int64_t blank_line, empty_row_line; /* the first of each kind that a row may yet follow */
    char *names_line;                   /* the header, or else the last comment above the table */
    char *units_line;                   /* NULL if the header has none under it */
    contents *contents;                 /* for each cell of the header */
    int64_t first_text_row;             /* in the first column */
    /* The evidence for and against other readings. */
    bool header_is_numbers;  /* after its empty cell, and they are not 0, 1, 2... */
    bool labels_are_numbers; /* that do not count the rows */
    bool first_row_counts, first_column_counts, second_column_is_signed;
    double first_index, second_row_start;
    bool has_points, has_commas, has_decimal_commas;
    bool has_later_integers, has_later_point_zero; /* such as 2 and 2.0, after the first row */
    int64_t padded_line;                           /* where a later cell is like the 05 of 12,05 */
    int64_t comma_line;
    vxm_error *error;
} parsing;

/* Whether the comma could as well part thousands, as in 1,234. */
static bool may_group_digits(const char *cell)
{
    cell += *cell == '-';
    const size_t before = strspn(cell, VXM_DIGITS);
    return before >= 1 && before <= 3 && *cell != '0' && cell[before] == ',' &&
           strspn(cell + before + 1, VXM_DIGITS) == 3 && !cell[before + 4];
}

static bool is_count(const char *cell)
{
    return *cell && !cell[strspn(cell, VXM_DIGITS)];
}

/* Whether the first column has so far counted the rows, from 0 or from 1. */
static void note_index(parsing *self, const char *cell, double value)
{
    if (!self->rows)
        self->first_index = value;
    self->first_column_counts &=
        is_count(cell) && self->first_index <= 1 && value == self->first_index + (double)self->rows;
}

static void note_cell(parsing *self, const char *cell, double value, int64_t column)
{
    const char *mark = strpbrk(cell, ".,");
    const bool has_comma = mark && *mark == ',';
    if (!column)
        note_index(self, cell, value);
    if (!column && self->rows == 1)
        self->second_row_start = value;
    self->second_column_is_signed |= column == 1 && !(value >= 0);
    if (!self->rows)
        self->first_row_counts &= value == (double)column && is_count(cell);
    self->has_points |= mark && !has_comma;
    self->has_commas |= has_comma;
    self->has_decimal_commas |= has_comma && !may_group_digits(cell);
    if (has_comma && !self->comma_line)
        self->comma_line = self->line;
    if (column && cell[0] == '0' && cell[1] && is_count(cell) && !self->padded_line)
        self->padded_line = self->line;
    self->has_later_integers |= self->rows && is_count(cell + (*cell == '-'));
    self->has_later_point_zero |= self->rows && mark && !strcmp(mark + 1, "0");
}

/* 1.5ms or 20 keV, but not 2theta. Above a single column, it may as well be the first value. */
static bool is_number_with_unit(const char *cell)
{
    const size_t number = strspn(cell, VXM_DIGITS "+-., ");
    return strcspn(cell, VXM_DIGITS) < number && strlen(cell + number) <= 3;
}

static vxm_status refuse_cell(const parsing *self, int64_t line, const char *cell, vxm_error *error)
{
    if (!*cell)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: line %lld has an empty cell: fill it, with nan if it has no value, or "
                        "remove the line",
                        self->name, (long long)line);
    return VXM_FAIL(
        error, VXM_ERROR_IO, "%s: line %lld: '%.40s' is no number: %s", self->name, (long long)line,
        cell,
        *cell == '#' ? "write nan for a missing value, or start a comment with '# '"
        : self->rows || !vxm_csv_is_name(cell) || is_number_with_unit(cell)
            ? "write plain numbers, with nan for a missing value"
            : "give rows of numbers under one line of names, or put @ before a list of files");
}

static vxm_status keep_text(char **kept, const char *text, vxm_error *error)
{
    free(*kept);
    *kept = strdup(text);
    return *kept ? VXM_OK : VXM_FAIL_MEMORY(error);
}

/* A first line with names and no number is the header. So is one that starts with an empty cell. */
static vxm_status look_for_header(parsing *self, const char *line)
{
    char *copy = NULL;
    VXM_TRY(keep_text(&copy, line, self->error));
    bool has_names = false, has_numbers = false;
    int64_t column = 0;
    for (char *rest = copy; rest; column++) {
        vxm_string room;
        char *cell = vxm_csv_plain_minus(vxm_csv_next_cell(&rest, self->separator), &room);
        double value = 0;
        const bool is_number = vxm_csv_number(cell, &value);
        /* `stats` has a column named nan. */
        has_numbers |= is_number && isfinite(value);
        has_names |=
            !is_number && vxm_csv_is_name(cell) && (column || rest || !is_number_with_unit(cell));
        self->has_labels |= !column && !*cell && rest;
        self->header_is_numbers |= column && !(is_count(cell) && value == (double)(column - 1));
    }
    free(copy);
    self->first_line = self->line;
    self->has_header = self->has_labels || (has_names && !has_numbers);
    self->header_is_numbers &= self->has_labels && !has_names;
    if (!self->has_header)
        return VXM_OK;
    self->header_cells = column;
    self->blank_line = self->empty_row_line = 0;
    self->contents = calloc((size_t)column, sizeof *self->contents);
    if (!self->contents)
        return VXM_FAIL_MEMORY(self->error);
    while (column--)
        VXM_TRY(vxm_add_column(&self->made->table, "", VXM_COLUMN_FLOAT64, self->error));
    return keep_text(&self->names_line, line, self->error);
}

/* Which of a line's first cells are what, with a bit for each. */
typedef struct cell_kinds {
    uint64_t numbers, units, gaps, filled;
} cell_kinds;

static cell_kinds kinds_of(char *rest, char separator)
{
    cell_kinds kinds = {0};
    for (uint64_t bit = 1; rest && bit; bit <<= 1) {
        vxm_string room;
        char *cell = vxm_csv_plain_minus(vxm_csv_next_cell(&rest, separator), &room);
        kinds.numbers |= vxm_csv_number(cell, &(double){0}) ? bit : 0;
        kinds.units |= vxm_csv_is_unit(cell) ? bit : 0;
        kinds.filled |= *cell ? bit : 0;
        kinds.gaps |= *cell && vxm_csv_is_missing(cell) ? bit : 0;
    }
    return kinds;
}

/* Steps over a line of units under the header, as LabVIEW and Origin write it, and over Origin's
 * line of comments under that. Lest a row of data be lost, a unit must stand above a number, and
 * comments must leave a cell above one empty, unlike a reading that failed. */
static vxm_status take_units(parsing *self, vxm_lines *lines)
{
    vxm_line_place places[3] = {lines->next, lines->next, lines->next};
    cell_kinds kinds[3] = {{0}};
    for (int n = 0; n < 3; n++) {
        bool found;
        places[n] = lines->next;
        VXM_TRY(vxm_lines_read(lines, false, &found, self->error));
        if (!found)
            break;
        if (!n)
            VXM_TRY(keep_text(&self->units_line, lines->line.data, self->error));
        kinds[n] = kinds_of(lines->line.data, self->separator);
    }
    const uint64_t numbers = kinds[1].numbers ? kinds[1].numbers : kinds[2].numbers;
    const bool has_units = !kinds[0].numbers && kinds[0].units & numbers,
               has_comments = !kinds[1].numbers && !kinds[1].gaps && numbers & (numbers - 1) &&
                              numbers & ~kinds[1].filled;
    lines->next = places[!has_units ? 0 : has_comments ? 2 : 1];
    if (!has_units) {
        free(self->units_line);
        self->units_line = NULL;
    }
    return VXM_OK;
}

static void note_number(contents *column, const char *cell)
{
    const char *digits = cell + (*cell == '-');
    int64_t integer;
    column->has_numbers = true;
    column->lead++;
    if (column->has_fractions || !is_count(digits))
        column->has_fractions = true;
    else if (!vxm_csv_integer(cell, &integer) || (digits[0] == '0' && digits[1]))
        column->has_identifiers = true;
    else
        column->has_long_integers |= integer > 1LL << 53 || integer < -(1LL << 53);
}

/* A named column may hold text and missing values. The first of each kind becomes its flaw. */
static vxm_status note_other(parsing *self, const char *cell, int64_t position)
{
    contents *column = &self->contents[position];
    const bool is_gap = vxm_csv_is_missing(cell);
    column->lead -= !is_gap;
    if (column->has_text || (is_gap && column->has_gaps))
        return VXM_OK;
    *(is_gap ? &column->has_gaps : &column->has_text) = true;
    if (!position && !is_gap)
        self->first_text_row = self->rows;
    vxm_error flaw;
    (void)refuse_cell(self, self->line, cell, &flaw);
    return keep_text(&self->made->table.columns[position].flaw, flaw.message, self->error);
}

static vxm_status read_cell(parsing *self, char *text, int64_t position)
{
    vxm_string room;
    char *cell = vxm_csv_plain_minus(text, &room);
    double value = 0;
    const bool is_number = vxm_csv_number(cell, &value), is_label = self->has_labels && !position;
    if (is_label) {
        note_index(self, cell, value);
        self->labels_are_numbers |= is_number && !self->first_column_counts;
    } else if (is_number) {
        note_cell(self, cell, value, position);
    } else if (!*self->made->flaw.message) {
        (void)refuse_cell(self, self->line, text, &self->made->flaw);
    }
    if (position >= self->header_cells)
        return is_number ? VXM_OK : refuse_cell(self, self->line, text, self->error);
    if (!is_number)
        return note_other(self, text, position);
    note_number(&self->contents[position], cell);
    return VXM_OK;
}

static bool has_column_of_numbers(const parsing *self)
{
    for (int64_t c = self->has_labels; c < self->header_cells; c++)
        if (self->contents[c].has_numbers && !self->contents[c].has_text)
            return true;
    return false;
}

static vxm_status refuse_flaw(const parsing *self)
{
    return VXM_FAIL(self->error, VXM_ERROR_IO, "%s", self->made->flaw.message);
}

/* `is_open` says that one more cell, an empty one, may follow the `found` cells. */
static vxm_status check_row_length(parsing *self, int64_t found, bool is_open)
{
    if (!self->rows)
        self->possible_columns = found + is_open;
    if (found <= self->possible_columns && found + is_open >= self->columns) {
        self->columns = vxm_max(self->columns, found);
        self->possible_columns = vxm_min(self->possible_columns, found + is_open);
        return VXM_OK;
    }
    /* Two lines of names, say, are the cause and not the rows under them. */
    if (*self->made->flaw.message && !has_column_of_numbers(self))
        return refuse_flaw(self);
    return VXM_FAIL(self->error, VXM_ERROR_IO,
                    "%s: line %lld has %lld %s, but those before have %lld: make the rows equally "
                    "long",
                    self->name, (long long)self->line, (long long)found,
                    *self->made->flaw.message ? "cells" : "numbers", (long long)self->columns);
}

static vxm_status read_row(parsing *self, char *line)
{
    const bool ends_open = vxm_csv_ends_open(line, self->separator);
    int64_t cells = 0;
    for (char *rest = line; rest; cells++)
        VXM_TRY(read_cell(self, vxm_csv_next_cell(&rest, self->separator), cells));
    if (self->empty_row_line)
        return refuse_cell(self, self->empty_row_line, "", self->error);
    /* In a table of one column, that is how a spreadsheet saves an empty cell. */
    if (self->blank_line && cells == 1 && (!self->rows || self->columns == 1))
        return refuse_cell(self, self->blank_line, "", self->error);
    const bool is_open = ends_open && cells < self->header_cells;
    if (is_open)
        VXM_TRY(note_other(self, "", cells));
    VXM_TRY(check_row_length(self, cells - self->has_labels, is_open));
    self->rows++;
    return VXM_OK;
}

/* Counts the next row, of `bytes` at `place`, into the last block or a new one. */
static vxm_status add_to_block(parsing *self, vxm_line_place place, size_t bytes)
{
    vxm_csv_layout *made = self->made;
    const size_t count = made->block_count;
    if (!count || made->blocks[count - 1].text_bytes >= BLOCK_TEXT_BYTES ||
        made->blocks[count - 1].count * self->possible_columns >= VXM_BLOCK_CELLS) {
        vxm_csv_block *grown = VXM_GROWN(made->blocks, count);
        if (!grown)
            return VXM_FAIL_MEMORY(self->error);
        made->blocks = grown;
        made->blocks[made->block_count++] = (vxm_csv_block){.place = place, .first = self->rows};
    }
    made->blocks[made->block_count - 1].count++;
    made->blocks[made->block_count - 1].text_bytes += (int64_t)bytes + 1;
    return VXM_OK;
}

static vxm_status read_line(parsing *self, vxm_lines *lines, vxm_line_place place)
{
    const char *line = lines->line.data;
    const bool is_above_table = !self->rows && !self->has_header;
    if (!self->separator && !strncmp(line, "sep=", 4)) {
        self->separator = line[4];
        self->separator_is_stated = true;
        return VXM_OK;
    }
    switch (vxm_csv_line_kind(line, self->separator, is_above_table)) {
    case VXM_BLANK_LINE:
        /* A blank line between comments and the table is no cell. */
        if (!self->blank_line && (self->separator || !self->has_comments))
            self->blank_line = self->line;
        /* Before the first row, the separator is not known yet. */
        if (!self->separator && strchr(line, '\t') && !self->empty_row_line)
            self->empty_row_line = self->line;
        return VXM_OK;
    case VXM_EMPTY_ROW:
        /* pandas writes "" for a missing value, whereas a spreadsheet pads with bare cells. */
        if (!strcmp(line, "\"\""))
            return refuse_cell(self, self->line, "", self->error);
        self->empty_row_line = self->empty_row_line ? self->empty_row_line : self->line;
        return VXM_OK;
    case VXM_COMMENT:
        self->has_comments = true;
        return is_above_table ? keep_text(&self->names_line, strchr(line, '#') + 1, self->error)
                              : VXM_OK;
    default:
        break;
    }
    VXM_TRY(vxm_csv_complete_row(lines, self->separator, self->error));
    if (!self->separator)
        self->separator = vxm_csv_separator_of(lines->line.data);
    if (is_above_table)
        VXM_TRY(look_for_header(self, lines->line.data));
    if (is_above_table && self->has_header)
        return take_units(self, lines);
    VXM_TRY(add_to_block(self, place, lines->line.length));
    return read_row(self, lines->line.data);
}

static vxm_status read_lines(parsing *self, vxm_lines *lines)
{
    for (;;) {
        const vxm_line_place place = lines->next;
        bool found;
        VXM_TRY(vxm_lines_read(lines, false, &found, self->error));
        if (!found)
            break;
        self->line = lines->next.number;
        VXM_TRY(read_line(self, lines, place));
    }
    if (self->rows && self->columns)
        return VXM_OK;
    return VXM_FAIL(self->error, VXM_ERROR_IO,
                    "%s: holds no numbers: give rows of numbers, or put @ before a list of files",
                    self->name);
}

static vxm_status settle_commas(const parsing *self, vxm_strings *warnings)
{
    if (self->has_points && self->has_commas)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: has numbers with points and numbers with commas: save it with one "
                        "decimal mark, and none between thousands",
                        self->name);
    /* Semicolons part the cells just where the comma is the decimal mark. */
    if (self->has_commas && !self->has_decimal_commas && self->separator != ';')
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld: a comma as in 1,234 may be a decimal mark or part "
                        "thousands: save it with decimal points, and nothing between thousands",
                        self->name, (long long)self->comma_line);
    const bool may_be_one_column = self->separator == ',' && !self->separator_is_stated &&
                                   self->columns == 2 && !self->has_header && !self->has_points &&
                                   !self->has_commas && !self->second_column_is_signed;
    if (!may_be_one_column)
        return VXM_OK;
    if (self->padded_line)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld: its comma may part two columns or be a decimal mark: start "
                        "the file with the line 'sep=,' for two columns, or 'sep=;' for one",
                        self->name, (long long)self->padded_line);
    return vxm_strings_add(warnings, self->error,
                           "%s: is read as two columns of whole numbers: if its commas are decimal "
                           "marks, start it with the line 'sep=;'",
                           self->name);
}

/* pandas names columns 0, 1, 2... if they have no names, and writes 2.0 for a float that is whole.
 */
static vxm_status settle_first_row(parsing *self, vxm_strings *warnings)
{
    /* Data hardly start with so many numbers that count from 0, unless they go on counting. */
    enum { MANY_INTEGERS = 4, MANY_FLOATS = 8 };
    if (self->has_header || !self->first_row_counts || self->rows == 1)
        return VXM_OK;
    const bool has_fractions = self->has_points || self->has_commas;
    if (self->columns == 1 ? self->has_later_integers
                           : !has_fractions && self->second_row_start == (double)self->columns)
        return VXM_OK;
    if (self->columns == 1 || (!has_fractions && self->columns < MANY_INTEGERS))
        return vxm_strings_add(warnings, self->error,
                               "%s: its first row %s, and is taken as data: remove it if it is "
                               "pandas' header",
                               self->name, self->columns == 1 ? "is 0" : "counts from 0");
    if (self->has_later_integers || !(self->has_later_point_zero || self->columns >= MANY_FLOATS))
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld counts from 0, so it may be data or pandas' header: remove "
                        "it, or put a line of names above it if it is data",
                        self->name, (long long)self->first_line);
    self->rows--;
    for (size_t b = 0; b < self->made->block_count; b++)
        self->made->blocks[b].first--;
    return vxm_strings_add(warnings, self->error,
                           "%s: its first row counts from 0, and is taken as the columns' names",
                           self->name);
}

static vxm_status settle_first_column(const parsing *self)
{
    if (self->has_labels && self->header_is_numbers &&
        (self->labels_are_numbers || (self->first_column_counts && self->rows == 1)))
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld starts with an empty cell, so its first row and column may "
                        "be names or data: remove them, or put nan there",
                        self->name, (long long)self->first_line);
    if (self->has_header && !self->has_labels && self->first_column_counts && self->rows > 1 &&
        self->header_cells == self->columns - 1)
        return VXM_FAIL(
            self->error, VXM_ERROR_IO,
            "%s: line %lld has no name for a first column that counts the rows, as from "
            "R: remove that column, or name it if it is data",
            self->name, (long long)self->first_line);
    return VXM_OK;
}

static vxm_column_type type_of(const contents *column)
{
    const bool is_whole = column->has_numbers && !column->has_fractions;
    if (column->has_text ||
        (is_whole && (column->has_identifiers || (column->has_long_integers && column->has_gaps))))
        return VXM_COLUMN_TEXT;
    return is_whole && !column->has_gaps ? VXM_COLUMN_INT64 : VXM_COLUMN_FLOAT64;
}

/* numpy.savetxt writes its header as a comment. */
static vxm_status name_columns_by_comment(parsing *self)
{
    vxm_row_source *table = &self->made->table;
    for (char *rest = self->names_line; rest;)
        VXM_TRY(vxm_add_column(table, vxm_csv_next_cell(&rest, self->separator), VXM_COLUMN_FLOAT64,
                               self->error));
    if ((int64_t)table->column_count != self->columns)
        vxm_row_source_clear(table);
    return VXM_OK;
}

/* Leaves the table without columns unless the header has a name for each. */
static vxm_status name_columns(parsing *self)
{
    vxm_row_source *table = &self->made->table;
    const int64_t named = self->header_cells - self->has_labels;
    /* The one name of a single column may have blanks in it. */
    const bool is_one_name = self->separator == ' ' && self->columns == 1 && !self->has_labels;
    if (is_one_name) {
        for (; table->column_count > 1; table->column_count--)
            free(table->columns[table->column_count - 1].name);
    } else if (named < self->columns || named > self->possible_columns) {
        vxm_row_source_clear(table);
    }
    char *rest = self->names_line;
    for (size_t c = 0; c < table->column_count && rest; c++) {
        const char *name = vxm_csv_next_cell(&rest, (char)(is_one_name ? '\n' : self->separator));
        vxm_string number;
        snprintf(number.text, sizeof number.text, c ? "column_%zu" : "index", c + 1);
        VXM_TRY(keep_text(&table->columns[c].name, *name ? vxm_csv_text(name) : number.text,
                          self->error));
        table->columns[c].type = type_of(&self->contents[c]);
    }
    return VXM_OK;
}

/* From the line of units, or else from brackets in the names. */
static void note_units(const parsing *self)
{
    char *rest = self->units_line;
    for (size_t c = 0; c < self->made->table.column_count; c++) {
        vxm_column_info *column = &self->made->table.columns[c];
        const char *unit = rest ? vxm_csv_next_cell(&rest, self->separator)
                                : column->name + strcspn(column->name, "([");
        unit += strspn(unit, "([");
        snprintf(column->unit, sizeof column->unit, "%.*s", (int)strcspn(unit, ")]"), unit);
    }
}

/* Labels that only count the rows are pandas' or R's index, and no column of the table. */
static void drop_row_numbers(vxm_csv_layout *made)
{
    vxm_row_source *table = &made->table;
    free(table->columns[0].name);
    free(table->columns[0].flaw);
    memmove(table->columns, table->columns + 1, --table->column_count * sizeof *table->columns);
    made->table_start = 1;
}

static vxm_status settle_columns(parsing *self)
{
    vxm_csv_layout *made = self->made;
    VXM_TRY((self->has_header ? name_columns : name_columns_by_comment)(self));
    note_units(self);
    if (!self->has_header)
        return VXM_OK;
    if (*made->flaw.message && !(made->table.column_count && has_column_of_numbers(self)))
        return refuse_flaw(self);
    /* A word that ends a first column of numbers starts a row of totals, which is no data. */
    if (made->table.column_count && self->contents[0].has_numbers &&
        self->first_text_row == self->rows - 1)
        return VXM_FAIL(self->error, VXM_ERROR_IO, "%s", made->table.columns[0].flaw);
    if (made->table.column_count && self->has_labels && self->first_column_counts)
        drop_row_numbers(made);
    /* An empty cell that ends a row is only now known to be one. */
    const size_t last = (size_t)(self->columns + self->has_labels - made->table_start) - 1;
    if (!*made->flaw.message && made->table.column_count && made->table.columns[last].flaw)
        vxm_set_message(&made->flaw, "%s", made->table.columns[last].flaw);
    return VXM_OK;
}

/* A few mistyped numbers turn their whole column into text. */
static vxm_status warn_of_mixed_columns(const parsing *self, vxm_strings *warnings)
{
    const vxm_row_source *table = &self->made->table;
    for (size_t c = 0; self->contents && c < table->column_count; c++) {
        const contents *column = &self->contents[(int64_t)c + self->made->table_start];
        if (column->has_text && column->lead > 0)
            VXM_TRY(vxm_strings_add(warnings, self->error, "%s; column %.40s is taken as text",
                                    table->columns[c].flaw, table->columns[c].name));
    }
    return VXM_OK;
}

static vxm_status parse(parsing *self, vxm_lines *lines, vxm_strings *warnings)
{
    vxm_csv_layout *made = self->made;
    VXM_TRY(read_lines(self, lines));
    VXM_TRY(settle_columns(self));
    VXM_TRY(settle_commas(self, warnings));
    VXM_TRY(settle_first_row(self, warnings));
    VXM_TRY(settle_first_column(self));
    VXM_TRY(warn_of_mixed_columns(self, warnings));
    made->separator = self->separator;
    made->table.row_count = self->rows;
    made->image_start = self->has_labels;
    made->image_columns = self->columns;
    return VXM_OK;
}

vxm_status vxm_csv_scan(const vxm_file *file, vxm_strings *warnings, vxm_csv_layout *layout,
                        vxm_error *error)
{
    parsing self = {layout,
                    file->name,
                    .first_text_row = -1,
                    .first_row_counts = true,
                    .first_column_counts = true,
                    .error = error};
    vxm_lines lines;
    vxm_status status = vxm_lines_open(&lines, file, error);
    if (status == VXM_OK)
        status = parse(&self, &lines, warnings);
    vxm_lines_close(&lines);
    free(self.names_line);
    free(self.units_line);
    free(self.contents);
    return status;
}

void vxm_csv_layout_clear(vxm_csv_layout *layout)
{
    vxm_row_source_clear(&layout->table);
    free(layout->blocks);
}
