#include "io/tables/stream.h"

bool vxm_stream_goes_on(vxm_stream *stream)
{
    if (stream->status == VXM_OK)
        stream->status = vxm_check_cancel(stream->cancel, stream->error);
    return stream->status == VXM_OK;
}

static ssize_t write_to_file(void *user, const char *bytes, size_t count)
{
    vxm_stream *stream = user;
    if (vxm_stream_goes_on(stream))
        stream->status =
            vxm_file_write(stream->file, bytes, (int64_t)count, stream->written, stream->error);
    stream->written += (int64_t)count;
    return (ssize_t)count;
}

FILE *vxm_stream_open(vxm_stream *stream)
{
    return fopencookie(stream, "w", (cookie_io_functions_t){.write = write_to_file});
}

bool vxm_stream_takes_row(vxm_stream *stream, const vxm_row_source *table, int64_t row,
                          vxm_row_block *block, const vxm_datum **cells)
{
    if (row == table->row_count || stream->status != VXM_OK)
        return false;
    stream->status = vxm_read_row(table, row, VXM_ALL_COLUMNS, block, cells, stream->error);
    return stream->status == VXM_OK;
}
