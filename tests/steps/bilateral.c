/* The reference, cases and random calls of bilateral. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_windows.h"
#include "support/step_test.h"

/* The square of a tap's distance from the centre. */
static double squared_distance(const window *w, int64_t tap)
{
    int64_t sum = 0;
    for (int a = 0; a < w->data->info.ndim; tap /= w->sizes[a++]) {
        const int64_t offset = tap % w->sizes[a] - w->sizes[a] / 2;
        sum += offset * offset;
    }
    return (double)sum;
}

static void smooth_once(reference *data, double sigma, double delta, int64_t radius,
                        const char *border)
{
    window w = frame_window(data, border, radius);
    double *spatial = allocate(w.count, sizeof *spatial);
    for (int64_t tap = 0; tap < w.count; tap++)
        spatial[tap] = exp(-squared_distance(&w, tap) / (2 * sigma * sigma));
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        window_move(&w, position);
        double sum = 0, weights = 0;
        for (int64_t tap = 0; tap < w.count; tap++) {
            const double value = window_value(&w, tap), gap = (value - data->values[i]) / delta;
            const double weight = spatial[tap] * exp(-gap * gap / 2);
            sum += weight * value;
            weights += weight;
            if (w.sources[tap] >= 0 && data->magnitudes[w.sources[tap]] > result.magnitudes[i])
                result.magnitudes[i] = data->magnitudes[w.sources[tap]];
        }
        result.values[i++] = sum / weights;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(spatial);
    free(w.sources);
    reference_replace(data, result);
}

static bool apply_bilateral(const step_call *call, reference *data)
{
    const double sigma = strtod(call->bare, NULL), delta = call_number(call, "delta", NAN);
    const int64_t radius = (int64_t)call_number(call, "radius", ceil(2.5 * sigma));
    const char *border = call_value(call, "border", "reflect");
    double in_frame[VXM_MAX_AXES] = {0};
    numbers_by_axis("1", &data->info, in_frame);
    for (int a = 0; a < data->info.ndim; a++) {
        if (in_frame[a] == 0)
            continue;
        if (strcmp(border, "flip") == 0 && data->info.shape[a] < 2 * radius)
            return false;
        if (strcmp(call_value(call, "presmooth", "false"), "true") == 0)
            blur_axis(data, a, sigma, radius, border);
    }
    for (int left = (int)call_number(call, "iterations", 1); left > 0; left--)
        smooth_once(data, sigma, delta, radius, border);
    mark_computed(data);
    return true;
}

static const char *const tiny_frames[] = {"z2 y3 x5", NULL};

static const row rows[] = {
    {"1 delta=50 radius=1", frame_shapes, EACH_PAIR},
    {"2 delta=50", tiled_frames, EACH_PAIR | EACH_KERNEL},
    {"6 delta=100;5 delta=100 radius=16", wide_frames, EACH_KERNEL},
    {"20 delta=100 radius=41;50 delta=100 radius=129", tiny_frames, EACH_KERNEL},
    {"1.5 delta=15 radius=2 presmooth=true;0.3 delta=1e-30;1 delta=1e30 presmooth=false;"
     "2 delta=1e9 radius=3;1 delta=80 iterations=2;2 delta=60 iterations=3 presmooth=true",
     small_frames, EACH_PAIR},
    {0}};

#define FOUR_ROWS(...)                                     \
    {                                                      \
        __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__ \
    }

static const known_result known[] = {
    {"bilateral 1.5 delta=15 radius=2 border=flip", "y4 x6", FOUR_ROWS(0, 10, 20, 100, 110, 120),
     FOUR_ROWS(7.473758, 10, 14.590621, 105.409379, 110, 112.526242), 1e-3},
    {"bilateral 1.5 delta=15 radius=2 border=flip presmooth=true", "y4 x6",
     FOUR_ROWS(0, 10, 20, 100, 110, 120),
     FOUR_ROWS(18.127508, 32.560615, 41.969715, 78.030285, 87.439385, 101.872492), 1e-3},
    {0}};

static void every_small_bilateral_reaches_exactly_as_far(void **state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "constant"};
    for (int radius = 1; radius <= 17; radius++) {
        const phrase step =
            phrase_of("bilateral 9 delta=99 radius=%d border=%s", radius, borders[radius % 5]);
        check_case(&(step_case){step.text, "y37 x71", VXM_FLOAT32, FILL_FEW_NON_FINITE});
    }
}

static const struct CMUnitTest tests[] = {NOTING_TEST(every_small_bilateral_reaches_exactly_as_far),
                                          {0}};

static phrase draw(draft *state, const char *name)
{
    dice *d = &state->dice;
    const int radius = (int)dice_between(d, 1, 3), iterations = (int)dice_between(d, 1, 3);
    const bool can_flip =
        length_of(state, 'y') >= 2 * radius && length_of(state, 'x') >= 2 * radius;
    const char *border = dice_one_in(d, 3) && can_flip ? "flip" : draw_border(state);
    return phrase_of("bilateral 1.5 delta=60 radius=%d iterations=%d presmooth=%s border=%s",
                     radius, iterations, dice_one_in(d, 3) ? "true" : "false", border);
}

STEP_TEST(bilateral) = {
    .name = "bilateral",
    .reference = apply_bilateral,
    .rows = rows,
    .known = known,
    .tests = tests,
    .draw = draw,
    .varies_by_backend = true,
};
