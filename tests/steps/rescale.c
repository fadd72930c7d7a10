/* The reference, cases and random calls of rescale. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_groups.h"
#include "support/step_test.h"

/* False if the limits cross. */
static bool rescale_group(const step_call *call, reference *data, int64_t group, vxm_type type)
{
    const char *per = per_letters(call);
    char *comma;
    const double first = strtod(call_value(call, "percentiles", "0,100"), &comma);
    const double second = strtod(comma + 1, NULL);
    const double without_data = call_number(call, "min", call_number(call, "max", 0));
    sample s = sample_create(data, per, group);
    const double low = call_number(call, "min", s.count ? percentile_of(&s, first) : without_data);
    const double high =
        call_number(call, "max", s.count ? percentile_of(&s, second) : without_data);
    free(s.sorted);
    const double lowest = traits[type].is_float ? 0 : traits[type].lowest;
    const double highest = traits[type].is_float ? 1 : traits[type].highest;
    for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--) {
        if (group_of(&data->info, per, i) != group)
            continue;
        const double value = data->values[i];
        const double part = high > low ? (value - low) / (high - low) : 0;
        const double mapped = fmin(fmax(part * (highest - lowest) + lowest, lowest), highest);
        data->values[i] = cast_to(type, isnan(value) ? NAN : mapped);
        data->magnitudes[i] = 0;
    }
    return low <= high;
}

static bool apply_rescale(const step_call *call, reference *data)
{
    int type = 0;
    while (strcmp(call->bare, traits[type].name) != 0)
        if (++type == TYPE_COUNT)
            return false;
    for (int64_t g = group_count(&data->info, per_letters(call)) - 1; g >= 0; g--)
        if (!rescale_group(call, data, g, (vxm_type)type))
            return false;
    data->info.type = (vxm_type)type;
    if (traits[type].is_float)
        mark_computed(data);
    return true;
}

static const row rows[] = {
    {"uint8;int8;uint16;int16;uint32;int32;float32;float64", few_shapes, EACH_ONCE},
    {"uint8 min=0 max=510;int16 min=-1.5 max=1100;uint16 min=-1e10;float32 max=1e10;"
     "uint8 percentiles=0.1,99.9;uint16 percentiles=25,70",
     few_shapes, EACH_KERNEL},
    {"uint8;uint8 per=none;int16 per=tz;uint16 percentiles=10,90 per=pc", hyperstacks, EACH_ONCE},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"uint8", "float32 per=none", "int16 per=tz",
                                            "uint16 percentiles=1,99", "uint16 min=-100 max=1200"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(rescale) = {
    .name = "rescale",
    .reference = apply_rescale,
    .rows = rows,
    .draw = draw,
    .kind = "global",
};
