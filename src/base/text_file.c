/* Text files as editors on any system save them. */
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

/* The consolidated metadata of a Zarr plate can pass 100 MB. */
#define LARGEST_TEXT_FILE (256 * VXM_MIB)

#define FAIL_TOO_LARGE(error, path, largest)                                                   \
    VXM_FAIL(error, VXM_ERROR_IO,                                                              \
             "%s: too large for a text file of its kind (over %s): check that it is the file " \
             "you meant",                                                                      \
             path, vxm_size_string(largest).text)
#define FAIL_NO_TEXT(error, path) \
    VXM_FAIL(error, VXM_ERROR_IO, "%s: not a text file: save it as UTF-8", path)

static bool is_utf16(const char *bytes, size_t length)
{
    return length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
}

/* Reads to the end rather than by size, so that pipes work. Leaves room for a terminator. */
static vxm_status read_stream(FILE *file, const char *path, int64_t largest, char **bytes,
                              size_t *length, vxm_error *error)
{
    struct stat facts;
    if (fstat(fileno(file), &facts) == 0 && facts.st_size > largest)
        return FAIL_TOO_LARGE(error, path, largest);
    for (int64_t capacity = 4096;; capacity = vxm_min(2 * capacity, largest + 1)) {
        char *grown = realloc(*bytes, (size_t)capacity + 1);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        *bytes = grown;
        const size_t before = *length;
        *length += fread(grown + before, 1, (size_t)capacity - before, file);
        if (ferror(file))
            return VXM_FAIL_SYSTEM(error, errno, "%s: cannot read", path);
        if (*length > (size_t)largest)
            return FAIL_TOO_LARGE(error, path, largest);
        /* An image that was named by mistake is not read to its end. */
        if (!is_utf16(grown, *length) && memchr(grown + before, 0, *length - before))
            return FAIL_NO_TEXT(error, path);
        if (*length < (size_t)capacity)
            return VXM_OK;
    }
}

static bool convert_from(const char *encoding, char **bytes, size_t *length)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t in_left = *length, out_left = 3 * *length;
    char *converted = malloc(out_left + 1), *in = *bytes, *out = converted;
    const bool done = converted && iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    iconv_close(converter);
    if (!done) {
        free(converted);
        return false;
    }
    free(*bytes);
    *bytes = converted;
    *length = (size_t)(out - converted);
    return true;
}

static bool is_utf8(const char *text)
{
    uint32_t code;
    for (int length; *text; text += length)
        if (!(length = vxm_utf8_decode(text, &code)))
            return false;
    return true;
}

static bool normalise(char **bytes, size_t length)
{
    if (is_utf16(*bytes, length) &&
        (!convert_from("UTF-16", bytes, &length) || memchr(*bytes, 0, length)))
        return false;
    (*bytes)[length] = '\0';
    /* What Notepad calls ANSI, and what Excel saves CSV in. */
    if (!is_utf8(*bytes))
        (void)convert_from("CP1252", bytes, &length);
    char *text = *bytes;
    size_t kept = 0;
    for (size_t i = length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0; i < length; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (i + 1 == length || text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\0';
    return true;
}

vxm_status vxm_read_text_up_to(const char *path, int64_t largest, char **text, vxm_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot open", path);
    char *bytes = NULL;
    size_t length = 0;
    vxm_status status = read_stream(file, path, largest, &bytes, &length, error);
    fclose(file);
    if (status == VXM_OK && !normalise(&bytes, length))
        status = FAIL_NO_TEXT(error, path);
    if (status == VXM_OK)
        *text = bytes;
    else
        free(bytes);
    return status;
}

vxm_status vxm_read_text_file(const char *path, char **text, vxm_error *error)
{
    return vxm_read_text_up_to(path, LARGEST_TEXT_FILE, text, error);
}
