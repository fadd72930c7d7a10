/* The syntax of CSV: kinds of line, quoted cells and numbers. A separator of ' ' stands for any run
 * of blanks, and '\0' for one that is not known yet. */
#ifndef VXM_IO_FORMATS_CSV_CELLS_H
#define VXM_IO_FORMATS_CSV_CELLS_H

#include "io/formats/csv/lines.h"

#define VXM_DIGITS "0123456789"

typedef enum vxm_line_kind {
    VXM_BLANK_LINE,
    VXM_EMPTY_ROW, /* nothing but separators and quotes */
    VXM_COMMENT,
    VXM_ROW
} vxm_line_kind;

vxm_line_kind vxm_csv_line_kind(const char *line, char separator, bool is_above_table);
char vxm_csv_separator_of(const char *line);
/* Appends further lines while the present one ends within a quoted cell. */
vxm_status vxm_csv_complete_row(vxm_lines *lines, char separator, vxm_error *error);
/* Whether the row ends in a separator, which may or may not be followed by an empty cell. */
bool vxm_csv_ends_open(const char *row, char separator);
/* Cuts the next cell off, without its quotes and blanks. `rest` is NULL after the last cell, and
 * also if only a separator is left. */
char *vxm_csv_next_cell(char **rest, char separator);

/* Returns the cell, or if it has a typographic minus sign a copy in `room` that has '-'. */
char *vxm_csv_plain_minus(char *cell, vxm_string *room);
/* A comma in the cell is a decimal mark. */
bool vxm_csv_number(char *cell, double *value);
/* Whether the cell is digits with an optional minus sign, and fits in an int64. */
bool vxm_csv_integer(const char *cell, int64_t *value);
/* Whether the cell is how pandas, R or a spreadsheet writes a missing value. */
bool vxm_csv_is_missing(const char *cell);
/* Whether a cell that is no number may name a column, and is no missing or mistyped value. */
bool vxm_csv_is_name(const char *cell);
/* Whether the cell is in brackets, or starts with a common unit, as kA/m does. */
bool vxm_csv_is_unit(const char *cell);
/* The text without the apostrophe that keeps a spreadsheet from running it. */
const char *vxm_csv_text(const char *cell);

#endif
