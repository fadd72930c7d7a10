/* test_windows.py has the oracle of rolling-ball. */
#include "support/step_test.h"

static const known_result rolling_ball_known[] = {{"rolling-ball 1 smooth=false",
                                                   "y3 x3",
                                                   {5, 5, 5, 5, 25, 5, 5, 5, 5},
                                                   {0, 0, 0, 0, 19, 0, 0, 0, 0},
                                                   0},
                                                  {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"2", "4 light=true", "11 smooth=false",
                                            "31 result=background"};
    if (!has_frames(state))
        return (phrase){""};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(rolling_ball) = {
    .name = "rolling-ball", .known = rolling_ball_known, .draw = draw, .kind = "window"};
