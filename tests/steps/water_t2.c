/* water-t2: the echoes that it simulates, against known ones at a spacing of 10 ms.
 * python/package/test_water_t2.py has its phantoms and a real scan. */
#include <math.h>

#include "steps/water_t2/echoes.h"
#include "support/step_test.h"

enum { ECHOES = 8 };

static void expect_echoes(const vxm_sequence *sequence, double t1, double t2, double b1,
                          const double *wanted)
{
    double got[ECHOES];
    vxm_simulate(sequence, t1, t2, b1, got);
    for (int n = 0; n < ECHOES; n++)
        if (!(fabs(got[n] - wanted[n]) <= 1e-6))
            note_failure("T2 %g, B1 %g: echo %d is %.7f, not %.7f", t2, b1, n + 1, got[n],
                         wanted[n]);
}

static void single_trains(void **state)
{
    double decay[ECHOES];
    for (int n = 0; n < ECHOES; n++)
        decay[n] = exp(-10.0 * (n + 1) / 40);
    expect_echoes(&(vxm_sequence){ECHOES, 1, 10, {90}, {180}}, 1400, 40, 1, decay);
    expect_echoes(
        &(vxm_sequence){ECHOES, 1, 10, {90}, {120}}, 1400, 40, 1,
        (double[]){0.584101, 0.631145, 0.416213, 0.371477, 0.287001, 0.241111, 0.176626, 0.164619});
    expect_echoes(
        &(vxm_sequence){ECHOES, 1, 10, {72}, {144}}, 365, 151, 1,
        (double[]){0.805115, 0.831176, 0.718947, 0.716379, 0.646852, 0.617266, 0.577555, 0.538136});
}

static void the_usual_slice(void **state)
{
    vxm_sequence sinc = {.echoes = ECHOES, .spacing = 10};
    vxm_use_sinc_profile(&sinc);
    expect_echoes(
        &sinc, 1400, 40, 1,
        (double[]){0.199063, 0.193793, 0.148011, 0.125745, 0.096608, 0.082765, 0.063437, 0.055280});
    expect_echoes(
        &sinc, 1400, 40, 0.8,
        (double[]){0.143882, 0.160747, 0.119560, 0.106386, 0.081273, 0.071923, 0.055174, 0.049604});
    expect_echoes(
        &sinc, 365, 151, 1,
        (double[]){0.239222, 0.262875, 0.242811, 0.231588, 0.215874, 0.204609, 0.191064, 0.180874});
}

static const struct CMUnitTest tests[] = {
    NOTING_TEST(single_trains), NOTING_TEST(the_usual_slice), {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const results[] = {"t2", "ff", "score", "score ff-map=0.2"};
    if (!has_frames(state) || depth_of(state) < 4 || state->has_moved_frames)
        return (phrase){""};
    return phrase_of(
        "water-t2 echo-spacing=10 t2=20,80,2 b1=0.6,1,2 noise=1 echoes=4 axis=%c result=%s",
        stack_axis_of(state), DICE_PICK(&state->dice, results));
}

STEP_TEST(water_t2) = {
    .name = "water-t2",
    .tests = tests,
    .draw = draw,
    .kind = "search",
};
