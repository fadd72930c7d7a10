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

/* Reads to the end rather than by size, so that pipes work. Adds a terminator. */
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
        grown[*length] = '\0';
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

static bool is_utf8(const char *text)
{
    uint32_t code;
    for (int length; *text; text += length)
        if (!(length = (unsigned char)*text < 0x80 ? 1 : vxm_utf8_decode(text, &code)))
            return false;
    return true;
}

vxm_status vxm_decode_text(const char *name, const char *utf16, char *text, size_t length,
                           char **decoded, vxm_error *error)
{
    *decoded = NULL;
    if (!utf16 && is_utf8(text))
        return VXM_OK;
    iconv_t converter = iconv_open("UTF-8", utf16 ? utf16 : "CP1252");
    if ((intptr_t)converter == -1)
        return VXM_FAIL_SYSTEM(error, errno, "%s: cannot convert to UTF-8", name);
    size_t room = 3 * length;
    char *end = *decoded = calloc(room + 1, 1);
    const bool done = end && iconv(converter, &text, &length, &end, &room) != (size_t)-1 &&
                      end == *decoded + strlen(*decoded);
    iconv_close(converter);
    return done ? VXM_OK : end ? FAIL_NO_TEXT(error, name) : VXM_FAIL_MEMORY(error);
}

/* Drops the byte order mark, and ends all lines with \n. */
static void normalise(char *text)
{
    for (const char *from = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3); *from; from++)
        if (*from != '\r' || from[1] != '\n')
            *text++ = (char)(*from == '\r' ? '\n' : *from);
    *text = '\0';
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
    char *decoded = NULL;
    if (status == VXM_OK)
        status = vxm_decode_text(path, is_utf16(bytes, length) ? "UTF-16" : NULL, bytes, length,
                                 &decoded, error);
    if (decoded) {
        free(bytes);
        bytes = decoded;
    }
    if (status == VXM_OK)
        normalise(*text = bytes);
    else
        free(bytes);
    return status;
}

vxm_status vxm_read_text_file(const char *path, char **text, vxm_error *error)
{
    return vxm_read_text_up_to(path, LARGEST_TEXT_FILE, text, error);
}
