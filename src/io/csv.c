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
    bool has_header, has_labels, counts_up;
    /* What makes another reading likely. */
    bool numbers_head, indexed, has_points, has_commas, has_decimal_commas, has_later_integers;
    int64_t line, rows, columns, empty_line, gap_line;
    vxm_error *error;
} parsing;

/* Not a row that starts with a spreadsheet's error, such as #N/A, #NV, #DIV/0! or #NAME?. */
static bool is_comment(const char *line)
{
    if (*line != '#')
        return false;
    const char *end = line + 1 + strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return *end != '!' && *end != '?' && strncmp(line, "#N/A", 4) != 0 &&
           strncmp(line, "#NV", 3) != 0;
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

static void note_cell(parsing *self, const char *cell, double value, int64_t column, bool is_first)
{
    const bool is_count = !cell[strspn(cell, DIGITS)], has_comma = strchr(cell, ',') != NULL;
    self->counts_up &= !is_first || (value == (double)column && is_count);
    if (!column)
        self->indexed &= is_count && value == self->made->values[0] + (double)self->rows;
    self->has_points |= strchr(cell, '.') != NULL;
    self->has_commas |= has_comma;
    self->has_decimal_commas |= has_comma && !may_group_digits(cell);
    self->has_later_integers |= !is_first && !strpbrk(cell, ".,eE");
}

/* A first line without any number names the columns. So does one that starts with an empty cell,
 * and then the first column names the rows. */
static vxm_status read_line(parsing *self, char *line)
{
    const bool is_first = !self->rows && !self->has_header;
    const int64_t before = self->made->count;
    const char *wrong = NULL;
    int64_t column = 0;
    for (char *rest = line; rest; column++) {
        char *cell = next_cell(&rest, self->separator);
        double value;
        self->has_labels |= is_first && !column && !*cell;
        self->numbers_head |= self->has_labels && is_first && read_number(cell, &value) &&
                              value != (double)(column - 1);
        if (self->has_labels && (!column || is_first))
            continue;
        if (!read_number(cell, &value)) {
            wrong = wrong ? wrong : cell;
            continue;
        }
        VXM_TRY(add_value(self->made, value, self->error));
        note_cell(self, cell, value, column, is_first);
    }
    const int64_t found = self->made->count - before;
    if (is_first && !found) {
        self->has_header = true;
        return VXM_OK;
    }
    if (wrong && !*wrong)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld has an empty cell: fill it, with nan if it has no value",
                        self->name, (long long)self->line);
    if (wrong)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld: '%.40s' is no number: give rows of numbers, or put @ "
                        "before a list of files",
                        self->name, (long long)self->line, wrong);
    if (self->rows++ && found != self->columns)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: line %lld has %lld numbers, but those before have %lld: make the rows "
                        "equally long",
                        self->name, (long long)self->line, (long long)found,
                        (long long)self->columns);
    self->columns = found;
    return VXM_OK;
}

/* Text does not say how it is meant, so say which reading was taken where two are likely. */
static vxm_status warn_of_doubts(const parsing *self, vxm_strings *warnings)
{
    const double *values = self->made->values;
    bool may_be_one_column = self->separator == ',' && self->columns == 2 && !self->has_header &&
                             !self->has_points && !self->has_commas;
    for (int64_t row = 0; may_be_one_column && row < self->rows; row++)
        may_be_one_column = values[2 * row + 1] >= 0;
    const struct {
        bool holds;
        const char *words;
    } doubts[] = {
        {may_be_one_column, "is read as two columns of whole numbers: if its commas are decimal "
                            "marks, save it with points"},
        {self->has_commas && !self->has_decimal_commas,
         "its commas are read as decimal marks: if they part thousands, save it without them"},
        {self->numbers_head, "starts with an empty cell, so its first row and column are taken as "
                             "names: put nan there if they are data"},
        {self->has_header && !self->has_labels && self->indexed && values[0] <= 1 &&
             self->columns > 1 && self->rows > 2,
         "its first column counts the rows, and is taken as data: remove it, or its name, if it "
         "is an index"},
        {!self->has_header && self->counts_up && self->columns == 1 && self->rows > 1 &&
             !self->has_later_integers,
         "its first row is 0, and is taken as data: remove it if it names the column"}};
    for (size_t d = 0; d < VXM_COUNT_OF(doubts); d++)
        if (doubts[d].holds)
            VXM_TRY(vxm_strings_add(warnings, self->error, "%s: %s", self->name, doubts[d].words));
    if (!self->gap_line)
        return VXM_OK;
    return vxm_strings_add(warnings, self->error,
                           "%s: line %lld has only empty cells, and is no row: fill them with nan "
                           "to keep it",
                           self->name, (long long)self->gap_line);
}

static vxm_status parse(parsing *self, char *text, vxm_strings *warnings)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        self->line++;
        if (!self->separator && !strncmp(line, "sep=", 4)) {
            self->separator = line[4];
            continue;
        }
        const bool is_empty = !line[strspn(line, " \t,;")];
        if (is_empty && self->separator && self->separator != ' ' && strchr(line, self->separator))
            self->empty_line = self->line;
        if (is_empty || is_comment(past_blanks(line, '\0')))
            continue;
        self->gap_line = self->gap_line ? self->gap_line : self->empty_line;
        if (!self->separator)
            self->separator = separator_of(line);
        VXM_TRY(read_line(self, line));
    }
    if (!self->rows || !self->columns)
        return VXM_FAIL(
            self->error, VXM_ERROR_IO,
            "%s: holds no numbers: give rows of numbers, or put @ before a list of files",
            self->name);
    if (self->has_points && self->has_commas)
        return VXM_FAIL(self->error, VXM_ERROR_IO,
                        "%s: has numbers with points and numbers with commas: save it with one "
                        "decimal mark, and none between thousands",
                        self->name);
    VXM_TRY(warn_of_doubts(self, warnings));
    const bool has_fractions = self->has_points || self->has_commas;
    /* pandas numbers the columns that have no names. */
    const bool numbered =
        !self->has_header && self->counts_up && self->columns > 1 && self->rows > 1;
    if (numbered)
        VXM_TRY(vxm_strings_add(warnings, self->error,
                                "%s: its first row counts from 0, and is taken as %s", self->name,
                                has_fractions ? "the columns' names"
                                              : "data: remove it if it names the columns"));
    if (numbered && has_fractions)
        memmove(self->made->values, self->made->values + self->columns,
                (size_t)(--self->rows * self->columns) * sizeof(double));
    self->made->reader.info = (vxm_image_info){.size = sizeof(vxm_image_info),
                                               .type = VXM_FLOAT64,
                                               .ndim = 2,
                                               .axes = "yx",
                                               .shape = {self->rows, self->columns}};
    return VXM_OK;
}

static vxm_status read_box(vxm_reader *reader, const vxm_box *box, void *data,
                           const int64_t *strides, const vxm_crew *crew, vxm_error *error)
{
    const int64_t columns = reader->info.shape[1], item = sizeof(double);
    const double *first = ((table *)reader)->values + box->start[0] * columns + box->start[1];
    return vxm_copy_strided(crew, 2, box->count, item, data, strides, first,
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
        status =
            parse(&(parsing){made, file->name, .counts_up = true, .indexed = true, .error = error},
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
