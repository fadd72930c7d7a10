#include "plan/arguments.h"

#include <ctype.h>
#include <string.h>

static bool is_integer(double number)
{
    return number == floor(number) && fabs(number) <= 0x1p62;
}

/* The range is in voxels, so the rest of it is checked once the image's voxel size is known. */
static vxm_status take_lengths(const vxm_parameter *parameter, const vxm_lengths *lengths,
                               vxm_argument *value, vxm_error *error)
{
    value->count = lengths->count;
    memcpy(value->numbers, lengths->numbers, sizeof lengths->numbers);
    memcpy(value->unit, lengths->unit, sizeof value->unit);
    for (int i = 0; i < value->count; i++)
        if (!(value->numbers[i] >= 0 || parameter->is_column) || isinf(value->numbers[i]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be finite%s, not %s",
                            parameter->name, parameter->is_column ? "" : " and at least 0",
                            value->text);
    return VXM_OK;
}

/* Any byte beyond ASCII may be of a micro sign. */
static bool starts_unit(const char *text)
{
    return isalpha((unsigned char)*text) || (unsigned char)*text >= 0x80;
}

/* Whether a letter follows one of the numbers. */
static bool names_unit(const char *text)
{
    for (const char *at = text; (at = vxm_scan_number(at + strspn(at, " "), &(double){0})); at++) {
        at += vxm_blank_length(at);
        if (*at != ',')
            return starts_unit(at);
    }
    return false;
}

static vxm_status parse_numbers(const vxm_parameter *parameter, vxm_argument *value,
                                vxm_error *error)
{
    const vxm_kind kind = parameter->kind;
    const int most = kind == VXM_NUMBERS                       ? VXM_MAX_NUMBERS
                     : kind == VXM_SIGMAS || kind == VXM_SIZES ? 3
                                                               : 1;
    if (parameter->length && names_unit(value->text) && (most == 3 || !strchr(value->text, ','))) {
        vxm_lengths lengths;
        VXM_TRY(vxm_parse_lengths(parameter->name, value->text, &lengths, error));
        return take_lengths(parameter, &lengths, value, error);
    }
    for (const char *at = value->text; value->count < most; at += 1 + strspn(at + 1, " ")) {
        double *number = &value->numbers[value->count++];
        at = vxm_scan_number(at, number);
        if (!at || (*at && *at != ','))
            break;
        VXM_TRY(vxm_check_number(parameter, value->text, *number, error));
        if (!*at)
            return VXM_OK;
    }
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be %s, not '%s'", parameter->name,
                    kind == VXM_INTEGER   ? "a whole number"
                    : most == 1           ? "a number such as 2.5"
                    : kind == VXM_NUMBERS ? "up to 32 numbers, with commas and no spaces"
                                          : "one number, or y,x, or z,y,x, with no spaces",
                    value->text);
}

/* Numbers with `mark` between them, as they are typed. */
typedef struct number_list {
    int count; /* 0 if the text is something else */
    int with_unit;
    bool mixes_units;
    char unit[VXM_UNIT_BYTES]; /* the last */
} number_list;

static number_list scan_list(const char *at, char mark, double *numbers)
{
    number_list list = {.count = 0};
    for (;; at += 1 + strspn(at + 1, " ")) {
        if (!(at = vxm_scan_number(at, &numbers[list.count++ % VXM_MAX_NUMBERS])))
            return (number_list){.count = 0};
        char unit[VXM_UNIT_BYTES] = "";
        at += vxm_blank_length(at);
        for (size_t n = 0; n < sizeof unit - 1 && starts_unit(at); n++)
            unit[n] = *at++;
        list.mixes_units |= *list.unit && strcmp(unit, list.unit) != 0;
        list.with_unit += *unit != '\0';
        if (*unit)
            memcpy(list.unit, unit, sizeof unit);
        if (*at != mark)
            break;
    }
    /* 2theta or 3d may well be a file. */
    const bool is_name = list.count == 1 && list.with_unit && !vxm_length_ratio(list.unit, "um") &&
                         !vxm_seconds_in(list.unit);
    return *at || is_name ? (number_list){.count = 0} : list;
}

/* Text that is not numbers with one kind of mark between them is left to name an image. One of
 * the parameter's choices becomes its position, as a number without a mark. */
static vxm_status parse_column(const vxm_parameter *parameter, vxm_argument *value,
                               vxm_error *error)
{
    const int word = parameter->choices ? vxm_find_name(value->text, parameter->choices) : -1;
    if (word >= 0) {
        value->numbers[value->count++] = word;
        return VXM_OK;
    }
    const char mark = strchr(value->text, ':') ? ':' : ',';
    const number_list list = scan_list(value->text, mark, value->numbers);
    const int count = list.count;
    if (list.with_unit && parameter->length) {
        vxm_lengths lengths;
        VXM_TRY(vxm_parse_lengths(parameter->name, value->text, &lengths, error));
        return take_lengths(parameter, &lengths, value, error);
    }
    if (list.with_unit && !parameter->passes_unit)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s: it takes no unit: give plain numbers, in the unit that its help "
                        "names",
                        parameter->name, value->text);
    if (list.with_unit && !vxm_is_common_unit(list.unit))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s: '%s' is no unit that is known: give plain numbers", parameter->name,
                        value->text, list.unit);
    if (list.mixes_units)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s mixes units: give all numbers in one, and name it after the last",
                        parameter->name, value->text);
    if (count > VXM_MAX_NUMBERS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s lists more than %d numbers: put them in a file, one on each line",
                        parameter->name, VXM_MAX_NUMBERS);
    value->count = count;
    value->choice = count ? (unsigned char)mark : 0;
    return VXM_OK;
}

static bool parse_slice(const char *text, vxm_slice *slice)
{
    int64_t fields[3] = {0, 0, 1};
    bool given[3] = {false};
    int count = 0;
    for (;; text++) {
        if (count == 3)
            return false;
        if (*text && *text != ':') {
            double number;
            text = vxm_scan_number(text, &number);
            if (!text || !is_integer(number) || (*text && *text != ':'))
                return false;
            fields[count] = (int64_t)number;
            given[count] = true;
        }
        count++;
        if (!*text)
            break;
    }
    *slice = (vxm_slice){fields[0], fields[1], fields[2], given[0], given[1], count == 1};
    return slice->step != 0;
}

vxm_status vxm_parse_argument(const vxm_parameter *parameter, const char *text, vxm_argument *value,
                              vxm_error *error)
{
    static const char *const axes[] = {"p", "t", "c", "z", "y", "x", NULL};
    static const char *const flags[] = {"false", "true", "no", "yes", "0", "1", NULL};
    *value = (vxm_argument){.text = text};
    if (!*text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s is empty: write %s=VALUE, with no spaces",
                        parameter->name, parameter->name);
    switch (parameter->kind) {
    case VXM_CHOICE:
    case VXM_AXIS: {
        const char *const *choices = parameter->kind == VXM_AXIS ? axes : parameter->choices;
        value->choice = vxm_find_name(text, choices);
        if (value->choice < 0)
            return VXM_FAIL_UNKNOWN(error, parameter->name, text, choices);
        if (parameter->kind == VXM_AXIS)
            value->choice = (unsigned char)axes[value->choice][0];
        return VXM_OK;
    }
    case VXM_FLAG:
        value->choice = vxm_find_name(text, flags);
        if (value->choice < 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be true or false, not '%s'",
                            parameter->name, text);
        value->choice %= 2;
        return VXM_OK;
    case VXM_NUMBER_OR_CHOICE:
        if (vxm_parse_number(text, &value->numbers[0]))
            return parse_numbers(parameter, value, error);
        value->choice = vxm_find_name(text, parameter->choices);
        if (value->choice < 0)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be a number or %s, not '%s'",
                            parameter->name, parameter->choices[0], text);
        return VXM_OK;
    case VXM_LETTERS:
        if (vxm_same_name(text, "none") || !text[strspn(text, "ptczPTCZ,")])
            return VXM_OK;
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s must be none, or some of the letters p, t, c and z, not '%s'",
                        parameter->name, text);
    case VXM_SLICE:
    case VXM_CHANNELS:
        if (parse_slice(text, &value->slice))
            return VXM_OK;
        /* Text such as 1:2:0 is a faulty slice rather than a name. */
        value->is_list = parameter->kind == VXM_CHANNELS && text[strspn(text, "0123456789+-:")];
        if (value->is_list)
            return VXM_OK;
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s must be an index, or a slice START:STOP:STEP of whole numbers whose "
                        "step is not 0, not '%s'",
                        parameter->name, text);
    case VXM_TEXT:
        return VXM_OK;
    case VXM_OPERAND:
        if (parameter->is_column)
            return parse_column(parameter, value, error);
        value->choice = parameter->choices ? 1 + vxm_find_name(text, parameter->choices) : 0;
        value->count = value->choice || vxm_parse_number(text, &value->numbers[0]);
        if (scan_list(text, ',', (double[VXM_MAX_NUMBERS]){0}).count > 1)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s must be one number or an image, not the list %s: put a list in a "
                            "file, and write a fraction with a point",
                            parameter->name, text);
        return VXM_OK;
    default:
        return parse_numbers(parameter, value, error);
    }
}
