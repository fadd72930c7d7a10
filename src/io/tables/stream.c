#include "io/tables/stream.h"

#include <stdlib.h>
#include <string.h>

#include "io/tables/decimal.h"

enum { BUFFER_BYTES = 1 << 16 };

bool vxm_stream_goes_on(vxm_stream *stream)
{
    if (stream->status == VXM_OK && stream->cancel && atomic_load(stream->cancel))
        stream->status = VXM_FAIL_CANCELLED(stream->error);
    return stream->status == VXM_OK;
}

vxm_status vxm_stream_flush(vxm_stream *stream)
{
    if (vxm_stream_goes_on(stream))
        stream->status = vxm_file_write(stream->file, stream->data, (int64_t)stream->length,
                                        stream->written, stream->error);
    stream->written += (int64_t)stream->length;
    stream->length = 0;
    return stream->status;
}

static bool make_room(vxm_stream *stream, size_t bytes)
{
    if (stream->file && stream->length + bytes > stream->capacity)
        (void)vxm_stream_flush(stream);
    if (stream->status == VXM_OK && stream->length + bytes > stream->capacity) {
        const size_t capacity = stream->capacity * 2 + bytes + BUFFER_BYTES;
        char *grown = realloc(stream->data, capacity);
        if (grown) {
            stream->data = grown;
            stream->capacity = capacity;
        } else {
            stream->status = VXM_FAIL_MEMORY(stream->error);
        }
    }
    return stream->status == VXM_OK;
}

void vxm_stream_bytes(vxm_stream *stream, const void *bytes, size_t count)
{
    if (count == 0 || !make_room(stream, count))
        return;
    memcpy(stream->data + stream->length, bytes, count);
    stream->length += count;
}

void vxm_stream_text(vxm_stream *stream, const char *text)
{
    vxm_stream_bytes(stream, text, strlen(text));
}

void vxm_stream_count(vxm_stream *stream, uint64_t count)
{
    char text[VXM_LONGEST_NUMBER];
    vxm_stream_bytes(stream, text, (size_t)(vxm_print_count(text, count) - text));
}

void vxm_stream_real(vxm_stream *stream, double value)
{
    char text[VXM_LONGEST_NUMBER];
    vxm_stream_bytes(stream, text, (size_t)(vxm_print_real(text, value) - text));
}

void vxm_stream_integer(vxm_stream *stream, int64_t value)
{
    vxm_stream_bytes(stream, "-", value < 0);
    vxm_stream_count(stream, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

bool vxm_stream_takes_row(vxm_stream *stream, const vxm_row_source *table, int64_t row,
                          vxm_row_block *block, const vxm_datum **cells)
{
    if (row == table->row_count || stream->status != VXM_OK)
        return false;
    stream->status = vxm_read_row(table, row, VXM_ALL_COLUMNS, block, cells, stream->error);
    return stream->status == VXM_OK;
}
