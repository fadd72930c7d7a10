/* The reference, cases and random calls of neglog. */
#include <math.h>
#include <stdlib.h>

#include "support/step_test.h"

static bool apply_neglog(const step_call *call, reference *data)
{
    const double least = call->bare ? strtod(call->bare, NULL) : 1e-6;
    for (int64_t i = voxel_count(&data->info) - 1; i >= 0; i--) {
        data->values[i] = -log(data->values[i] < least ? least : data->values[i]);
        data->magnitudes[i] = 1;
    }
    mark_computed(data);
    return true;
}

static const row rows[] = {{";0;1e-40;900", few_shapes, EACH_KERNEL}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"1e-6", "50"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(neglog) = {
    .name = "neglog",
    .reference = apply_neglog,
    .rows = rows,
    .draw = draw,
    .kind = "correction",
};
