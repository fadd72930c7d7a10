#include "io/formats/series/name_numbers.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/formats/registry.h"

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92"

static long double append_digits(long double value, const char *digits, size_t count)
{
    for (size_t i = 0; i < count; i++)
        value = 10 * value + (digits[i] - '0');
    return value;
}

/* Whether `at` starts the decimals of the `digits` before it. In 2024.01.05 no point is a decimal
 * mark. */
static bool starts_decimals(const char *name, const char *digits, const char *at)
{
    if (!*at || !strchr(".,p", *at) || !vxm_is_digit(at[1]))
        return false;
    const char *after = at + 1 + strspn(at + 1, DIGITS);
    return !(after[0] == *at && vxm_is_digit(after[1])) &&
           !(digits - name >= 2 && digits[-1] == *at && vxm_is_digit(digits[-2]));
}

/* The length of the exponent at `at`, or 0. In s1e2, which is `labelled`, the e names a counter. */
static size_t exponent_length(const char *at, bool labelled)
{
    if (vxm_folded(*at) != 'e')
        return 0;
    const bool has_sign = at[1] == '-' || at[1] == '+';
    const size_t digits = strspn(at + 1 + has_sign, DIGITS);
    return digits && digits <= 3 && (has_sign || !labelled) ? 1 + has_sign + digits : 0;
}

/* Reads the number that starts at `name[start]`, if one does. Its sign is settled later. */
static bool scan_number(const char *name, int start, vxm_name_number *number)
{
    const char *at = name + start;
    *number = (vxm_name_number){.start = start, .may_be_signed = !start || strchr("_= /", at[-1])};
    for (; *at == '-' || *at == '+'; at++)
        number->dashes += *at == '-';
    if (!strncmp(at, MINUS_SIGN, strlen(MINUS_SIGN))) {
        at += strlen(MINUS_SIGN);
        number->dashes++;
        number->may_be_signed = true;
    }
    const char *digits = at;
    const size_t count = strspn(digits, DIGITS);
    /* bc writes a half as .5. In f.5 or f..5, the point is a separator. */
    const bool is_bare_fraction = *at == '.' && (at > name + start || number->may_be_signed) &&
                                  starts_decimals(name, digits, at);
    if (!count && !is_bare_fraction)
        return false;
    at += count;
    const bool padded = count > 1 && *digits == '0';
    const bool labelled = digits > name && vxm_is_letter(digits[-1]) &&
                          (digits - name < 2 || !vxm_is_letter(digits[-2]));
    number->digits = (uint8_t)vxm_min((int64_t)count, UINT8_MAX);
    number->value = append_digits(0, digits, count);
    long power = 0;
    if (starts_decimals(name, digits, at)) {
        const size_t decimals = strspn(at + 1, DIGITS);
        number->may_be_a_pair = padded || (labelled && *at == 'p');
        number->decimals = (uint8_t)vxm_min((int64_t)decimals, UINT8_MAX);
        number->fraction = (uint32_t)append_digits(0, at + 1, decimals < 9 ? decimals : 9);
        number->value = append_digits(number->value, at + 1, decimals);
        power = -(long)decimals;
        at += 1 + decimals;
    }
    const size_t exponent = padded ? 0 : exponent_length(at, labelled);
    number->has_exponent = exponent > 0;
    power += exponent ? strtol(at + 1, NULL, 10) : 0;
    /* Dividing by an exact power of ten gives 0.5 and 0.50 the same value. */
    if (power)
        number->value = power < 0 ? number->value / powl(10, (long double)-power)
                                  : number->value * powl(10, (long double)power);
    number->end = (int32_t)(at + exponent - name);
    return true;
}

/* Where a known extension starts and ends, so that f_1.tif and f_2.TIFF have the same words. */
static void find_extension(const char *name, int *start, int *end)
{
    const char *part = strstr(name, "::");
    *start = *end = (int)(part ? (size_t)(part - name) : strlen(name));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", *end, name);
    const vxm_format *format = vxm_format_of_name(path);
    for (int e = 0; format && format->extensions[e]; e++)
        if (vxm_ends_with(path, format->extensions[e]))
            *start = *end - (int)strlen(format->extensions[e]);
}

/* Returns the end of the words that it wrote. */
static char *take_apart(vxm_numbered_name *parsed, int folder_length, char *words)
{
    const char *name = parsed->name;
    int extension, extension_end;
    find_extension(name, &extension, &extension_end);
    parsed->words = words;
    /* The number that vxm_url_admit may put before a host is no part of the name. */
    const char *sign = memchr(name, '@', vxm_url_root_length(name));
    for (int at = (int)vxm_max(folder_length,
                               sign ? sign + 1 - name : (int64_t)vxm_url_scheme_length(name));
         name[at];) {
        vxm_name_number number;
        if (at >= extension && at < extension_end) {
            at = extension_end;
        } else if (scan_number(name, at, &number)) {
            parsed->numbers[parsed->count++] = number;
            *words++ = VXM_NUMBER_MARK;
            at = number.end;
        } else {
            *words++ = vxm_folded(name[at++]);
        }
    }
    *words = '\0';
    return words + 1;
}

static int common_folder_length(char *const *names, size_t count)
{
    const char *part = strstr(names[0], "::");
    size_t length = part ? (size_t)(part - names[0]) : strlen(names[0]);
    for (size_t i = 1; i < count; i++)
        while (strncmp(names[0], names[i], length) != 0)
            length--;
    while (length && names[0][length - 1] != '/')
        length--;
    return (int)length;
}

static int compare_words(const void *left, const void *right)
{
    const vxm_numbered_name *a = left, *b = right;
    return strcmp(a->words, b->words);
}

static int compare_numbers(const void *left, const void *right)
{
    const vxm_numbered_name *a = left, *b = right;
    for (int column = 0; column < a->count; column++)
        if (a->numbers[column].value != b->numbers[column].value)
            return a->numbers[column].value < b->numbers[column].value ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* A dash that every name has is a separator, as in img-1, unless it stands where none is needed. */
static void settle_signs(vxm_name_group group, int column)
{
    int64_t fewest = UINT8_MAX, most = 0;
    for (size_t i = 0; i < group.count; i++) {
        fewest = vxm_min(fewest, group.names[i].numbers[column].dashes);
        most = vxm_max(most, group.names[i].numbers[column].dashes);
    }
    for (size_t i = 0; i < group.count; i++) {
        vxm_name_number *number = &group.names[i].numbers[column];
        if (fewest < most ? number->dashes > fewest : number->dashes && number->may_be_signed)
            number->value = -number->value;
    }
}

static bool is_evenly_spaced(vxm_name_group group, int column)
{
    if (group.count < 3)
        return false;
    const long double step =
        group.names[1].numbers[column].value - group.names[0].numbers[column].value;
    for (size_t i = 2; i < group.count; i++)
        if (!(fabsl(group.names[i].numbers[column].value -
                    group.names[i - 1].numbers[column].value - step) < 1e-6L * step))
            return false;
    return true;
}

bool vxm_column_is_doubtful(vxm_name_group group, int column)
{
    bool widths_differ = false, ends_in_zero = false, is_fraction = false, all_halves = true;
    for (size_t i = 0; i < group.count; i++) {
        const vxm_name_number *number = &group.names[i].numbers[column];
        if (number->value < 0 || number->has_exponent)
            return false;
        widths_differ |= number->decimals != group.names[0].numbers[column].decimals;
        /* No counter is left out, is padded in some names only (0.05, 0.1), or starts this high. */
        is_fraction |= !number->decimals || number->decimals > 4 ||
                       (number->decimals > 1 && number->fraction < pow(10, number->decimals - 1));
        if (number->decimals > 1 && number->decimals <= 4) {
            ends_in_zero |= number->fraction % 10 == 0;
            all_halves &= number->fraction % 10 == 5;
        }
    }
    /* A program that writes as few decimals as it needs never writes 1.10. */
    return widths_differ &&
           (ends_in_zero || !(is_fraction || all_halves || is_evenly_spaced(group, column)));
}

long double vxm_value_as_pair(const vxm_name_number *number)
{
    return floorl(number->value) + number->fraction / 1e9L;
}

/* Returns whether the column is two counters after all, and has been given their values. */
static bool settle_pairs(vxm_name_group group, int column)
{
    for (size_t i = 0; i < group.count; i++)
        if (!group.names[i].numbers[column].may_be_a_pair)
            return false;
    if (!vxm_column_is_doubtful(group, column))
        return false;
    for (size_t i = 0; i < group.count; i++)
        group.names[i].numbers[column].value = vxm_value_as_pair(&group.names[i].numbers[column]);
    return true;
}

static void sort_group(vxm_name_group group)
{
    for (int column = 0; column < group.names->count; column++)
        settle_signs(group, column);
    qsort(group.names, group.count, sizeof *group.names, compare_numbers);
    bool has_pairs = false;
    for (int column = 0; column < group.names->count; column++)
        has_pairs |= settle_pairs(group, column);
    if (has_pairs)
        qsort(group.names, group.count, sizeof *group.names, compare_numbers);
}

vxm_status vxm_numbering_read(char *const *names, size_t count, vxm_numbering *numbering,
                              vxm_error *error)
{
    const int folder_length = common_folder_length(names, count);
    size_t bytes = count, runs_of_digits = 0;
    for (size_t i = 0; i < count; i++)
        for (const char *at = names[i] + folder_length; *at; at++, bytes++)
            runs_of_digits += vxm_is_digit(at[0]) && !vxm_is_digit(at[1]);
    *numbering = (vxm_numbering){.names = calloc(count + 1, sizeof *numbering->names),
                                 .count = count,
                                 .folder_length = folder_length,
                                 .words = malloc(bytes + 1),
                                 .numbers = calloc(runs_of_digits + 1, sizeof(vxm_name_number))};
    if (!numbering->names || !numbering->words || !numbering->numbers)
        return VXM_FAIL_MEMORY(error);
    char *words = numbering->words;
    vxm_name_number *numbers = numbering->numbers;
    for (size_t i = 0; i < count; i++) {
        numbering->names[i] = (vxm_numbered_name){.name = names[i], .numbers = numbers};
        words = take_apart(&numbering->names[i], folder_length, words);
        numbers += numbering->names[i].count;
    }
    qsort(numbering->names, count, sizeof *numbering->names, compare_words);
    for (size_t first = 0; first < count;) {
        const vxm_name_group group = vxm_group_at(numbering, first);
        sort_group(group);
        first += group.count;
    }
    return VXM_OK;
}

void vxm_numbering_clear(vxm_numbering *numbering)
{
    free(numbering->names);
    free(numbering->words);
    free(numbering->numbers);
}

vxm_name_group vxm_group_at(const vxm_numbering *numbering, size_t first)
{
    vxm_name_group group = {numbering->names + first, 1};
    while (first + group.count < numbering->count &&
           !compare_words(group.names, group.names + group.count))
        group.count++;
    return group;
}

bool vxm_column_varies(vxm_name_group group, int column)
{
    for (size_t i = 1; i < group.count; i++)
        if (group.names[i].numbers[column].value != group.names[0].numbers[column].value)
            return true;
    return false;
}

/* Whether `bare` is the group's name without the number in `column` and the punctuation round it.
 */
static bool lacks_only(const vxm_numbered_name *bare, vxm_name_group group, int column)
{
    static const char punctuation[] = " _.@#()[]";
    const vxm_numbered_name *full = group.names;
    for (int other = 0; other < full->count; other++)
        if (other != column &&
            (vxm_column_varies(group, other) ||
             full->numbers[other].value != bare->numbers[other - (other > column)].value))
            return false;
    const char *mark = strchr(full->words, VXM_NUMBER_MARK);
    for (int skipped = 0; skipped < column; skipped++)
        mark = strchr(mark + 1, VXM_NUMBER_MARK);
    size_t before = (size_t)(mark - full->words);
    while (before && strchr(punctuation, full->words[before - 1]))
        before--;
    const char *after = mark + 1 + strspn(mark + 1, punctuation);
    return !strncmp(bare->words, full->words, before) &&
           !strcmp(bare->words + before + strspn(bare->words + before, punctuation), after);
}

const vxm_numbered_name *vxm_unnumbered_name(const vxm_numbering *numbering)
{
    const vxm_name_group first = vxm_group_at(numbering, 0);
    if (first.count == numbering->count)
        return NULL;
    const vxm_name_group second = vxm_group_at(numbering, first.count);
    const bool first_is_bare = first.names->count < second.names->count;
    const vxm_name_group bare = first_is_bare ? first : second,
                         numbered = first_is_bare ? second : first;
    if (numbered.count + 1 != numbering->count || bare.names->count + 1 != numbered.names->count)
        return NULL;
    for (int column = 0; column < numbered.names->count; column++)
        if (lacks_only(bare.names, numbered, column))
            return bare.names;
    return NULL;
}
