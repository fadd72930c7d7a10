#include "list_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_LIST = 64 << 20 };

typedef struct contents {
    char *bytes; /* followed by a zero */
    size_t length;
} contents;

/* Reads to the end rather than by size, so that pipes work. Returns an errno value. */
static int read_whole(const char *path, contents *file)
{
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return errno;
    file->bytes = allocated(malloc(LARGEST_LIST + 1));
    file->length = fread(file->bytes, 1, LARGEST_LIST, stream);
    file->bytes[file->length] = '\0';
    const int code = ferror(stream) ? errno : file->length == LARGEST_LIST ? EFBIG : 0;
    fclose(stream);
    return code;
}

/* PowerShell's > writes UTF-16. */
static bool convert_to_utf8(contents *file)
{
    if (strncmp(file->bytes, "\xff\xfe", 2) != 0 && strncmp(file->bytes, "\xfe\xff", 2) != 0)
        return true;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    size_t in_left = file->length, out_left = 2 * in_left;
    char *converted = allocated(calloc(out_left + 1, 1)), *in = file->bytes, *out = converted;
    const bool whole = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    iconv_close(converter);
    free(file->bytes);
    *file = (contents){converted, (size_t)(out - converted)};
    return whole;
}

static void add_line(const char *line, text_list *names)
{
    line += strspn(line, " \t");
    size_t length = strlen(line);
    while (length > 0 && strchr(" \t", line[length - 1]))
        length--;
    if (length == 0 || line[0] == '#')
        return;
    const size_t quoted = length > 2 && line[0] == '"' && line[length - 1] == '"';
    text_list_take(names, allocated(strndup(line + quoted, length - 2 * quoted)));
}

static exit_status split_lines(const char *path, contents *file, text_list *names)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!convert_to_utf8(file) || strlen(file->bytes) != file->length)
        return FAIL(EXIT_FAILED, "%s: not a text file: save it as UTF-8", path);
    char *rest = file->bytes;
    if (!strncmp(rest, byte_order_mark, strlen(byte_order_mark)))
        rest += strlen(byte_order_mark);
    const size_t before = names->count;
    while (rest)
        add_line(strsep(&rest, "\r\n"), names);
    if (names->count == before)
        return FAIL(EXIT_FAILED, "%s: the list is empty: write one input a line", path);
    return EXIT_DONE;
}

exit_status list_file_read(const char *path, text_list *names)
{
    contents file = {0};
    const int code = read_whole(path, &file);
    const exit_status status = code || !file.bytes
                                   ? FAIL(EXIT_FAILED, "%s: cannot read: %s", path, strerror(code))
                                   : split_lines(path, &file, names);
    free(file.bytes);
    return status;
}
