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
        if (!(value->numbers[i] >= 0) || isinf(value->numbers[i]))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be finite and at least 0, not %s",
                            parameter->name, value->text);
    return VXM_OK;
}

/* Whether a letter follows one of the numbers. Any byte beyond ASCII may be of a micro sign. */
static bool names_unit(const char *text)
{
    for (const char *at = text; (at = vxm_scan_number(at + strspn(at, " "), &(double){0})); at++) {
        at += vxm_blank_length(at);
        if (*at != ',')
            return isalpha((unsigned char)*at) || (unsigned char)*at >= 0x80;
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
    int count = 0;
    for (const char *at = value->text;; at += 1 + strspn(at + 1, " ")) {
        at = vxm_scan_number(at, &value->numbers[count++ % VXM_MAX_NUMBERS]);
        if (!at || (*at && *at != mark))
            return VXM_OK;
        if (!*at)
            break;
    }
    if (count > VXM_MAX_NUMBERS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s lists more than %d numbers: put them in a file, one on each line",
                        parameter->name, VXM_MAX_NUMBERS);
    value->count = count;
    value->choice = (unsigned char)mark;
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
        return VXM_OK;
    default:
        return parse_numbers(parameter, value, error);
    }
}
