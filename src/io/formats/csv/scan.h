/* What one pass over a CSV file has found, which is enough to read any block of its rows. */
#ifndef VXM_IO_FORMATS_CSV_SCAN_H
#define VXM_IO_FORMATS_CSV_SCAN_H

#include "base/table.h"
#include "io/formats/csv/lines.h"

typedef struct vxm_csv_block {
    vxm_line_place place;
    int64_t first, count; /* of its rows; pandas' header 0,1,2... is row -1 */
    int64_t text_bytes;   /* of those rows as UTF-8, each with a terminator */
} vxm_csv_block;

/* Start from {0}. */
typedef struct vxm_csv_layout {
    char separator;
    vxm_csv_block *blocks;
    size_t block_count;
    /* The file as a table, without `read`. It has no columns unless the file names them all. */
    vxm_row_source table;
    int64_t table_start; /* the cells of a row that come before its first column */
    /* The file as an image. */
    int64_t image_start, image_columns;
    vxm_error flaw; /* the first cell that keeps it from being one; empty if there is none */
} vxm_csv_layout;

/* Clear the layout after a failure too. */
vxm_status vxm_csv_scan(const vxm_file *file, vxm_strings *warnings, vxm_csv_layout *layout,
                        vxm_error *error);
void vxm_csv_layout_clear(vxm_csv_layout *layout);

#endif
