#include "io/layout/name_pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/deferred_error.h"
#include "io/storage/storage.h"

enum { WIDEST_FIELD = 20 };

static const char digits[] = "0123456789";

/* Reads {z}, {z:d}, {z:04} or {z:04d} and returns its end; NULL for anything else. */
static const char *scan_field(const char *at, vxm_name_field *field)
{
    *field = (vxm_name_field){.letter = (char)(at[1] | ' '), .width = 1};
    if (!at[1] || !strchr("ptczyPTCZY", at[1]))
        return NULL;
    at += 2;
    if (*at == ':') {
        if (*++at == '0') {
            const long width = strtol(at, NULL, 10);
            if (width > WIDEST_FIELD)
                return NULL;
            field->width = (int)vxm_max(1, width);
            at += strspn(at, digits);
        }
        at += *at == 'd';
    }
    return *at == '}' ? at + 1 : NULL;
}

/* Adds the text up to the next field or the end, and moves there. */
static vxm_status scan_text(const char **at, vxm_strings *texts, vxm_error *error)
{
    VXM_TRY(vxm_strings_add(texts, error, "%s", *at));
    char *to = texts->items[texts->count - 1];
    const char *from = *at;
    while (*from && (*from != '{' || from[1] == '{')) {
        *to++ = *from;
        from += (*from == '{' || *from == '}') && from[1] == *from ? 2 : 1;
    }
    *to = '\0';
    *at = from;
    return VXM_OK;
}

vxm_status vxm_name_pattern_parse(const char *path, vxm_name_pattern *pattern, vxm_error *error)
{
    *pattern = (vxm_name_pattern){0};
    for (const char *at = path;;) {
        VXM_TRY(scan_text(&at, &pattern->texts, error));
        if (!*at)
            return VXM_OK;
        if (pattern->field_count == VXM_MAX_FIELDS)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: too many fields: use at most %d", path,
                            VXM_MAX_FIELDS);
        const char *end = scan_field(at, &pattern->fields[pattern->field_count]);
        if (!end)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: unknown field '%.*s': use {p}, {t}, {c}, {z} or {y}, padded as in "
                            "{z:04d}, or {{ for a brace",
                            path, (int)strcspn(at, "}") + 1, at);
        const char *before = pattern->texts.items[pattern->field_count];
        if (pattern->field_count++ && !before[strspn(before, digits)])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s: two fields run together, so names could collide: put _ or a "
                            "letter between them",
                            path);
        at = end;
    }
}

vxm_status vxm_fill_result_name(const char *path, const char *name, char **filled, vxm_error *error)
{
    static const char field[] = "{name}";
    vxm_text text = {0};
    bool found = false;
    for (const char *at = path; *at;) {
        const bool is_field = !strncmp(at, field, strlen(field));
        const int length = is_field ? (int)strlen(field) : strncmp(at, "{{", 2) ? 1 : 2;
        vxm_text_add(&text, "%.*s", is_field ? (int)strlen(name) : length, is_field ? name : at);
        found |= is_field;
        at += length;
    }
    *filled = NULL;
    if (found)
        return vxm_text_finish(&text, filled, error);
    free(text.data);
    return VXM_OK;
}

vxm_path vxm_name_pattern_fill(const vxm_name_pattern *pattern, const int64_t *numbers)
{
    vxm_path name;
    size_t length = (size_t)snprintf(name.text, sizeof name.text, "%s", pattern->texts.items[0]);
    for (int f = 0; f < pattern->field_count && length < sizeof name.text; f++)
        length += (size_t)snprintf(name.text + length, sizeof name.text - length, "%0*lld%s",
                                   pattern->fields[f].width, (long long)numbers[f],
                                   pattern->texts.items[f + 1]);
    if (length >= sizeof name.text)
        *name.text = '\0';
    return name;
}

/* Returns the end of `text` in `name`, or NULL. glob may give one slash for several. */
static const char *skip_text(const char *name, const char *text)
{
    while (*text) {
        if (*name != *text)
            return NULL;
        name += *name == '/' ? strspn(name, "/") : 1;
        text += *text == '/' ? strspn(text, "/") : 1;
    }
    return name;
}

static bool could_give(const vxm_name_pattern *pattern, const char *name, int64_t *numbers)
{
    name = skip_text(name, pattern->texts.items[0]);
    for (int f = 0; f < pattern->field_count && name; f++) {
        const char *after = pattern->texts.items[f + 1];
        const int64_t width = pattern->fields[f].width;
        const int64_t length = (int64_t)strspn(name, digits) - (int64_t)strspn(after, digits);
        if (length < width || (length > width && *name == '0') || length > WIDEST_FIELD)
            return false;
        char number[WIDEST_FIELD + 1] = {0};
        memcpy(number, name, (size_t)length);
        numbers[f] = strtoll(number, NULL, 10);
        for (int earlier = 0; earlier < f; earlier++)
            if (pattern->fields[earlier].letter == pattern->fields[f].letter &&
                numbers[earlier] != numbers[f])
                return false;
        name = skip_text(name + length, after);
    }
    return name && !*name;
}

/* The first number that no earlier series can have reached. `seen` has room for one a path. */
static int64_t end_of_numbers(const vxm_name_pattern *pattern, int field, const vxm_strings *found,
                              bool *seen)
{
    int64_t padded = 1, numbers[VXM_MAX_FIELDS];
    for (int i = 0; i < pattern->fields[field].width; i++)
        padded = vxm_size_mul(padded, 10);
    const int64_t last = vxm_max(padded, pattern->fields[field].count) - 1;
    memset(seen, 0, found->count + 1);
    for (size_t i = 0; i < found->count; i++)
        if (could_give(pattern, found->items[i], numbers) && numbers[field] >= last &&
            numbers[field] - last < (int64_t)found->count)
            seen[numbers[field] - last] = true;
    int64_t run = 0;
    while (seen[run])
        run++;
    return vxm_size_add(last, vxm_max(run, 1));
}

static vxm_status add_frames(const vxm_name_pattern *pattern, const vxm_strings *found,
                             vxm_strings *paths, vxm_error *error)
{
    int64_t ends[VXM_MAX_FIELDS], numbers[VXM_MAX_FIELDS];
    bool *seen = malloc(found->count + 1);
    if (!seen)
        return VXM_FAIL_MEMORY(error);
    for (int f = 0; f < pattern->field_count; f++)
        ends[f] = end_of_numbers(pattern, f, found, seen);
    free(seen);
    for (size_t i = 0; i < found->count; i++) {
        bool is_frame = could_give(pattern, found->items[i], numbers);
        for (int f = 0; f < pattern->field_count && is_frame; f++)
            is_frame = numbers[f] < ends[f];
        if (is_frame)
            VXM_TRY(vxm_strings_add(paths, error, "%s", found->items[i]));
    }
    return VXM_OK;
}

vxm_status vxm_name_pattern_find(const vxm_name_pattern *pattern, vxm_strings *paths,
                                 vxm_error *error)
{
    vxm_text text = {0};
    for (int f = 0; f <= pattern->field_count; f++) {
        vxm_text_add(&text, "%s", f ? "[0-9]*" : "");
        for (const char *c = pattern->texts.items[f]; *c; c++)
            vxm_text_add(&text, "%s%c", strchr("*?[]\\", *c) ? "\\" : "", *c);
    }
    char *wildcards = NULL;
    VXM_TRY(vxm_text_finish(&text, &wildcards, error));
    vxm_strings found = {0};
    vxm_status status = vxm_glob(wildcards, false, &found, error);
    if (status == VXM_OK)
        status = add_frames(pattern, &found, paths, error);
    vxm_strings_clear(&found);
    free(wildcards);
    return status;
}
