#include "list_file.h"

#include <errno.h>
#include <glob.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* The length of the space, tab or no-break space at `text`. */
static size_t blank_length(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

static char *strip_blanks_and_quotes(char *line)
{
    while (blank_length(line))
        line += blank_length(line);
    size_t length = 0;
    for (size_t at = 0; line[at];) {
        if (blank_length(line + at))
            at += blank_length(line + at);
        else
            length = ++at;
    }
    const size_t quoted = length >= 2 && strchr("\"'", line[0]) && line[length - 1] == line[0];
    line[length - quoted] = '\0';
    return line + quoted;
}

static bool names_something(const char *name)
{
    glob_t found = {0};
    const bool known = access(name, F_OK) == 0 || glob(name, GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return known;
}

/* Looks beside the list, and then in the working folder. The caller frees the result. */
static char *locate(const char *list, const char *name)
{
    const int folder_length = name[0] == '/' ? 0 : (int)(basename(list) - list);
    char *beside = text_format("%.*s%s", folder_length, list, name);
    if (names_something(beside))
        return beside;
    free(beside);
    return names_something(name) ? allocated(strdup(name)) : NULL;
}

/* A name that is nowhere to be found is a comment, or else a job that will fail. */
static void add_line(const char *list, char *line, text_list *names)
{
    char *name = strip_blanks_and_quotes(line);
    if (!*name)
        return;
    char *path = locate(list, name);
    if (!path && strchr(name, '\\')) {
        for (char *c = name; (c = strchr(c, '\\'));)
            *c = '/';
        path = locate(list, name);
    }
    if (path || name[0] != '#')
        text_list_take(names, path ? path : allocated(strdup(name)));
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
        add_line(path, strsep(&rest, "\r\n"), names);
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
