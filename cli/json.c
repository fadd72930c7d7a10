#include "json.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

enum { LONGEST_CHARACTER = 4 };

/* The bytes in the character that starts `text`, as jansson judges them; 0 if it is not UTF-8. */
static size_t character_length(const char *text)
{
    for (size_t length = 1; length <= strnlen(text, LONGEST_CHARACTER); length++) {
        json_t *character = json_stringn(text, length);
        if (character) {
            json_decref(character);
            return length;
        }
    }
    return 0;
}

json_t *text_to_json(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;

    char *mended = allocated(calloc(strlen(text) + 1, strlen(replacement))), *end = mended;
    while (*text) {
        const size_t length = character_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    value = json_string(mended);
    free(mended);
    return value;
}

void print_json(json_t *value, FILE *file)
{
    /* With all 17 digits, 0.4 would be printed as 0.40000000000000002. */
    json_dumpf(allocated(value), file, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    fputc('\n', file);
    json_decref(value);
}
