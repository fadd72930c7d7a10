/* Rows of numbers as text, the way spreadsheets, NumPy and pandas save them. They are held in
 * memory. */
#include <stdlib.h>
#include <string.h>

#include "io/format.h"

#define DIGITS "0123456789"
#define LARGEST_TABLE (2 * VXM_GIB)

typedef struct table {
    vxm_reader reader;
    double *values;
    int64_t count, capacity;
} table;

typedef struct parsing {
    table *made;
    const char *name;
    char separator; /* a space stands for any run of blanks */
    bool separator_is_stated, has_header, has_comments;
    bool has_labels; /* the header starts with an empty cell, so the first column names the rows */
    int64_t first_line; /* of the header, or else of the first row */
    int64_t header_cells, line, rows, columns;
    int64_t blank_line, empty_row_line; /* the first of each kind that a row may yet follow */
    /* The evidence for and against other readings. */
    bool header_is_numbers;  /* after its empty cell, and they are not 0, 1, 2... */
    bool labels_are_numbers; /* that do not count the rows */
    bool first_row_counts, first_column_counts;
    double first_index;
    bool has_points, has_commas, has_decimal_commas;
    bool has_later_integers, has_later_point_zero; /* such as 2 and 2.0, after the first row */
    int64_t padded_line;                           /* where a later cell is like the 05 of 12,05 */
    int64_t comma_line;
    vxm_error *error;
} parsing;

static bool has_lower_case(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] >= 'a' && text[i] <= 'z')
            return true;
    return false;
}

/* A spreadsheet's errors start with # too, in capitals and in the user's language: #N/A, #N/D,
 * #WERT!. So a comment needs a blank after the #, or else small letters and a place at the top. */
static bool is_comment(const parsing *self, const char *line)
{
    if (*line != '#')
        return false;
    return !line[1] || line[1] == ' ' ||
           (!self->rows && !self->has_header && has_lower_case(line, strcspn(line, ",;\t")));
}

/* Word processors and some locales write U+2212 or an en dash for the minus sign. */
static void replace_minus_signs(char *text)
{
    char *to = strchr(text, '\xe2');
    for (const char *from = to; from && *from;) {
        const bool is_minus =
            !strncmp(from, "\xe2\x88\x92", 3) || !strncmp(from, "\xe2\x80\x93", 3);
        *to++ = (char)(is_minus ? '-' : *from);
        from += is_minus ? 3 : 1;
    }
    if (to)
        *to = '\0';
}

/* Whether a cell that is no number may name a column, rather than be a missing or mistyped value.
 */
static bool is_name(const char *cell)
{
    static const char *const missing[] = {"na",   "n/a", "n.a.", "<na>",  "nd",   "n/d",
                                          "n.d.", "nv",  "k.a.", "null",  "none", "missing",
                                          "nil",  "nat", "true", "false", NULL};
    if (vxm_find_name(cell, missing) >= 0 || !strncmp(cell, "Err:", 4) ||
        (strchr(cell, '#') && !has_lower_case(cell, strlen(cell))) ||
        (strpbrk(cell, DIGITS) && !strchr("eEdD", *cell) && !cell[strspn(cell, DIGITS "+-.,eEdD")]))
        return false;
    /* In UTF-8, the letters of other scripts start with these bytes; signs and blanks do not. */
    for (const unsigned char *at = (const unsigned char *)cell; *at; at++)
        if (((*at | ' ') >= 'a' && (*at | ' ') <= 'z') ||
            (*at >= 0xc3 && *at <= 0xed && *at != 0xe2))
            return true;
    return false;
}

static char *past_blanks(char *text, char separator)
{
    while (*text != separator && vxm_blank_length(text))
        text += vxm_blank_length(text);
    return text;
}

/* Cuts the next cell off, without its quotes and blanks. `rest` is NULL after the last. */
static char *next_cell(char **rest, char separator)
{
    char *cell = past_blanks(*rest, separator == ' ' ? '\0' : separator);
    char *quote = *cell == '"' ? strchr(cell + 1, '"') : NULL, *from = quote ? quote : cell;
    char *end = from + strcspn(from, separator == ' ' ? " \t" : (const char[]){separator, '\0'});
    *rest = *end && *past_blanks(end + 1, '\0') ? end + 1 : NULL;
    while (end > cell && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *(quote ? quote : end) = '\0';
    return cell + (quote != NULL);
}

/* A comma that has not parted cells is a decimal mark. */
static bool read_number(char *cell, double *value)
{
    char *comma = strchr(cell, ',');
    if (comma)
        *comma = '.';
    const bool done = vxm_parse_number(cell, value);
    if (comma)
        *comma = ',';
    return done;
}

static char separator_of(const char *line)
{
    bool quoted = false, commas = false;
    for (const char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && (*at == ';' || *at == '\t'))
            return *at;
        commas |= !quoted && *at == ',';
    }
    return commas ? ',' : ' ';
}

static vxm_status add_value(table *made, double value, vxm_error *error)
{
    if (made->count == made->capacity) {
        double *grown = realloc(made->values, (size_t)(2 * made->capacity + 64) * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        made->values = grown;
        made->capacity = 2 * made->capacity + 64;
    }
    made->values[made->count++] = value;
    return VXM_OK;
}

/* Whether the comma could as well part thousands, as in 1,234. */
static bool may_group_digits(const char *cell)
{
    cell += *cell == '-';
    const size_t before = strspn(cell, DIGITS);
    return before >= 1 && before <= 3 && *cell != '0' && cell[before] == ',' &&
           strspn(cell + before + 1, DIGITS) == 3 && !cell[before + 4];
}

static bool is_count(const char *cell)
{
    return *cell && !cell[strspn(cell, DIGITS)];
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
    const size_t number = strspn(cell, DIGITS "+-., ");
    return strcspn(cell, DIGITS) < number && strlen(cell + number) <= 3;
}

static vxm_status refuse_cell(const parsing *self, int64_t line, const char *cell)
{
    if (!*cell)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld has an empty cell: fill it, with nan if it has no value, or "
                        "remove the line",
                        self->name, (long long)line);
    return VXM_FAIL(
        self->error, VXM_ERROR_IO, "%s: line %lld: '%.40s' is no number: %s", self->name,
        (long long)line, cell,
        *cell == '#' ? "write nan for a missing value, or start a comment with '# '"
        : self->rows || !is_name(cell) || is_number_with_unit(cell)
            ? "write plain numbers, with nan for a missing value"
            : "give rows of numbers under one line of names, or put @ before a list of files");
}

/* A first line with names and no number is the header. So is one that starts with an empty cell. */
static vxm_status read_line(parsing *self, char *line)
{
    const bool is_first = !self->rows && !self->has_header;
    const int64_t before = self->made->count;
    const char *wrong = NULL;
    bool has_names = false;
    int64_t column = 0;
    for (char *rest = line; rest; column++) {
        char *cell = next_cell(&rest, self->separator);
        double value = 0;
        const bool is_number = read_number(cell, &value);
        has_names |= is_first && !is_number && is_name(cell);
        self->has_labels |= is_first && !column && !*cell && rest;
        if (self->has_labels && is_first) {
            self->header_is_numbers |= column && !(is_count(cell) && value == (double)(column - 1));
        } else if (self->has_labels && !column) {
            note_index(self, cell, value);
            self->labels_are_numbers |= is_number && !self->first_column_counts;
        } else if (is_number) {
            VXM_TRY(add_value(self->made, value, self->error));
            note_cell(self, cell, value, column);
        } else if (!wrong) {
            wrong = cell;
        }
    }
    const int64_t found = self->made->count - before;
    has_names &= column > 1 || !wrong || !is_number_with_unit(wrong);
    if (is_first && (self->has_labels || (has_names && !found))) {
        self->has_header = true;
        self->header_is_numbers &= !has_names;
        self->header_cells = column;
        self->first_line = self->line;
        self->blank_line = self->empty_row_line = 0;
        return VXM_OK;
    }
    if (wrong)
        return refuse_cell(self, self->line, wrong);
    if (self->empty_row_line)
        return refuse_cell(self, self->empty_row_line, "");
    /* In a table of one column, that is how a spreadsheet saves an empty cell. */
    if (self->blank_line && column == 1 && (!self->rows || self->columns == 1))
        return refuse_cell(self, self->blank_line, "");
    if (self->rows++ && found != self->columns)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld has %lld numbers, but those before have %lld: make the rows "
                        "equally long",
                        self->name, (long long)self->line, (long long)found,
                        (long long)self->columns);
    self->columns = found;
    if (is_first)
        self->first_line = self->line;
    return VXM_OK;
}

static vxm_status read_lines(parsing *self, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        self->line++;
        if (!self->separator && !strncmp(line, "sep=", 4)) {
            self->separator = line[4];
            self->separator_is_stated = true;
        } else if (!*past_blanks(line, '\0') && !(self->separator == '\t' && strchr(line, '\t'))) {
            /* A blank line between comments and the table is no cell. */
            if (!self->blank_line && (self->separator || !self->has_comments))
                self->blank_line = self->line;
            /* Before the first row, the separator is not known yet. */
            if (!self->separator && strchr(line, '\t') && !self->empty_row_line)
                self->empty_row_line = self->line;
        } else if (!line[strspn(line, " \t,;\"")]) {
            /* pandas writes "" for a missing value, whereas a spreadsheet pads with bare cells. */
            if (!strcmp(line, "\"\""))
                return refuse_cell(self, self->line, "");
            self->empty_row_line = self->empty_row_line ? self->empty_row_line : self->line;
        } else if (is_comment(self, past_blanks(line, '\0'))) {
            self->has_comments = true;
        } else {
            if (!self->separator)
                self->separator = separator_of(line);
            VXM_TRY(read_line(self, line));
        }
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
    bool may_be_one_column = self->separator == ',' && !self->separator_is_stated &&
                             self->columns == 2 && !self->has_header && !self->has_points &&
                             !self->has_commas;
    for (int64_t row = 0; may_be_one_column && row < self->rows; row++)
        may_be_one_column = self->made->values[2 * row + 1] >= 0;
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
    double *values = self->made->values;
    if (self->has_header || !self->first_row_counts || self->rows == 1)
        return VXM_OK;
    const bool has_fractions = self->has_points || self->has_commas;
    if (self->columns == 1 ? self->has_later_integers
                           : !has_fractions && values[self->columns] == (double)self->columns)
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
    memmove(values, values + self->columns,
            (size_t)(--self->rows * self->columns) * sizeof *values);
    return vxm_strings_add(warnings, self->error,
                           "%s: its first row counts from 0, and is taken as the columns' names",
                           self->name);
}

static vxm_status settle_first_column(const parsing *self, vxm_strings *warnings)
{
    if (self->has_labels && self->header_is_numbers &&
        (self->labels_are_numbers || (self->first_column_counts && self->rows == 1)))
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld starts with an empty cell, so its first row and column may "
                        "be names or data: remove them, or put nan there",
                        self->name, (long long)self->first_line);
    if (!self->has_header || self->has_labels || !self->first_column_counts || self->columns == 1 ||
        self->rows == 1)
        return VXM_OK;
    if (self->header_cells == self->columns - 1)
        return VXM_FAIL(
            self->error, VXM_ERROR_IO,
            "%s: line %lld has no name for a first column that counts the rows, as from "
            "R: remove that column, or name it if it is data",
            self->name, (long long)self->first_line);
    if (self->rows == 2)
        return VXM_OK;
    return vxm_strings_add(warnings, self->error,
                           "%s: its first column counts the rows, and is taken as data since it "
                           "has a name: remove it, or its name, if it is an index",
                           self->name);
}

static vxm_status parse(parsing *self, char *text, vxm_strings *warnings)
{
    replace_minus_signs(text);
    VXM_TRY(read_lines(self, text));
    VXM_TRY(settle_commas(self, warnings));
    VXM_TRY(settle_first_row(self, warnings));
    VXM_TRY(settle_first_column(self, warnings));
    self->made->reader.info = (vxm_image_info){.size = sizeof(vxm_image_info),
                                               .type = VXM_FLOAT64,
                                               .ndim = 2,
                                               .axes = "yx",
                                               .shape = {self->rows, self->columns}};
    return VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_threads *threads, vxm_error *error)
{
    const int64_t columns = reader->info.shape[1], item = sizeof(double);
    const double *first = ((table *)reader)->values + box->start[0] * columns + box->start[1];
    return vxm_copy_strided(threads, 2, box->count, item, data, strides, first,
                            (const int64_t[]){box->step[0] * columns * item, box->step[1] * item},
                            error);
}

static void close_reader(vxm_reader *reader)
{
    free(((table *)reader)->values);
    free(reader);
}

vxm_status vxm_csv_open(vxm_file *file, const char *part, vxm_strings *warnings,
                        vxm_opened_file *opened, vxm_error *error)
{
    static const vxm_reader_ops ops = {.read = read_box, .close = close_reader};
    table *made = calloc(1, sizeof *made);
    char *text = NULL;
    vxm_status status = made ? vxm_read_text_up_to(file->name, LARGEST_TABLE, &text, error)
                             : VXM_FAIL_MEMORY(error);
    if (status == VXM_OK) {
        made->reader = (vxm_reader){.ops = &ops, .format = "csv", .chunk = {1, 1, 1, 1, 1, 1}};
        status = parse(&(parsing){made, file->name, .first_row_counts = true,
                                  .first_column_counts = true, .error = error},
                       text, warnings);
    }
    free(text);
    vxm_file_close(file);
    if (status == VXM_OK)
        opened->reader = &made->reader;
    else if (made)
        close_reader(&made->reader);
    return status;
}
