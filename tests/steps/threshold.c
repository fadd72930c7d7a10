/* test_windows.py has the oracles of threshold. */
#include <math.h>

#include "support/step_test.h"

static const known_result threshold_known[] = {
    {"threshold 2", "x4", {1, 2, 3, NAN}, {0, 0, 1, 0}, 0},
    {"threshold otsu", "y2 x3", {1, 2, 9, 1, 10, 8}, {0, 0, 1, 0, 1, 1}, 0},
    {"threshold mean below=true", "x3", {1, 2, 9}, {1, 1, 0}, 0},
    {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {
        "100",         "otsu", "li per=none",   "triangle below=true",
        "yen bins=50", "mean", "local sigma=1", "sauvola size=3 range=100"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(threshold) = {
    .name = "threshold", .known = threshold_known, .draw = draw, .kind = "global"};
