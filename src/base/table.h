/* The general table: named columns of float64, int64 or text. Its rows are produced a block at a
 * time, so that a table of any length can be written or counted in little memory. */
#ifndef VXM_BASE_TABLE_H
#define VXM_BASE_TABLE_H

#include "base/text.h"

/* A reader of a file ends a block at about this many cells. */
enum { VXM_BLOCK_CELLS = 1 << 18 };
#define VXM_ALL_COLUMNS SIZE_MAX

/* The row count of a table's outline, if only the run can tell it. */
enum { VXM_UNKNOWN_ROWS = -1 };

/* One cell. Its column's type says which member is set. */
typedef union vxm_datum {
    double real;
    int64_t integer;
    const char *text; /* valid UTF-8 */
} vxm_datum;

typedef struct vxm_column_info {
    char *name; /* valid UTF-8 */
    vxm_column_type type;
    /* The error message for the first cell that is no number, or NULL. In a float64 column that is
     * a missing value, which is read as NaN. */
    char *flaw;
    char unit[16]; /* as a file gives it, without brackets; may be empty */
} vxm_column_info;

/* Consecutive rows, in buffers that the next read reuses. Start from {0}. */
typedef struct vxm_row_block {
    int64_t first, count;
    vxm_datum *cells; /* row after row */
    size_t capacity;
    char *text; /* what text cells point into, unless the producer has the strings already */
} vxm_row_block;

/* How a table is plotted: as a line for each of up to 8 neighbouring columns, against another. */
typedef struct vxm_table_plot {
    size_t x, first_y, y_count;
    const char *heading, *x_name, *y_name;
} vxm_table_plot;

typedef struct vxm_row_source vxm_row_source;
struct vxm_row_source {
    int64_t row_count;
    size_t column_count;
    vxm_column_info *columns;
    /* Fills `block` with rows that include `row`. Unless `column` is VXM_ALL_COLUMNS, the cells of
     * the other columns may be left unset. Threads may read at once, each into its own block. */
    vxm_status (*read)(const vxm_row_source *table, int64_t row, size_t column,
                       vxm_row_block *block, vxm_error *error);
    const void *user;
    const vxm_table_plot *plot; /* NULL if it has none */
    bool is_image; /* of a file whose cells are all numbers, so that it is an image too */
};

/* Whether an image is one column of a table. Its axis is x unless the table says what its rows are.
 */
typedef enum vxm_column_role {
    VXM_NO_COLUMN,
    VXM_COLUMN,
    VXM_UNSORTED_COLUMN /* the table has a column t or z, but its rows are not in that order */
} vxm_column_role;

/* Copies the name. */
vxm_status vxm_add_column(vxm_row_source *table, const char *name, vxm_column_type type,
                          vxm_error *error);
/* Frees the list of columns. */
void vxm_row_source_clear(vxm_row_source *table);
/* Finds the column of exactly that name or, failing that, the only one that differs in case, or
 * else also by a unit in brackets. */
vxm_status vxm_find_column(const vxm_row_source *table, const char *name, size_t *column,
                           vxm_error *error);

/* The rows of a block from `first` on, for a table that computes its cells. So few stay in the
 * nearest cache, and threads that share out the rows do not each compute the others' too. */
int64_t vxm_rows_to_compute(const vxm_row_source *table, int64_t first);
/* Gives the block room for `count` rows from `first` on. */
vxm_status vxm_row_block_resize(vxm_row_block *block, int64_t first, int64_t count, size_t columns,
                                vxm_error *error);
void vxm_row_block_clear(vxm_row_block *block);

static inline bool vxm_row_block_holds(const vxm_row_block *block, int64_t row)
{
    return row >= block->first && row < block->first + block->count;
}

/* Points `cells` at one row, and reads its block first unless `block` already holds it. */
vxm_status vxm_read_row(const vxm_row_source *table, int64_t row, size_t column,
                        vxm_row_block *block, const vxm_datum **cells, vxm_error *error);
/* A cell as float64; NaN for text that is no number. */
double vxm_datum_number(vxm_datum cell, vxm_column_type type);

#endif
