#include "base/text.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Returns where `count` more bytes and a terminator go, or NULL. */
static char *extend(vxm_text *text, size_t count)
{
    const size_t needed = text->length + count + 1;
    if (!text->failed && needed > text->capacity) {
        char *grown = realloc(text->data, 2 * needed);
        text->failed = !grown;
        if (grown) {
            text->data = grown;
            text->capacity = 2 * needed;
        }
    }
    if (text->failed)
        return NULL;
    text->length += count;
    text->data[text->length] = '\0';
    return text->data + text->length - count;
}

void vxm_text_append(vxm_text *text, const void *bytes, size_t count)
{
    char *end = extend(text, count);
    if (end)
        memcpy(end, bytes, count);
}

void vxm_text_add(vxm_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    text->failed |= length < 0;
    char *end = extend(text, (size_t)length);
    va_start(arguments, format);
    if (end)
        vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

vxm_status vxm_text_finish(vxm_text *text, char **string, vxm_error *error)
{
    vxm_text_add(text, "%s", "");
    const vxm_text done = *text;
    *text = (vxm_text){0};
    if (done.failed) {
        free(done.data);
        return VXM_FAIL_MEMORY(error);
    }
    *string = done.data;
    return VXM_OK;
}

vxm_status vxm_strings_add(vxm_strings *list, vxm_error *error, const char *format, ...)
{
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 8;
        char **grown = realloc(list->items, capacity * sizeof *grown);
        if (!grown)
            return VXM_FAIL_MEMORY(error);
        list->items = grown;
        list->capacity = capacity;
    }
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&list->items[list->count], format, arguments);
    va_end(arguments);
    if (length < 0)
        return VXM_FAIL_MEMORY(error);
    list->count++;
    return VXM_OK;
}

void vxm_strings_clear(vxm_strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (vxm_strings){0};
}

size_t vxm_blank_length(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

/* A host program may have chosen a locale with a decimal comma. */
static locale_t enter_c_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t previous)
{
    if (previous)
        freelocale(uselocale(previous));
}

const char *vxm_scan_number(const char *text, double *value)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if ((unsigned char)*text <= ' ' || (digits[0] == '0' && (digits[1] | ' ') == 'x'))
        return NULL;
    locale_t previous = enter_c_locale();
    char *end;
    errno = 0;
    *value = strtod(text, &end);
    const bool overflowed = errno == ERANGE && isinf(*value);
    leave_c_locale(previous);
    return end == text || overflowed ? NULL : end;
}

bool vxm_parse_number(const char *text, double *value)
{
    const char *end = vxm_scan_number(text, value);
    return end && !*end;
}

vxm_string vxm_number_string(double value)
{
    vxm_string words;
    locale_t previous = enter_c_locale();
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(words.text, sizeof words.text, "%.*g", digits, value);
        if (strtod(words.text, NULL) == value)
            break;
    }
    leave_c_locale(previous);
    return words;
}

int vxm_utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char lead = (unsigned char)*text;
    const int length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    *code = length == 1 ? lead : lead & (0xffu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    const bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

char *vxm_valid_utf8(const char *text)
{
    char *valid = strdup(text);
    for (char *at = valid; at && *at;) {
        uint32_t code;
        const int length = vxm_utf8_decode(at, &code);
        if (!length)
            *at = '?';
        at += length;
    }
    return valid;
}

bool vxm_starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

bool vxm_ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) &&
           !strcasecmp(text + strlen(text) - strlen(ending), ending);
}
