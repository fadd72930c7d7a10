/* References for the steps that treat each voxel on its own. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_steps.h"

/* The operand's stride for each axis of the data: 0 where it is repeated. */
static bool operand_strides(const vxm_image_info *data, const vxm_image_info *operand,
                            int64_t *strides)
{
    int64_t matched = 1;
    for (int a = 0; a < data->ndim; a++) {
        const int own = find_axis(operand, data->axes[a]);
        const int64_t length = own < 0 ? 1 : operand->shape[own];
        const bool in_frame = data->axes[a] == 'y' || data->axes[a] == 'x';
        if (length != data->shape[a] && (in_frame || length != 1))
            return false;
        strides[a] = length == 1 ? 0 : axis_stride(operand, own);
        matched *= length;
    }
    return matched == voxel_count(operand);
}

static double combine(const char *step, double a, double b)
{
    if (strcmp(step, "add") == 0)
        return a + b;
    if (strcmp(step, "subtract") == 0)
        return a - b;
    return strcmp(step, "multiply") == 0 ? a * b : a / b;
}

bool apply_arithmetic(const step_call *call, reference *data)
{
    char *end;
    const double number = strtod(call->bare, &end);
    const bool is_number = *end == '\0', divides = strcmp(call->name, "divide") == 0;
    int64_t strides[VXM_MAX_AXES] = {0}, position[VXM_MAX_AXES] = {0}, i = 0;
    if (!is_number && !operand_strides(&data->info, &call->operand->info, strides))
        return false;
    do {
        int64_t offset = 0;
        for (int a = 0; a < data->info.ndim; a++)
            offset += position[a] * strides[a];
        const double other = is_number ? number : image_get(call->operand, offset);
        data->values[i] = combine(call->name, data->values[i], other);
        data->magnitudes[i] = divides ? 0 : fmax(data->magnitudes[i], finite_magnitude(other));
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    mark_computed(data);
    return true;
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

bool apply_convert(const step_call *call, reference *data)
{
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (strcmp(call->bare, traits[type].name) != 0)
            continue;
        data->info.type = (vxm_type)type;
        for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--)
            data->values[i] = cast_to(data->info.type, data->values[i]);
        return true;
    }
    return false;
}

bool apply_clip(const step_call *call, reference *data)
{
    const vxm_type type = data->info.type;
    double low = strtod(call_value(call, "min", call->bare ? call->bare : "-inf"), NULL);
    double high = strtod(call_value(call, "max", "inf"), NULL);
    low = cast_to(type, traits[type].is_float ? low : ceil(low));
    high = cast_to(type, traits[type].is_float ? high : floor(high));
    for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--) {
        if (data->values[i] < low)
            data->values[i] = low;
        if (data->values[i] > high)
            data->values[i] = high;
    }
    /* Either zero is within a bound of zero. */
    data->zeros_are_equal = low == 0 || high == 0;
    return true;
}
