/* erode, dilate, opening, closing and top-hat. */
#include <math.h>
#include <stdlib.h>

#include "support/reference_windows.h"
#include "support/step_test.h"

static bool is_in_ball(const window *w, const double *radii, int64_t tap)
{
    double sum = 0;
    for (int a = 0; a < w->data->info.ndim; tap /= w->sizes[a++]) {
        const int64_t offset = tap % w->sizes[a] - w->sizes[a] / 2;
        sum += pow((double)offset / fmax(radii[a], 0.5), 2);
    }
    return sum <= 1 + 1e-12;
}

/* `sign` is 1 to erode, and -1 to dilate. */
static bool take_extreme(const step_call *call, reference *data, double sign)
{
    double sizes[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1}, radii[VXM_MAX_AXES] = {0};
    if (!numbers_by_axis(call_value(call, "radius", call->bare), &data->info,
                         call->bare ? sizes : radii))
        return false;
    for (int a = 0; a < VXM_MAX_AXES && !call->bare; a++)
        sizes[a] = 2 * floor(radii[a]) + 1;
    window w = window_create(data, "constant", sizes);
    reference result = reference_create(data->info);
    int64_t centre[VXM_MAX_AXES] = {0}, i = 0;
    do {
        window_move(&w, centre);
        double best = data->values[i];
        for (int64_t tap = 0; tap < w.count; tap++)
            if (w.sources[tap] >= 0 && sign * window_value(&w, tap) < sign * best &&
                (call->bare || is_in_ball(&w, radii, tap)))
                best = window_value(&w, tap);
        result.values[i++] = best;
    } while (next_position(data->info.ndim, data->info.shape, centre));
    free(w.sources);
    reference_replace(data, result);
    data->zeros_are_equal = true;
    return true;
}

static bool apply_erode(const step_call *call, reference *data)
{
    return take_extreme(call, data, 1);
}

static bool apply_dilate(const step_call *call, reference *data)
{
    return take_extreme(call, data, -1);
}

static const row rows[] = {{"3;7,1;radius=2.5", few_frames, EACH_KERNEL | ODD_FLOATS},
                           {"7,3,3;radius=1,1,1", few_volumes, EACH_ONCE},
                           {0}};

static const known_result opening_known[] = {
    {"opening 1,3", "y1 x6", {1, 9, 1, 5, 6, 7}, {1, 1, 1, 5, 6, 6}, 0}, {0}};

static const known_result closing_known[] = {
    {"closing 1,3", "y1 x6", {1, 9, 1, 5, 6, 7}, {9, 9, 6, 6, 6, 7}, 0}, {0}};

static const known_result top_hat_known[] = {
    {"top-hat 1,3", "y1 x6", {1, 9, 1, 5, 6, 7}, {0, 8, 0, 0, 0, 1}, 0},
    {"top-hat 1,3 kind=dark", "y1 x6", {1, 9, 1, 5, 6, 7}, {8, 0, 5, 1, 0, 0}, 0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const windows[] = {"3",     "7,1",         "radius=1", "radius=3,1.5",
                                          "7,1,3", "radius=1,1,1"};
    const int64_t last = (int64_t)COUNT_OF(windows) - (depth_of(state) ? 1 : 3);
    return phrase_of("%s %s", name, windows[dice_between(&state->dice, 0, last)]);
}

STEP_TEST(erode) = {
    .name = "erode", .reference = apply_erode, .rows = rows, .draw = draw, .kind = "window"};
STEP_TEST(dilate) = {
    .name = "dilate", .reference = apply_dilate, .rows = rows, .draw = draw, .kind = "window"};
STEP_TEST(opening) = {.name = "opening", .known = opening_known, .draw = draw, .kind = "window"};
STEP_TEST(closing) = {.name = "closing", .known = closing_known, .draw = draw, .kind = "window"};
STEP_TEST(top_hat) = {.name = "top-hat", .known = top_hat_known, .draw = draw, .kind = "window"};
