#include "io/formats/series/name_series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const vxm_name_number *number_at(vxm_name_group group, size_t name, int column)
{
    return &group.names[name].numbers[column];
}

/* How the columns from `first` up to `end`, read as one number, change from the name before:
 * -1, 0 or 1. */
static int change_at(vxm_name_group group, size_t name, int first, int end)
{
    for (int column = first; column < end; column++) {
        const long double step =
            number_at(group, name, column)->value - number_at(group, name - 1, column)->value;
        if (step != 0)
            return step > 0 ? 1 : -1;
    }
    return 0;
}

/* ---- Dates and times, whose fields start again although they count only one thing ---- */

/* The column's number of digits if every name has the same and the value is under `limit`; or 0. */
static int fixed_width(vxm_name_group group, int column, long double limit)
{
    const int width = number_at(group, 0, column)->digits;
    for (size_t i = 0; i < group.count; i++) {
        const vxm_name_number *number = number_at(group, i, column);
        if (number->digits != width || number->value < 0 || number->value >= limit)
            return 0;
    }
    return width;
}

/* 2024, 20240105, 20240105103059 and the like. */
static bool starts_with_year(const vxm_name_number *number)
{
    if (number->digits != 4 && number->digits != 8 && number->digits < 12)
        return false;
    const long double year = number->value / powl(10, number->digits - 4);
    return year >= 1970 && year < 2100;
}

/* Those, an hour or a day, 103059 or 240105, or the seconds since 1970. */
static bool may_start_stamp(const vxm_name_number *number)
{
    return number->digits == 2 || starts_with_year(number) ||
           (number->digits == 6 && number->value < 320000 && fmodl(number->value, 10000) < 6000 &&
            fmodl(number->value, 100) < 60) ||
           (number->digits == 10 && number->value >= 1e9L);
}

/* Whether what stands before the column parts the fields of a date or time. */
static bool follows_directly(const vxm_numbered_name *name, int column, bool follows_date)
{
    static const char *const after_dates[] = {"__", " at ", "d_", "d ", NULL};
    const vxm_name_number *number = &name->numbers[column];
    const char *between = name->name + number[-1].end;
    const int length = number->start - number[-1].end;
    for (int i = 0; follows_date && !number->dashes && after_dates[i]; i++)
        if (length == (int)strlen(after_dates[i]) &&
            !strncmp(between, after_dates[i], (size_t)length))
            return true;
    return length + number->dashes == 1 && (!length || strchr("_.: Tydhm", *between));
}

/* Whether the column counts days, hours or minutes by its unit, as in 3h20m or 0m30s. */
static bool starts_duration(const vxm_numbered_name *name, int column)
{
    if (column + 1 >= name->count)
        return false;
    const char units[] = {name->name[name->numbers[column].end],
                          name->name[name->numbers[column + 1].end], '\0'};
    return strlen(units) == 2 && strstr("dhms", units);
}

/* Whether the column mostly goes up by 1 and then returns to 0 or 1 where no clock would. */
static bool restarts_as_a_counter(vxm_name_group group, int column, bool may_be_hours)
{
    size_t ones = 0, leaps = 0, restarts = 0;
    for (size_t i = 1; i < group.count; i++) {
        const long double before = number_at(group, i - 1, column)->value,
                          now = number_at(group, i, column)->value;
        const bool ends_day = before == 23 || before == 2359 || before == 235959;
        if (now < before && (now > 1 || before == 59 || (may_be_hours && ends_day)))
            return false;
        restarts += now < before;
        ones += now == before + 1;
        leaps += now > before + 1;
    }
    return restarts && ones > leaps;
}

/* The end of the date or time that starts at `first`; `first + 1` if none does. */
static int end_of_stamp(vxm_name_group group, int first)
{
    const vxm_name_number *start = number_at(group, 0, first);
    int digits = fixed_width(group, first, INFINITY), end = first + 1;
    if (starts_duration(group.names, first)) {
        while (starts_duration(group.names, end))
            end++;
        return end + 1;
    }
    if (!digits || !may_start_stamp(start))
        return end;
    for (; end < group.names->count && follows_directly(group.names, end, digits == 8); end++) {
        /* The hour after a date need not be padded. */
        const bool is_hour = digits == 8 && end + 1 < group.names->count &&
                             number_at(group, 0, end)->digits <= 2 &&
                             fixed_width(group, end + 1, 60) == 2;
        const int width = is_hour ? 2 : fixed_width(group, end, INFINITY);
        const vxm_name_number *number = number_at(group, 0, end);
        /* 31-01-2024 does not sort from left to right, unless only its day or its month varies. */
        const bool ends_date = digits == 4 && width == 4 && end == first + 2 &&
                               starts_with_year(number) && !vxm_column_varies(group, end);
        if (ends_date && vxm_column_varies(group, first) && vxm_column_varies(group, first + 1))
            return first + 1;
        const bool is_month_or_day = starts_with_year(start) && digits + width <= 8;
        const bool fits = width == 2 ? fixed_width(group, end, 61) || digits >= 6
                                     : width > 2 && (digits >= 6 || ends_date);
        if (!fits || (!is_month_or_day && restarts_as_a_counter(group, end, digits >= 6)))
            break;
        digits += width;
    }
    return end;
}

/* ---- Numbers that rise together ---- */

/* Whether the column is 1.1, 1.2, 2.1, 2.2 or the like: as fractions, 1.3 to 2.0 are missing. */
static bool is_two_counters(vxm_name_group group, int column)
{
    const uint32_t lowest = number_at(group, 0, column)->fraction;
    size_t restarts = 0;
    for (size_t i = 1; i < group.count; i++) {
        const vxm_name_number *before = number_at(group, i - 1, column),
                              *now = number_at(group, i, column);
        if (floorl(now->value) == floorl(before->value)) {
            if (now->fraction != before->fraction + 1)
                return false;
            continue;
        }
        const bool rolls_over = !lowest && (before->fraction == 59 ||
                                            before->fraction + 1 == pow(10, before->decimals));
        if (now->fraction != lowest || before->fraction == lowest || rolls_over)
            return false;
        restarts++;
    }
    return restarts && lowest <= 1 && number_at(group, group.count - 1, column)->fraction > lowest;
}

/* Whether the column is a quantity that is swept up and down, such as a magnetic field. It has a
 * sign, a fraction or a unit, and unlike a channel's wavelength it does not jump back. */
static bool is_sweep(vxm_name_group group, int column)
{
    bool is_quantity = vxm_is_letter(group.names->name[number_at(group, 0, column)->end]);
    int direction = 0;
    size_t run = 0, turns = 0;
    for (size_t i = 1; i < group.count; i++) {
        is_quantity |=
            number_at(group, i, column)->value < 0 || number_at(group, i, column)->decimals;
        const int change = change_at(group, i, column, column + 1);
        if (change && change == -direction) {
            if (run < 2)
                return false;
            turns++;
            run = 0;
        }
        direction = change ? change : direction;
        run += change != 0;
    }
    return is_quantity && (run >= 2 || !turns);
}

/* Whether the column is a whole number that goes up by 1 from most names to the next. */
static bool is_counter(vxm_name_group group, int column)
{
    size_t ones = 0;
    for (size_t i = 1; i < group.count; i++) {
        const long double step =
            number_at(group, i, column)->value - number_at(group, i - 1, column)->value;
        if (step < 1 || number_at(group, i, column)->decimals)
            return false;
        ones += step == 1;
    }
    return 2 * ones >= group.count;
}

/* One number or time stamp must tell all the names apart, and no other may fall meanwhile. */
static bool rise_together(vxm_name_group group)
{
    bool has_leader = group.count == 1, has_counter = false;
    for (int first = 0, end; first < group.names->count; first = end) {
        end = end_of_stamp(group, first);
        bool falls = false, rests = false;
        for (size_t i = 1; i < group.count; i++) {
            const int change = change_at(group, i, first, end);
            falls |= change < 0;
            rests |= change == 0;
        }
        /* After a counter, a clock may pass midnight. */
        if (falls ? !(has_counter && (end > first + 1 || is_sweep(group, first)))
                  : is_two_counters(group, first))
            return false;
        has_leader |= !falls && !rests;
        has_counter |= is_counter(group, first);
    }
    return has_leader;
}

static int compare_values(const void *left, const void *right)
{
    const long double a = *(const long double *)left, b = *(const long double *)right;
    return (a > b) - (a < b);
}

/* The column with the most values, which most likely counts the frames; the last one on a tie. It
 * is -1 if that column tells all the names apart, so that each group would be one file. */
static vxm_status find_counter(vxm_name_group group, int *counter, vxm_error *error)
{
    long double *values = malloc(group.count * sizeof *values);
    if (!values)
        return VXM_FAIL_MEMORY(error);
    size_t most = 0;
    for (int column = 0; column < group.names->count; column++) {
        for (size_t i = 0; i < group.count; i++)
            values[i] = number_at(group, i, column)->value;
        qsort(values, group.count, sizeof *values, compare_values);
        size_t distinct = 1;
        for (size_t i = 1; i < group.count; i++)
            distinct += values[i] != values[i - 1];
        if (distinct >= most) {
            most = distinct;
            *counter = distinct < group.count ? column : -1;
        }
    }
    free(values);
    return VXM_OK;
}

static vxm_status judge(vxm_numbering *numbering, vxm_error *mixture, vxm_error *error)
{
    const vxm_numbered_name *unnumbered = vxm_unnumbered_name(numbering);
    const vxm_name_group group = vxm_group_at(numbering, unnumbered == numbering->names);
    /* Before img_0.tif there is no place for img.tif, which may be an earlier result. */
    for (int column = 0; unnumbered && column < group.names->count; column++)
        if (number_at(group, 0, column)->value <= 0 && vxm_column_varies(group, column))
            unnumbered = NULL;
    if (group.count + (unnumbered != NULL) < numbering->count)
        return vxm_describe_mixture(numbering, -1, "the names differ in more than their numbers",
                                    mixture, error);
    for (size_t i = 1; i < group.count; i++) {
        if (change_at(group, i, 0, group.names->count))
            continue;
        vxm_set_message(mixture,
                        "%s: has the place of %s in the series: remove one, name the files in a "
                        "list, or say --join z to take both",
                        group.names[i].name, group.names[i - 1].name);
        return VXM_OK;
    }
    if (rise_together(group))
        return VXM_OK;
    int counter = -1;
    VXM_TRY(find_counter(group, &counter, error));
    return vxm_describe_mixture(numbering, counter,
                                "the names count two things, whose numbers do not rise together",
                                mixture, error);
}

vxm_status vxm_find_mixture(const vxm_strings *names, size_t first, vxm_error *mixture,
                            vxm_error *error)
{
    *mixture->message = '\0';
    if (names->count < first + 2)
        return VXM_OK;
    vxm_numbering numbering;
    vxm_status status =
        vxm_numbering_read(names->items + first, names->count - first, &numbering, error);
    if (status == VXM_OK)
        status = judge(&numbering, mixture, error);
    vxm_numbering_clear(&numbering);
    return status;
}

/* Whether the letters before the number are `label`, in either case. */
static bool is_labelled(const vxm_numbered_name *name, int column, const char *label)
{
    int end = name->numbers[column].start;
    end -= end && name->name[end - 1] == '_';
    int start = end;
    while (start && vxm_is_letter(name->name[start - 1]))
        start--;
    return (size_t)(end - start) == strlen(label) &&
           !strncasecmp(name->name + start, label, strlen(label));
}

vxm_status vxm_names_count_channels(const vxm_strings *names, bool *channels, vxm_error *error)
{
    /* A long run of c1, c2... is more likely frames with a short name. */
    enum { FEW = 8 };
    vxm_numbering numbering;
    const vxm_status status = vxm_numbering_read(names->items, names->count, &numbering, error);
    *channels = false;
    if (status == VXM_OK) {
        const vxm_name_group group = vxm_group_at(&numbering, 0);
        int varying = 0;
        for (int column = 0; group.count == names->count && column < group.names->count; column++)
            if (vxm_column_varies(group, column))
                *channels =
                    !varying++ && (is_labelled(group.names, column, "ch") ||
                                   is_labelled(group.names, column, "channel") ||
                                   (group.count <= FEW && is_labelled(group.names, column, "c")));
    }
    vxm_numbering_clear(&numbering);
    return status;
}

/* ---- Gaps ---- */

/* How much the column has grown since the name before, if no other has changed; otherwise 0. */
static int64_t lone_step(vxm_name_group group, size_t name, int column)
{
    if (change_at(group, name, 0, column) || change_at(group, name, column + 1, group.names->count))
        return 0;
    return (int64_t)fminl(
        number_at(group, name, column)->value - number_at(group, name - 1, column)->value, 0x1p62L);
}

static vxm_status warn_of_gaps_in(vxm_name_group group, int column, vxm_strings *warnings,
                                  vxm_error *error)
{
    /* Every tenth frame is a series too, but two files show no such rhythm. */
    int64_t usual = group.count > 2 ? INT64_MAX : 1;
    for (size_t i = 0; i < group.count; i++) {
        const vxm_name_number *number = number_at(group, i, column);
        if (number->decimals || number->has_exponent || number->digits >= 10 ||
            (number->digits == 8 && starts_with_year(number)))
            return VXM_OK;
        const int64_t step = i ? lone_step(group, i, column) : 0;
        if (step > 0)
            usual = vxm_min(usual, step);
    }
    size_t first_gap = 0;
    int64_t missing = 0;
    for (size_t i = group.count; i-- > 1;) {
        const int64_t step = lone_step(group, i, column);
        if (step > usual) {
            first_gap = i;
            missing = vxm_size_add(missing, vxm_ceil_div(step, usual) - 1);
        }
    }
    if (!missing)
        return VXM_OK;
    return vxm_strings_add(warnings, error,
                           "%s: a gap in the numbering after %s: %lld %s missing from the series",
                           group.names[first_gap].name, group.names[first_gap - 1].name,
                           (long long)missing, missing == 1 ? "file seems" : "files seem");
}

/* Whether the columns from `first` up to `end` are a time of day, and not a date and a counter. */
static bool is_clock(vxm_name_group group, int first, int end)
{
    const int width = number_at(group, 0, end - 1)->digits;
    return end - first > 1 && (width == 2 || width == 6) && !is_counter(group, end - 1);
}

vxm_status vxm_warn_of_gaps(const vxm_strings *names, vxm_strings *warnings, vxm_error *error)
{
    if (names->count < 2)
        return VXM_OK;
    const size_t earlier = warnings->count;
    vxm_numbering numbering;
    vxm_status status = vxm_numbering_read(names->items, names->count, &numbering, error);
    for (size_t at = 0; status == VXM_OK && at < numbering.count;) {
        const vxm_name_group group = vxm_group_at(&numbering, at);
        for (int first = 0, end; first < group.names->count; first = end) {
            end = end_of_stamp(group, first);
            if (status == VXM_OK && warnings->count == earlier && !is_clock(group, first, end))
                status = warn_of_gaps_in(group, end - 1, warnings, error);
        }
        at += group.count;
    }
    vxm_numbering_clear(&numbering);
    return status;
}
