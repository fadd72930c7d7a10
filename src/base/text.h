/* Strings, lists of them, numbers in any locale, and text files as people save them. */
#ifndef VXM_BASE_TEXT_H
#define VXM_BASE_TEXT_H

#include <stdbool.h>

#include "base/sizes.h"
#include "base/status.h"

/* A growing string; start from {0}. A failed allocation is reported once, by vxm_text_finish. */
typedef struct vxm_text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} vxm_text;

void vxm_text_add(vxm_text *text, const char *format, ...) VXM_PRINTF(2);
void vxm_text_append(vxm_text *text, const void *bytes, size_t count);
/* Hands the string to the caller, who frees it. */
vxm_status vxm_text_finish(vxm_text *text, char **string, vxm_error *error);

/* A growing list that owns its strings; start from {0}. */
typedef struct vxm_strings {
    char **items;
    size_t count;
    size_t capacity;
} vxm_strings;

vxm_status vxm_strings_add(vxm_strings *list, vxm_error *error, const char *format, ...)
    VXM_PRINTF(3);
void vxm_strings_clear(vxm_strings *list);

/* The length of the space, tab or no-break space that starts `text`, or 0. Text pasted from a web
 * page or a word processor has the last kind. */
size_t vxm_blank_length(const char *text);

/* Reads the decimal number (or inf, or nan) that starts `text`, and returns where it ends; NULL if
 * there is none or it overflows. The decimal mark is a point whatever the locale. */
const char *vxm_scan_number(const char *text, double *value);
/* The same for a whole string. */
bool vxm_parse_number(const char *text, double *value);
/* The shortest text that reads back as the same number, again with a point. */
vxm_string vxm_number_string(double value);
/* The shortest text that reads back as `value`, and as a float: 5.0, 0.1, 1e-07, -inf, nan. */
vxm_string vxm_real_string(double value);
vxm_string vxm_integer_string(int64_t value);
/* For a label: the shortest exact text, with an exponent only if that saves much, as in 2e+07. */
vxm_string vxm_short_string(double value);

/* `text` is in the encoding that `utf16` names, if a byte order mark has declared one. Otherwise it
 * has a terminator, and is UTF-8 (`decoded` is then NULL) or else Windows-1252, in which Excel
 * saves. The caller frees `decoded`, also after a failure. */
vxm_status vxm_decode_text(const char *name, const char *utf16, char *text, size_t length,
                           char **decoded, vxm_error *error);
/* Reads a file as UTF-8 with \n line ends, from UTF-8, UTF-16 or Windows-1252, with any BOM and
 * line ending. The caller frees the text. */
vxm_status vxm_read_text_file(const char *path, char **text, vxm_error *error);
/* The same with a limit of its own on the file's bytes. */
vxm_status vxm_read_text_up_to(const char *path, int64_t largest, char **text, vxm_error *error);

/* The length of the valid UTF-8 character at `text`, or 0. */
int vxm_utf8_decode(const char *text, uint32_t *code);
/* A copy with ? for each byte that is no UTF-8, as a file's name may have; NULL if memory is short.
 */
char *vxm_valid_utf8(const char *text);
/* For ASCII, whatever the host program's locale. */
static inline bool vxm_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool vxm_is_letter(char c)
{
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

static inline char vxm_folded(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool vxm_starts_with(const char *text, const char *start);
/* The length of the http://, https:// or s3:// that starts `text`, or 0. */
size_t vxm_url_scheme_length(const char *text);
/* Ignores case. */
bool vxm_ends_with(const char *text, const char *ending);

/* Whether two names are equal, ignoring case and taking _ for -. */
bool vxm_same_name(const char *a, const char *b);
/* The position of `word` in a NULL-terminated list of names, or -1. */
int vxm_find_name(const char *word, const char *const *names);
/* Fails with "unknown WHAT 'word'", and the nearest of the names or else all of them. */
void vxm_set_unknown_name(vxm_error *error, const char *what, const char *word,
                          const char *const *names);
#define VXM_FAIL_UNKNOWN(error, what, word, names) \
    (vxm_set_unknown_name(error, what, word, names), VXM_ERROR_ARGUMENT)

#endif
