#include "io/formats/csv/lines.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };
#define LONGEST_LINE (256 * VXM_MIB)

#define FAIL_NO_TEXT(error, lines) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: not a text file: save it as UTF-8", (lines)->file->name)

/* Makes the buffer hold the code unit at next.offset, unless the file ends there. */
static vxm_status fill_buffer(vxm_lines *lines, vxm_error *error)
{
    const int64_t offset = lines->next.offset;
    if (offset >= lines->buffer_start && offset < lines->buffer_end)
        return VXM_OK;
    const int64_t bytes = vxm_clamp(lines->file->size - offset, 0, BUFFER_BYTES);
    if (bytes % lines->unit_bytes)
        return FAIL_NO_TEXT(error, lines);
    lines->buffer_start = lines->buffer_end = offset;
    VXM_TRY(vxm_file_read(lines->file, lines->buffer, bytes, offset, error));
    lines->buffer_end = offset + bytes;
    return VXM_OK;
}

vxm_status vxm_lines_open(vxm_lines *lines, const vxm_file *file, vxm_error *error)
{
    *lines = (vxm_lines){.file = file, .unit_bytes = 1, .buffer = calloc(1, BUFFER_BYTES)};
    if (!lines->buffer)
        return VXM_FAIL_MEMORY(error);
    VXM_TRY(fill_buffer(lines, error));
    lines->is_big_endian = !memcmp(lines->buffer, "\xfe\xff", 2);
    if (lines->is_big_endian || !memcmp(lines->buffer, "\xff\xfe", 2))
        lines->next.offset = lines->unit_bytes = 2;
    else if (!memcmp(lines->buffer, "\xef\xbb\xbf", 3))
        lines->next.offset = 3;
    return file->size % lines->unit_bytes ? FAIL_NO_TEXT(error, lines) : VXM_OK;
}

void vxm_lines_close(vxm_lines *lines)
{
    free(lines->line.data);
    free(lines->buffer);
}

static vxm_status append(vxm_lines *lines, const void *bytes, size_t count, vxm_error *error)
{
    if (lines->line.length + count > LONGEST_LINE)
        return VXM_FAIL(error, VXM_ERROR_IO,
                        "%s: line %lld is longer than %s: check that it is the file you meant",
                        lines->file->name, (long long)lines->next.number,
                        vxm_size_string(LONGEST_LINE).text);
    vxm_text_append(&lines->line, bytes, count);
    return lines->line.failed ? VXM_FAIL_MEMORY(error) : VXM_OK;
}

static unsigned unit_at(const vxm_lines *lines, int64_t offset)
{
    const unsigned char *at = lines->buffer + (offset - lines->buffer_start);
    return lines->unit_bytes == 1 ? at[0]
           : lines->is_big_endian ? (unsigned)at[0] << 8 | at[1]
                                  : (unsigned)at[1] << 8 | at[0];
}

/* Appends the file's bytes up to the line's end, and steps over that. */
static vxm_status take_bytes(vxm_lines *lines, vxm_error *error)
{
    unsigned unit = ' ';
    while (unit != '\n' && unit != '\r' && lines->next.offset < lines->file->size) {
        VXM_TRY(fill_buffer(lines, error));
        const int64_t start = lines->next.offset;
        int64_t end = start;
        while (end < lines->buffer_end && (unit = unit_at(lines, end)) && unit != '\n' &&
               unit != '\r')
            end += lines->unit_bytes;
        if (!unit)
            return FAIL_NO_TEXT(error, lines);
        VXM_TRY(append(lines, lines->buffer + (start - lines->buffer_start), (size_t)(end - start),
                       error));
        lines->next.offset = end < lines->buffer_end ? end + lines->unit_bytes : end;
    }
    if (unit == '\r' && lines->next.offset < lines->file->size) {
        VXM_TRY(fill_buffer(lines, error));
        if (unit_at(lines, lines->next.offset) == '\n')
            lines->next.offset += lines->unit_bytes;
    }
    return VXM_OK;
}

vxm_status vxm_lines_read(vxm_lines *lines, bool appends, bool *found, vxm_error *error)
{
    *found = lines->next.offset < lines->file->size;
    if (!*found)
        return VXM_OK;
    lines->next.number++;
    if (!appends)
        lines->line.length = 0;
    VXM_TRY(append(lines, "\n", appends, error));
    const size_t start = lines->line.length;
    VXM_TRY(take_bytes(lines, error));
    const char *utf16 = lines->unit_bytes == 1 ? NULL
                        : lines->is_big_endian ? "UTF-16BE"
                                               : "UTF-16LE";
    char *decoded;
    vxm_status status = vxm_decode_text(lines->file->name, utf16, lines->line.data + start,
                                        lines->line.length - start, &decoded, error);
    if (status == VXM_OK && decoded) {
        lines->line.length = start;
        status = append(lines, decoded, strlen(decoded), error);
    }
    free(decoded);
    return status;
}
