/* Reading a step's text, and judging a result by its reference. */
#include "support/reference.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

step_call parse_call(char *text, const image *operand)
{
    char *rest;
    step_call call = {.name = strtok_r(text, " ", &rest), .operand = operand};
    for (char *token; call.count < MAX_ARGUMENTS && (token = strtok_r(NULL, " ", &rest));) {
        char *equals = strchr(token, '=');
        if (equals) {
            *equals = '\0';
            call.keys[call.count] = token;
            call.values[call.count++] = equals + 1;
        } else {
            call.bare = token;
        }
    }
    return call;
}

const char *call_value(const step_call *call, const char *key, const char *otherwise)
{
    for (int i = 0; i < call->count; i++)
        if (strcmp(call->keys[i], key) == 0)
            return call->values[i];
    return otherwise;
}

double call_number(const step_call *call, const char *key, double otherwise)
{
    const char *text = call_value(call, key, NULL);
    return text ? strtod(text, NULL) : otherwise;
}

int named_axis(const vxm_image_info *info, char letter)
{
    const int axis = find_axis(info, letter);
    return axis < 0 && letter == 'z' ? find_axis(info, 't') : axis;
}

bool numbers_by_axis(const char *text, const vxm_image_info *info, double *numbers)
{
    const double neutral = numbers[0];
    double given[3] = {0};
    int count = 0;
    for (char *end; count < 3 && *text; text = end + (*end == ','))
        given[count++] = strtod(text, &end);
    if (count == 0)
        give_up("a step lacks its numbers");
    const int y = find_axis(info, 'y'), x = find_axis(info, 'x'), z = named_axis(info, 'z');
    /* In a side view, z stands in for the axis that is missing. */
    const int depth = count < 3 ? find_axis(info, 'z') : -1;
    const int columns = x >= 0 || depth < 0 ? x : y >= 0 ? y : depth;
    const int rows = depth < 0 || (x >= 0 && y >= 0) ? y : columns == depth ? -1 : depth;
    if (columns >= 0)
        numbers[columns] = given[count - 1];
    if (rows >= 0)
        numbers[rows] = given[count == 3 ? 1 : 0];
    if (z >= 0 && count == 3)
        numbers[z] = given[0];
    return z >= 0 || count < 3 || given[0] == neutral;
}

int64_t axis_stride(const vxm_image_info *info, int axis)
{
    int64_t stride = 1;
    for (int a = axis + 1; a < info->ndim; a++)
        stride *= info->shape[a];
    return stride;
}

reference reference_create(vxm_image_info info)
{
    const int64_t count = voxel_count(&info);
    return (reference){.info = info,
                       .values = allocate(count, sizeof(double)),
                       .magnitudes = allocate(count, sizeof(double))};
}

reference reference_of(const image *input)
{
    reference data = reference_create(input->info);
    for (int64_t i = voxel_count(&input->info) - 1; i >= 0; i--) {
        data.values[i] = image_get(input, i);
        data.magnitudes[i] = finite_magnitude(data.values[i]);
    }
    return data;
}

double *copy_of_values(const reference *data)
{
    const int64_t count = voxel_count(&data->info);
    return memcpy(allocate(count, sizeof(double)), data->values, (size_t)count * sizeof(double));
}

void reference_free(reference *result)
{
    free(result->values);
    free(result->magnitudes);
    result->values = result->magnitudes = NULL;
}

void reference_replace(reference *old, reference next)
{
    reference_free(old);
    *old = next;
}

void mark_computed(reference *result)
{
    /* Beyond the rule, a float64 result must not have passed through float32. */
    const bool wide = result->info.type == VXM_FLOAT64;
    result->info.type = wide ? VXM_FLOAT64 : VXM_FLOAT32;
    result->precision = wide ? 1e-10 : ACCURACY_RULE;
}

double finite_magnitude(double value)
{
    return isfinite(value) ? fabs(value) : 0;
}

double cast_to(vxm_type type, double value)
{
    if (type == VXM_FLOAT64)
        return value;
    if (type == VXM_FLOAT32)
        return (float)value;
    if (isnan(value))
        return 0;
    const double saturated = fmax(traits[type].lowest, fmin(value, traits[type].highest));
    return (double)llrint(saturated);
}

int compare_values(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return a == b ? !signbit(a) - !signbit(b) : (a > b) - (a < b);
}

double sum_of(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

double median_of(double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i]))
            return NAN;
    qsort(values, (size_t)count, sizeof *values, compare_values);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

bool reference_apply(const step_call *call, reference *data)
{
    const step_test *test = find_step_test(call->name);
    if (!test || !test->reference)
        give_up("there is no reference for '%s'", call->name);
    return test->reference(call, data);
}

bool reference_compute(const char *step, const image *input, const image *operand,
                       reference *result)
{
    phrase text = phrase_of("%s", step);
    step_call call = parse_call(text.text, operand);
    call.text = step;
    *result = reference_of(input);
    const bool suits = reference_apply(&call, result);
    if (!suits)
        reference_free(result);
    return suits;
}

/* In units of the error allowed, so that anything over 1 is wrong. */
static double error_of(const reference *wanted, int64_t offset, double got)
{
    const double value = wanted->values[offset];
    if (isnan(value) || isnan(got))
        return isnan(value) && isnan(got) ? 0 : INFINITY;
    if (got == value) {
        const bool sign_counts = wanted->precision == 0 && !wanted->zeros_are_equal;
        return sign_counts && !signbit(got) != !signbit(value) ? INFINITY : 0;
    }
    if (wanted->precision == 0 || isinf(value))
        return INFINITY;
    /* Subnormal numbers have too few digits for a relative rule. */
    const double least = wanted->info.type == VXM_FLOAT32 ? FLT_MIN : DBL_MIN;
    const double scale = fmax(fmax(fabs(value), wanted->magnitudes[offset]), least);
    const double allowed = wanted->precision * scale;
    if (isinf(got)) {
        const double reach = (got > 0 ? value : -value) + allowed;
        return reach > traits[wanted->info.type].highest ? 0 : INFINITY;
    }
    return fabs(got - value) / allowed;
}

bool reference_accepts(const reference *wanted, const image *got, phrase *difference)
{
    if (!same_form(&got->info, &wanted->info)) {
        *difference = phrase_of("the result is %s, not %s", info_phrase(&got->info).text,
                                info_phrase(&wanted->info).text);
        return false;
    }
    const int64_t count = voxel_count(&got->info);
    int64_t wrong = 0, worst = 0;
    double worst_error = 0;
    for (int64_t i = 0; i < count; i++) {
        const double error = error_of(wanted, i, image_get(got, i));
        wrong += error > 1;
        if (error > worst_error) {
            worst_error = error;
            worst = i;
        }
    }
    if (wrong)
        *difference = phrase_of("%" PRId64 " of %" PRId64 " voxels are wrong; at %s, %.17g should "
                                "be %.17g (%.3g times the error allowed)",
                                wrong, count, position_phrase(&got->info, worst).text,
                                image_get(got, worst), wanted->values[worst], worst_error);
    return wrong == 0;
}
