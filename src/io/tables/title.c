#include "io/tables/title.h"

#include <stdbool.h>
#include <string.h>

#include "io/tables/font.h"

static const char ellipsis[] = "...";

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The length of the character that starts `text`, or 0 if it is invalid or XML forbids it. */
static size_t printable_length(const char *text)
{
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    const unsigned char lead = (unsigned char)*text;
    if (lead < 0xc0 || lead >= 0xf8)
        return lead >= ' ' && lead <= '~';
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!continues_character(text[i]))
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    const bool is_reserved = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
    return code >= lowest[length] && code <= 0x10ffff && !is_reserved ? length : 0;
}

static const char *next_character(const char *text)
{
    const size_t length = printable_length(text);
    return text + (length ? length : 1);
}

static void copy_printable(char *to, const char *from)
{
    for (; *from; from = next_character(from)) {
        const size_t length = printable_length(from);
        to = length ? mempcpy(to, from, length) : mempcpy(to, "?", 1);
    }
    *to = '\0';
}

vxm_string vxm_fit_title(const char *text, double size, double room)
{
    vxm_string title = {""};
    const char *end = text + strlen(text);
    for (const char *start = text; start < end; start = next_character(start)) {
        if ((size_t)(end - start) + sizeof ellipsis > sizeof title.text)
            continue;
        copy_printable(stpcpy(title.text, start == text ? "" : ellipsis), start);
        if (vxm_text_width(title.text, size) <= room)
            break;
    }
    return title;
}
