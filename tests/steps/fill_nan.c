/* The reference, cases and random calls of fill-nan. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_windows.h"
#include "support/step_test.h"

static double median_of_finite_neighbours(const window *w)
{
    double finite[9] = {0};
    int64_t count = 0;
    for (int64_t tap = 0; tap < w->count; tap++)
        if (w->sources[tap] >= 0 && isfinite(window_value(w, tap)))
            finite[count++] = window_value(w, tap);
    return count ? value_of_rank(finite, count, (count - 1) / 2) : 0;
}

static bool apply_fill_nan(const step_call *call, reference *data)
{
    const char *value = call->bare ? call->bare : "0";
    const bool by_median = strcmp(value, "median") == 0;
    const double number = cast_to(data->info.type, strtod(value, NULL));
    window w = frame_window(data, "constant", 1);
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        result.values[i] = data->values[i];
        if (!isfinite(data->values[i])) {
            window_move(&w, position);
            result.values[i] = by_median ? median_of_finite_neighbours(&w) : number;
        }
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(w.sources);
    reference_replace(data, result);
    return true;
}

static const row rows[] = {{";-0.1;median", frame_shapes, EACH_ONCE}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"7", "median"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(fill_nan) = {
    .name = "fill-nan",
    .reference = apply_fill_nan,
    .rows = rows,
    .draw = draw,
    .kind = "correction",
};
