/* The reference, cases and random calls of clip. */
#include <math.h>
#include <stdlib.h>

#include "support/step_test.h"

static bool apply_clip(const step_call *call, reference *data)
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

static const row rows[] = {
    {"0;max=0;50 max=1000;-1.5 max=100.5;0.1 max=1e10;300;max=-200;min=-1e30 max=1e30;"
     "16777217 max=2147483647;7 max=7",
     few_shapes, EACH_ONCE},
    {0}};

static phrase draw(draft *state, const char *name)
{
    /* Wide enough to keep most of the noise, without which equal results would mean little. */
    static const char *const arguments[] = {"-20", "max=1100", "-50.5 max=1150.5"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(clip) = {
    .name = "clip",
    .reference = apply_clip,
    .rows = rows,
    .draw = draw,
    .kind = "voxel",
};
