/* mean, variance and std. test_windows.py has their oracles. */
#include "support/step_test.h"

static const known_result mean_known[] = {
    {"mean 1,3 border=nearest", "y1 x4", {3, 0, 6, 9}, {2, 3, 5, 8}, 0},
    {"mean radius=1 border=constant", "y2 x2", {5, 10, 15, 20}, {6, 7, 8, 9}, 0},
    {0}};

static const known_result variance_known[] = {
    {"variance 1,3 border=nearest", "y1 x4", {3, 0, 6, 9}, {2, 6, 14, 2}, 1e-06}, {0}};

static const known_result std_known[] = {
    {"std 1,3 border=wrap", "y1 x3", {1, 4, 7}, {2.4494897, 2.4494897, 2.4494897}, 1e-06}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const windows[] = {"3",     "1,5",         "radius=1", "radius=2,1.5",
                                          "3,3,1", "radius=1,1,1"};
    const int64_t last = (int64_t)COUNT_OF(windows) - (depth_of(state) ? 1 : 3);
    const char *window = windows[dice_between(&state->dice, 0, last)];
    return phrase_of("%s %s border=%s", name, window, draw_border(state));
}

STEP_TEST(mean) = {.name = "mean", .known = mean_known, .draw = draw, .kind = "window"};
STEP_TEST(variance) = {.name = "variance", .known = variance_known, .draw = draw, .kind = "window"};
STEP_TEST(std) = {.name = "std", .known = std_known, .draw = draw, .kind = "window"};
