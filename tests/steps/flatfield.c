/* flatfield. python/test_scans.py has the inputs that bring their own flats. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_groups.h"
#include "support/step_test.h"

/* A flat or dark that is a stack, reduced to the value for the data's voxel at `position`. */
static double reduced_value(const image *stack, const vxm_image_info *data, const int64_t *position,
                            const char *op)
{
    int64_t pooled[VXM_MAX_AXES], strides[VXM_MAX_AXES], first = 0, count = 1;
    for (int a = 0; a < stack->info.ndim; a++) {
        const int own = find_axis(data, stack->info.axes[a]);
        const bool kept = own >= 0 && (strchr("yxc", data->axes[own]) || strcmp(op, "none") == 0);
        strides[a] = axis_stride(&stack->info, a);
        count *= pooled[a] = kept ? 1 : stack->info.shape[a];
        first += kept ? position[own] * strides[a] : 0;
    }
    double *line = allocate(count, sizeof *line);
    int64_t at[VXM_MAX_AXES] = {0}, k = 0;
    do {
        int64_t offset = first;
        for (int a = 0; a < stack->info.ndim; a++)
            offset += at[a] * strides[a];
        line[k++] = image_get(stack, offset);
    } while (next_position(stack->info.ndim, pooled, at));
    double value = line[0];
    if (count > 1)
        value = strcmp(op, "median") == 0 ? median_of(line, count)
                                          : sum_of(line, count) / (double)count;
    free(line);
    return value;
}

static double field_value(const step_call *call, const char *name, const vxm_image_info *data,
                          const int64_t *position)
{
    char *end;
    const double number = strtod(name, &end);
    if (*end == '\0')
        return number;
    return reduced_value(&call->operand[strcmp(name, "image1") == 0], data, position,
                         call_value(call, "reduce", "mean"));
}

/* Whether the frames of a flat or dark could be one for each of the data's channels. */
static bool may_hold_channels(const step_call *call, const char *name, const vxm_image_info *data)
{
    if (strncmp(name, "image", strlen("image")) != 0 ||
        strcmp(call_value(call, "reduce", "mean"), "none") == 0)
        return false;
    const vxm_image_info *field = &call->operand[strcmp(name, "image1") == 0].info;
    const int64_t channels = group_count(data, "c");
    return channels > 1 && group_count(field, "c") == 1 && find_axis(field, 'z') >= 0 &&
           group_count(field, "z") == channels;
}

static bool apply_flatfield(const step_call *call, reference *data)
{
    /* Bare arrays carry no frame numbers to interpolate by. */
    if (strcmp(call_value(call, "interpolate", "false"), "true") == 0)
        return false;
    if (may_hold_channels(call, call->bare, &data->info) ||
        may_hold_channels(call, call_value(call, "dark", "0"), &data->info))
        return false;
    const double low = call_number(call, "min", -INFINITY);
    const double high = call_number(call, "max", INFINITY);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        const double dark = field_value(call, call_value(call, "dark", "0"), &data->info, position);
        const double span = field_value(call, call->bare, &data->info, position) - dark;
        const double value = (data->values[i] - dark) / (span == 0 ? 1e-9 : span);
        data->values[i] = isnan(value) ? value : fmin(fmax(value, low), high);
        data->magnitudes[i++] = 0;
    } while (next_position(data->info.ndim, data->info.shape, position));
    mark_computed(data);
    return true;
}

/* A flat or dark: as the data for reduce=none, a stack for another reduce=, else one frame. */
static image random_field(const step_case *c, vxm_image_info input, dice *d)
{
    const bool whole = strstr(c->step, "reduce=none"), keeps_channels = dice_one_in(d, 2);
    phrase shape = {""};
    if (!whole && strstr(c->step, "reduce="))
        phrase_add(&shape, "z%d ", (int)dice_between(d, 2, 5));
    for (int a = 0; a < input.ndim; a++)
        if (whole || strchr(keeps_channels ? "cyx" : "yx", input.axes[a]))
            phrase_add(&shape, "%c%d ", input.axes[a], (int)input.shape[a]);
    const vxm_type type =
        dice_one_in(d, 2) ? c->type : (vxm_type)dice_between(d, 0, TYPE_COUNT - 1);
    const bool tame = type != c->type && traits[type].is_float;
    return image_random(info_of(type, shape.text), tame ? FILL_FEW_NON_FINITE : c->fill, d);
}

static const row rows[] = {
    {"image0;image0 dark=image1;image0 dark=100 min=-0.5;2000.5 dark=image1 max=0.7;7 dark=7;"
     "image0 dark=image1 reduce=none min=1e-9 max=200 prepared=true",
     plain_frames, EACH_KERNEL},
    {"image0 dark=image1 reduce=mean;image0 dark=image1 reduce=median", plain_frames, TAME_FLOATS},
    {"image0 dark=image1;image0 dark=3 min=0 max=2", aligned_stacks,
     EACH_PAIR | EACH_KERNEL | TAME_FLOATS},
    {"image0 interpolate=true;image0 interpolate=false prepared=false", small_frames, EACH_ONCE},
    {0}};

static const known_result known[] = {
    {"flatfield 110 dark=10", "y1 x2", {60, 5}, {0.5, -0.05}, 5e-7},
    {"flatfield 10 dark=10", "y1 x1", {11}, {1e9}, 1e4},
    {"flatfield 10 dark=10", "y1 x1", {10}, {0}, 0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const reductions[] = {"mean", "none", "median"};
    dice *d = &state->dice;
    if (!has_frames(state))
        return (phrase){""};
    const bool whole = dice_one_in(d, 2);
    const phrase flat =
        draw_operand(state, operand_info(state->info, whole ? OPERAND_WHOLE : OPERAND_FRAME, d));
    /* A median takes its frames along one axis. */
    const bool two_stacks = length_of(state, 't') && length_of(state, 'z');
    /* Prepared, as it is when the step runs alone. */
    return phrase_of("flatfield %s dark=3 reduce=%s prepared=true", flat.text,
                     reductions[whole ? dice_between(d, 0, two_stacks ? 1 : 2) : 0]);
}

STEP_TEST(flatfield) = {
    .name = "flatfield",
    .reference = apply_flatfield,
    .rows = rows,
    .known = known,
    .operand = random_field,
    .draw = draw,
    .kind = "correction",
};
