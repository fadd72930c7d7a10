/* Text on its way to a file or into a string, through stdio. Reals go through vxm_real_string,
 * since printf would follow the host program's locale. */
#ifndef VXM_IO_TABLES_STREAM_H
#define VXM_IO_TABLES_STREAM_H

#include <stdio.h>

#include "base/table.h"
#include "io/storage/file.h"

/* The first failure stays in `status`, and what is added after it is dropped. */
typedef struct vxm_stream {
    FILE *text;
    const vxm_file *file;
    const atomic_bool *cancel; /* may be NULL */
    vxm_error *error;
    vxm_status status;
    int64_t written;
} vxm_stream;

/* A `text` that leads to the stream's `file`; NULL if memory is short. */
FILE *vxm_stream_open(vxm_stream *stream);
/* False once it has failed or is cancelled. */
bool vxm_stream_goes_on(vxm_stream *stream);
/* vxm_read_row for a writer's loop: false past the last row, and once the stream or the read has
 * failed. */
bool vxm_stream_takes_row(vxm_stream *stream, const vxm_row_source *table, int64_t row,
                          vxm_row_block *block, const vxm_datum **cells);

#endif
