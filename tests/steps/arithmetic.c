/* The reference, cases and random calls of add, subtract, multiply and divide. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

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

static bool apply_arithmetic(const step_call *call, reference *data)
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

static const char *const operand_shapes[] = {
    "z3 y5 x7",    "x1",         "x67",         "y1 x1",
    "y13 x17",     "y7 x5 c3",   "x5 y7 z3 t2", "t2 z3 c2 y5 x7",
    "z2 y3 x4099", "z2 y32 x64", "z3 y35 x131", NULL};

static const row rows[] = {
    {"3;-0.1;0;1e20", few_shapes, EACH_ONCE}, {"image0", operand_shapes, EACH_ONCE}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const double numbers[] = {3, -0.1, 0.7, 1000};
    dice *d = &state->dice;
    if (dice_one_in(d, 2))
        return phrase_of("%s %g", name, DICE_PICK(d, numbers));
    const operand_form form = (operand_form)dice_between(d, OPERAND_FRAME, OPERAND_PARTIAL);
    return phrase_of("%s %s", name, draw_operand(state, operand_info(state->info, form, d)).text);
}

STEP_TEST(add) = {
    .name = "add",
    .reference = apply_arithmetic,
    .rows = rows,
    .draw = draw,
    .kind = "voxel",
};

STEP_TEST(subtract) = {
    .name = "subtract",
    .reference = apply_arithmetic,
    .rows = rows,
    .draw = draw,
    .kind = "voxel",
};

STEP_TEST(multiply) = {
    .name = "multiply",
    .reference = apply_arithmetic,
    .rows = rows,
    .draw = draw,
    .kind = "voxel",
};

STEP_TEST(divide) = {
    .name = "divide",
    .reference = apply_arithmetic,
    .rows = rows,
    .draw = draw,
    .kind = "voxel",
};
