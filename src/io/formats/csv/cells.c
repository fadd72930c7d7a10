#include "io/formats/csv/cells.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/formats/csv/csv_text.h"
#include "io/meta/units.h"

/* A quote that is never closed would otherwise draw the rest of the file into memory. */
#define LONGEST_QUOTE VXM_MIB

static bool has_lower_case(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (text[i] >= 'a' && text[i] <= 'z')
            return true;
    return false;
}

static size_t blanks_at(const char *text, char separator)
{
    size_t length = 0;
    while (text[length] != separator && vxm_blank_length(text + length))
        length += vxm_blank_length(text + length);
    return length;
}

vxm_line_kind vxm_csv_line_kind(const char *line, char separator, bool is_above_table)
{
    const char *start = line + blanks_at(line, '\0');
    if (!*start && !(separator == '\t' && strchr(line, '\t')))
        return VXM_BLANK_LINE;
    if (!line[strspn(line, " \t,;\"")])
        return VXM_EMPTY_ROW;
    /* A spreadsheet's errors start with # too, in capitals and in the user's language: #N/A, #N/D,
     * #WERT!. So a comment needs a blank after the #, or small letters and a place at the top. */
    const bool is_comment =
        *start == '#' && (!start[1] || start[1] == ' ' ||
                          (is_above_table && has_lower_case(start, strcspn(start, ",;\t"))));
    return is_comment ? VXM_COMMENT : VXM_ROW;
}

char vxm_csv_separator_of(const char *line)
{
    bool quoted = false, commas = false;
    for (const char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (!quoted && (*at == ';' || *at == '\t'))
            return *at;
        commas |= !quoted && *at == ',';
    }
    return commas ? ',' : ' ';
}

/* The quote that closes a cell, in which "" stands for one quote; NULL if `text` has none. */
static const char *closing_quote(const char *text)
{
    while ((text = strchr(text, '"')) && text[1] == '"')
        text += 2;
    return text;
}

static const char *separators_for(char separator, char *room)
{
    room[0] = separator;
    room[1] = '\0';
    return !separator ? ",;\t" : separator == ' ' ? " \t" : room;
}

vxm_status vxm_csv_complete_row(vxm_lines *lines, char separator, vxm_error *error)
{
    if (!memchr(lines->line.data, '"', lines->line.length))
        return VXM_OK;
    char room[2];
    const char *separators = separators_for(separator, room);
    const size_t first_length = lines->line.length;
    const int64_t first_line = lines->next.number;
    for (size_t at = 0; at < lines->line.length;
         at += strcspn(lines->line.data + at, separators) + 1) {
        at += blanks_at(lines->line.data + at, separator == ' ' ? '\0' : separator);
        if (lines->line.data[at] != '"')
            continue;
        const char *end = closing_quote(lines->line.data + at + 1);
        while (!end) {
            bool found;
            at = lines->line.length;
            VXM_TRY(vxm_lines_read(lines, true, &found, error));
            if (!found || lines->line.length > first_length + LONGEST_QUOTE)
                return VXM_FAIL(
                    error, VXM_ERROR_IO,
                    "%s: line %lld opens a quote that is not closed: close or remove it",
                    lines->file->name, (long long)first_line);
            end = closing_quote(lines->line.data + at);
        }
        at = (size_t)(end - lines->line.data);
    }
    return VXM_OK;
}

bool vxm_csv_ends_open(const char *row, char separator)
{
    const char *last = separator == ' ' ? NULL : strrchr(row, separator);
    return last && !last[1 + blanks_at(last + 1, '\0')];
}

/* The length of a unit in brackets at the text's start, with one blank before it; else 0. */
static size_t bracket_length(const char *text)
{
    if (*text != ' ' || (text[1] != '(' && text[1] != '['))
        return 0;
    const char *end = strchr(text, text[1] == '(' ? ')' : ']');
    return end && strchr(" \t", end[1]) ? (size_t)(end + 1 - text) : 0;
}

char *vxm_csv_next_cell(char **rest, char separator)
{
    char *cell = *rest + blanks_at(*rest, separator == ' ' ? '\0' : separator);
    char *from = cell, *to = cell, room[2];
    const char *quote = *cell == '"' ? closing_quote(cell + 1) : NULL;
    if (quote) {
        for (from++; from < quote; from += *from == '"' ? 2 : 1)
            *to++ = *from;
        from++;
    }
    size_t length = strcspn(from, separators_for(separator, room));
    /* Where blanks part the cells, Field (mT) is still one. */
    if (vxm_is_letter(*from))
        length += bracket_length(from + length);
    char *end = from + length;
    const bool is_last =
        !*end || !end[1 + blanks_at(end + 1, separator == '\t' ? separator : '\0')];
    *rest = is_last ? NULL : end + 1;
    while (length && (from[length - 1] == ' ' || from[length - 1] == '\t'))
        length--;
    if (quote)
        memmove(to, from, length);
    to[length] = '\0';
    return cell;
}

/* Word processors and some locales write U+2212 or an en dash for the minus sign. */
char *vxm_csv_plain_minus(char *cell, vxm_string *room)
{
    if (!strchr(cell, '\xe2') || strlen(cell) >= sizeof room->text)
        return cell;
    char *to = room->text;
    while (*cell) {
        const bool is_minus =
            !strncmp(cell, "\xe2\x88\x92", 3) || !strncmp(cell, "\xe2\x80\x93", 3);
        *to++ = (char)(is_minus ? '-' : *cell);
        cell += is_minus ? 3 : 1;
    }
    *to = '\0';
    return room->text;
}

bool vxm_csv_number(char *cell, double *value)
{
    char *comma = strchr(cell, ',');
    if (comma)
        *comma = '.';
    const bool done = vxm_parse_number(cell, value);
    if (comma)
        *comma = ',';
    return done;
}

bool vxm_csv_integer(const char *cell, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(cell, &end, 10);
    return strspn(cell + (*cell == '-'), VXM_DIGITS) && !*end && !errno;
}

bool vxm_csv_is_missing(const char *cell)
{
    return !*cell || !strcmp(cell, "NA") || !strcasecmp(cell, "N/A") || !strcmp(cell, "#N/A");
}

bool vxm_csv_is_name(const char *cell)
{
    static const char *const missing[] = {"na",   "n/a", "n.a.", "<na>",  "nd",   "n/d",
                                          "n.d.", "nv",  "k.a.", "null",  "none", "missing",
                                          "nil",  "nat", "true", "false", NULL};
    if (vxm_find_name(cell, missing) >= 0 || !strncmp(cell, "Err:", 4) ||
        (strchr(cell, '#') && !has_lower_case(cell, strlen(cell))) ||
        (strpbrk(cell, VXM_DIGITS) && !strchr("eEdD", *cell) &&
         !cell[strspn(cell, VXM_DIGITS "+-.,eEdD")]))
        return false;
    /* In UTF-8, the letters of other scripts start with these bytes; signs and blanks do not. */
    for (const unsigned char *at = (const unsigned char *)cell; *at; at++)
        if (vxm_is_letter((char)*at) || (*at >= 0xc3 && *at <= 0xed && *at != 0xe2))
            return true;
    return false;
}

bool vxm_csv_is_unit(const char *cell)
{
    if (*cell != '(' && *cell != '[')
        return vxm_is_common_unit(cell) && !vxm_csv_is_missing(cell);
    vxm_string inside;
    snprintf(inside.text, sizeof inside.text, "%.*s", (int)strcspn(cell + 1, ")]"), cell + 1);
    /* Accountants write a negative number so, and C a missing text. */
    return !vxm_csv_number(inside.text, &(double){0}) && strcasecmp(inside.text, "null") != 0;
}

const char *vxm_csv_text(const char *cell)
{
    return cell + (*cell == '\'' && vxm_starts_formula(cell));
}
