/* The lines of a text file as UTF-8, one at a time and from any line on. The file is UTF-16 if its
 * byte order mark says so; otherwise a line is UTF-8 or, failing that, Windows-1252. */
#ifndef VXM_IO_FORMATS_CSV_LINES_H
#define VXM_IO_FORMATS_CSV_LINES_H

#include "io/storage/file.h"

/* The start of a line: its byte offset, and the number of lines before it. */
typedef struct vxm_line_place {
    int64_t offset, number;
} vxm_line_place;

typedef struct vxm_lines {
    vxm_text line; /* the present one, without its end; the caller may change it */
    vxm_line_place next;
    const vxm_file *file;
    int unit_bytes; /* 2 for UTF-16, else 1 */
    bool is_big_endian;
    unsigned char *buffer; /* holds the file from buffer_start up to buffer_end */
    int64_t buffer_start, buffer_end;
} vxm_lines;

/* Starts at the first line; set `next` to go elsewhere. Close it after a failure too. */
vxm_status vxm_lines_open(vxm_lines *lines, const vxm_file *file, vxm_error *error);
/* Replaces `line` by the next line or, with `appends`, adds "\n" and that line. `found` is false at
 * the end of the file. */
vxm_status vxm_lines_read(vxm_lines *lines, bool appends, bool *found, vxm_error *error);
void vxm_lines_close(vxm_lines *lines);

#endif
