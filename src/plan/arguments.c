#include "plan/arguments.h"

#include <string.h>

static bool is_integer(double number)
{
    return number == floor(number) && fabs(number) <= 0x1p62;
}

static vxm_status check_number(const vxm_parameter *parameter, const char *text, double number,
                               vxm_error *error)
{
    const char *name = parameter->name;
    if (parameter->lowest == 0 && parameter->highest == 0)
        return VXM_OK;
    if (isnan(number))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be a number, not %s", name, text);
    if (number <= 0 && parameter->lowest > 0 && parameter->lowest < 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be above 0, not %s", name, text);
    if (number < parameter->lowest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be at least %s, not %s", name,
                        vxm_number_string(parameter->lowest).text, text);
    if (number > parameter->highest)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be at most %s, not %s", name,
                        vxm_number_string(parameter->highest).text, text);
    if ((parameter->kind == VXM_SIZES || parameter->kind == VXM_INTEGER) && !is_integer(number))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s must be in whole numbers, not %s", name,
                        text);
    return VXM_OK;
}

static vxm_status parse_numbers(const vxm_parameter *parameter, vxm_argument *value,
                                vxm_error *error)
{
    const vxm_kind kind = parameter->kind;
    const int most = kind == VXM_NUMBERS                       ? VXM_MAX_NUMBERS
                     : kind == VXM_SIGMAS || kind == VXM_SIZES ? 3
                                                               : 1;
    for (const char *at = value->text; value->count < most; at += 1 + strspn(at + 1, " ")) {
        double *number = &value->numbers[value->count++];
        at = vxm_scan_number(at, number);
        if (!at || (*at && *at != ','))
            break;
        VXM_TRY(check_number(parameter, value->text, *number, error));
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
        if (parse_slice(text, &value->slice))
            return VXM_OK;
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s must be an index, or a slice START:STOP:STEP of whole numbers whose "
                        "step is not 0, not '%s'",
                        parameter->name, text);
    case VXM_TEXT:
        return VXM_OK;
    case VXM_OPERAND:
        value->count = vxm_parse_number(text, &value->numbers[0]);
        return VXM_OK;
    default:
        return parse_numbers(parameter, value, error);
    }
}
