/* The reference, cases and random calls of convert. */
#include <math.h>
#include <string.h>

#include "support/step_test.h"

static bool apply_convert(const step_call *call, reference *data)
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

static const row rows[] = {
    {"uint8;int8;uint16;int16;uint32;int32;float32;float64", few_shapes, EACH_ONCE}, {0}};

static const known_result known[] = {
    {"convert uint8", "y1 x6", {0.5, 1.5, 2.5, -3, 300, NAN}, {0, 2, 2, 0, 255, 0}, 0},
    {"convert int32",
     "y1 x6",
     {-0.5, -1.5, 0x1p31, -0x1p32, INFINITY, NAN},
     {0, -2, INT32_MAX, INT32_MIN, INT32_MAX, 0},
     0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"uint16",  "int16",   "int32",   "uint32", "int8",
                                            "float32", "float64", "float64", "uint8"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(convert) = {
    .name = "convert",
    .reference = apply_convert,
    .rows = rows,
    .known = known,
    .draw = draw,
    .kind = "voxel",
};
