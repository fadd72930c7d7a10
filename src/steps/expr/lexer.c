#include "steps/expr/lexer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

/* The bytes that a message quotes on each side of the column. */
enum { QUOTED_BYTES = 30 };

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

void vxm_set_column_message(vxm_error *error, const char *text, int at, const char *format, ...)
{
    char problem[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    int column = 1;
    for (int i = 0; i < at; i++)
        column += !continues_character(text[i]);
    int first = (int)vxm_max(at - QUOTED_BYTES, 0);
    int end = at + (int)strnlen(text + at, QUOTED_BYTES);
    while (first && continues_character(text[first]))
        first--;
    while (continues_character(text[end]) && end > at)
        end--;
    vxm_set_message(error, "column %d of '%s%.*s%s': %s", column, first ? "..." : "", end - first,
                    text + first, text[end] ? "..." : "", problem);
}

bool vxm_token_is(const char *text, const vxm_expr_token *token, const char *word)
{
    return strlen(word) == (size_t)token->length &&
           !memcmp(text + token->start, word, (size_t)token->length);
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Takes everything that looks like part of the number, so that 2a and 1.2.3 are refused whole. */
static vxm_status take_number(const char *text, vxm_expr_token *token, vxm_error *error)
{
    const char *start = text + token->start, *at = start;
    char digits[VXM_EXPR_MAX_BYTES + 1], *to = digits;
    for (; is_one_of(*at, LETTERS DIGITS ".") || (is_one_of(*at, "+-") && is_one_of(at[-1], "eE"));
         at++) {
        const bool groups = *at == '_' && is_one_of(at[-1], DIGITS) && is_one_of(at[1], DIGITS);
        if (!groups)
            *to++ = *at;
    }
    *to = '\0';
    token->kind = VXM_NUMBER_TOKEN;
    token->length = (int)(at - start);
    if (vxm_parse_number(digits, &token->number))
        return VXM_OK;
    return VXM_FAIL_AT_COLUMN(error, text, token->start,
                              "'%.*s' is not a decimal number that a float64 holds: write "
                              "numbers as in 2.5e-3, and products as in 2 * a",
                              (int)vxm_min(token->length, QUOTED_BYTES), start);
}

static void take_name(const char *text, vxm_expr_token *token)
{
    const char *start = text + token->start, *at = start + strspn(start, LETTERS DIGITS);
    token->length = (int)(at - start);
    if (vxm_token_is(text, token, "and") || vxm_token_is(text, token, "or") ||
        vxm_token_is(text, token, "not")) {
        token->kind = VXM_SYMBOL_TOKEN;
        return;
    }
    while (*at == '.' && is_one_of(at[1], LETTERS))
        at += 1 + strspn(at + 1, LETTERS DIGITS);
    token->kind = VXM_NAME_TOKEN;
    token->length = (int)(at - start);
}

static vxm_status refuse_character(const char *text, int at, vxm_error *error)
{
    static const struct {
        const char *characters, *advice;
    } mistakes[] = {{"&", "write 'and', as in a > 0 and a < 9"},
                    {"|", "write 'or', as in a < 0 or a > 9"},
                    {"^", "write ** for a power, or != for the exclusive or of masks"},
                    {"~!", "write 'not', as in not isnan(a)"},
                    {"=", "write == to compare, or 'as NAME' after the step to name its result"},
                    {"?", "write where(CONDITION, YES, NO)"},
                    {"[]", "group with ( ), and take part of an image with the step crop"}};
    for (size_t m = 0; m < VXM_COUNT_OF(mistakes); m++)
        if (is_one_of(text[at], mistakes[m].characters))
            return VXM_FAIL_AT_COLUMN(error, text, at, "there is no operator %c: %s", text[at],
                                      mistakes[m].advice);
    uint32_t code;
    const int length = vxm_utf8_decode(text + at, &code);
    if (!length)
        return VXM_FAIL_AT_COLUMN(error, text, at, "the text is not UTF-8");
    if (length == 1)
        return VXM_FAIL_AT_COLUMN(error, text, at, "unexpected '%c'", text[at]);
    return VXM_FAIL_AT_COLUMN(error, text, at,
                              "'%.*s' (U+%04X) is not ASCII: type it again plainly", length,
                              text + at, code);
}

vxm_status vxm_next_token(const char *text, vxm_expr_token *token, vxm_error *error)
{
    static const char *const symbols[] = {"**", "//", "<=", ">=", "==", "!=", "+", "-",
                                          "*",  "/",  "%",  "<",  ">",  "(",  ")", ","};
    const char *at = text + token->start + token->length;
    while (vxm_blank_length(at) || is_one_of(*at, "\r\n"))
        at += vxm_max((int64_t)vxm_blank_length(at), 1);
    *token = (vxm_expr_token){.kind = VXM_END_TOKEN, .start = (int)(at - text)};
    if (!*at)
        return VXM_OK;
    if (is_one_of(*at, DIGITS) || (*at == '.' && is_one_of(at[1], DIGITS)))
        return take_number(text, token, error);
    if (is_one_of(*at, LETTERS)) {
        take_name(text, token);
        return VXM_OK;
    }
    token->kind = VXM_SYMBOL_TOKEN;
    for (size_t s = 0; s < VXM_COUNT_OF(symbols); s++) {
        token->length = (int)strlen(symbols[s]);
        if (!strncmp(at, symbols[s], (size_t)token->length))
            return VXM_OK;
    }
    return refuse_character(text, token->start, error);
}
