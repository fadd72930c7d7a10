/* Bytes on their way to a file, through a small buffer, or into a string. */
#ifndef VXM_IO_TABLES_STREAM_H
#define VXM_IO_TABLES_STREAM_H

#include "base/table.h"
#include "io/storage/file.h"

/* The first failure stays in `status`, and what is added after it is dropped. */
typedef struct vxm_stream {
    const vxm_file *file;      /* NULL to gather everything in `data` */
    const atomic_bool *cancel; /* may be NULL */
    vxm_error *error;
    vxm_status status;
    char *data; /* the caller frees it */
    size_t length, capacity;
    int64_t written;
} vxm_stream;

void vxm_stream_bytes(vxm_stream *stream, const void *bytes, size_t count);
void vxm_stream_text(vxm_stream *stream, const char *text);
void vxm_stream_count(vxm_stream *stream, uint64_t count);
void vxm_stream_integer(vxm_stream *stream, int64_t value);
void vxm_stream_real(vxm_stream *stream, double value);
/* vxm_read_row for a writer's loop: false past the last row, and once the stream or the read has
 * failed. */
bool vxm_stream_takes_row(vxm_stream *stream, const vxm_row_source *table, int64_t row,
                          vxm_row_block *block, const vxm_datum **cells);
/* False once it has failed or is cancelled. */
bool vxm_stream_goes_on(vxm_stream *stream);
/* Writes what the buffer holds to the file. */
vxm_status vxm_stream_flush(vxm_stream *stream);

#endif
