/* The numbers in file names: their order, and gaps in them. */
#include <stdlib.h>
#include <string.h>

#include "io/input_names.h"

static const char digits[] = "0123456789";

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static int folded(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : (unsigned char)c;
}

/* Compares the runs of digits, of any length, and moves past them. */
static int compare_numbers(const char **a, const char **b)
{
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    const size_t a_length = strspn(*a, digits), b_length = strspn(*b, digits);
    const int order = a_length == b_length  ? memcmp(*a, *b, a_length)
                      : a_length < b_length ? -1
                                            : 1;
    *a += a_length;
    *b += b_length;
    return order;
}

static int compare_naturally(const void *left, const void *right)
{
    const char *const first = *(char *const *)left, *const second = *(char *const *)right;
    for (const char *a = first, *b = second; *a || *b;) {
        const int order =
            is_digit(*a) && is_digit(*b) ? compare_numbers(&a, &b) : folded(*a++) - folded(*b++);
        if (order)
            return order;
    }
    return strcmp(first, second);
}

void vxm_sort_naturally(vxm_strings *names, size_t first)
{
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof *names->items, compare_naturally);
}

/* How much one number grows from `a` to `b`, if nothing else tells them apart; otherwise 0. */
static int64_t number_step(const char *a, const char *b)
{
    int64_t step = 0;
    while (*a || *b) {
        if (is_digit(*a) && is_digit(*b)) {
            const int64_t difference = strtoll(b, NULL, 10) - strtoll(a, NULL, 10);
            if (difference && step)
                return 0;
            step += difference;
            a += strspn(a, digits);
            b += strspn(b, digits);
        } else if (folded(*a++) != folded(*b++)) {
            return 0;
        }
    }
    return step;
}

vxm_status vxm_warn_of_gaps(const vxm_strings *names, vxm_strings *warnings, vxm_error *error)
{
    /* Every tenth frame is a series too, but two files show no such rhythm. */
    int64_t usual = names->count > 2 ? INT64_MAX : 1;
    for (size_t i = 1; i < names->count; i++) {
        const int64_t step = number_step(names->items[i - 1], names->items[i]);
        if (step > 0)
            usual = vxm_min(usual, step);
    }
    size_t first_gap = 0;
    int64_t missing = 0;
    for (size_t i = names->count; i-- > 1;) {
        const int64_t step = number_step(names->items[i - 1], names->items[i]);
        if (step > usual) {
            first_gap = i;
            missing = vxm_size_add(missing, vxm_ceil_div(step, usual) - 1);
        }
    }
    if (!missing)
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: a gap in the numbering after %s: %lld %s missing from the series",
                           names->items[first_gap], names->items[first_gap - 1], (long long)missing,
                           missing == 1 ? "file seems" : "files seem");
}

/* Whether `b` is the first name but for one number that has grown, and `a` had a later number
 * higher: a counter has started again. */
static bool starts_again(const char *first, const char *a, const char *b)
{
    if (number_step(first, b) <= 0)
        return false;
    while (*a && *b) {
        if (is_digit(*a) && is_digit(*b)) {
            if (compare_numbers(&a, &b) > 0)
                return true;
        } else if (folded(*a++) != folded(*b++)) {
            break;
        }
    }
    return false;
}

vxm_status vxm_warn_of_two_counters(const vxm_strings *names, char join, vxm_strings *warnings,
                                    vxm_error *error)
{
    for (size_t i = 2; i < names->count; i++)
        if (starts_again(names->items[0], names->items[i - 1], names->items[i]))
            return vxm_strings_add(warnings, error,
                                   "%s: the names count two things, yet all the files are joined "
                                   "along %c: pick one stack with a pattern, or say --join %c",
                                   names->items[i], join, join);
    return VXM_OK;
}
