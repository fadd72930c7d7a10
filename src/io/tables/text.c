#include "io/tables/text.h"

#include <string.h>

#include "base/sizes.h"

static const char ellipsis[] = "...";

double vxm_text_width(const char *text, double size)
{
    double ems = 0;
    /* From the lead byte 0xe3 on, characters are those of East Asia, which are square. */
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if ((*at & 0xc0) != 0x80)
            ems += *at >= 0xe3 || strchr("mwMW", *at) ? 1
                   : strchr(" .,:/-()fijlt", *at)     ? 0.36
                                                      : 0.64;
    return ems * size;
}

/* The length of the character that starts `text`, or 0 if it is invalid or XML forbids it. */
static size_t printable_length(const char *text)
{
    uint32_t code;
    const int length = vxm_utf8_decode(text, &code);
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code | 1) == 0xffff ? 0 : (size_t)length;
}

vxm_string vxm_fit_title(const char *text, double size, double room)
{
    vxm_string title = {""};
    const char *end = text + strlen(text);
    for (const char *start = text; start < end;
         start += vxm_max(1, (int64_t)printable_length(start))) {
        if ((size_t)(end - start) + sizeof ellipsis > sizeof title.text)
            continue;
        memcpy(stpcpy(title.text, start == text ? "" : ellipsis), start, (size_t)(end - start) + 1);
        for (char *at = title.text; *at; at += printable_length(at))
            if (!printable_length(at))
                *at = '?';
        if (vxm_text_width(title.text, size) <= room)
            break;
    }
    return title;
}
