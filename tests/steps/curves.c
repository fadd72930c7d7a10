/* bleach, lookup, fit-exponential, hysteresis and preview. test_curves.py and test_preview.py have
 * their oracles. */
#include <math.h>

#include "support/step_test.h"

static const known_result bleach_known[] = {
    {"bleach background=1", "t3 x2", {9, 5, 5, 3, 2, 3}, {9, 5, 9, 5, 5, 9}, 0}, {0}};
static const known_result lookup_known[] = {
    {"lookup 5,6,7", "x6", {2, 0, -1, 3, 0.5, NAN}, {7, 5, NAN, NAN, NAN, NAN}, 0}, {0}};
/* 1 / ln 2 and 1 / ln 4; a voxel that rises; and one with a single positive echo. */
static const known_result fit_exponential_known[] = {
    {"fit-exponential 1,2,3 result=t2",
     "t3 x4",
     {8, 16, 1, 5, 4, 4, 2, 0, 2, 1, 3, 0},
     {1.442695, 0.7213475, NAN, NAN},
     2e-6},
    {"fit-exponential 1,2,3 result=amplitude method=log", "t3 x1", {8, 4, 2}, {16}, 2e-5},
    {0}};
static const known_result hysteresis_known[] = {
    {"hysteresis 1,0,-1,0 ! as loop ! from loop::magnetization",
     "t4 x1",
     {10, 9, 2, 4},
     {1, 0.75, -1, -0.5},
     0},
    {0}};
static const known_result preview_known[] = {
    {"preview size=16 percentiles=0,100 ! crop y=0 x=0:16:4 c=1",
     "y2 x4",
     {0, 1, 2, 5, 0, 0, 0, 0},
     {0, 51, 102, 255},
     0},
    {0}};

static phrase draw_bleach(draft *state, const char *name)
{
    return length_of(state, 't') && !traits[state->info.type].is_float
               ? phrase_of("%s background=-3e9 method=%s", name,
                           dice_one_in(&state->dice, 2) ? "ratio" : "exponential")
               : (phrase){""};
}

static phrase draw_lookup(draft *state, const char *name)
{
    /* Switch times need a row for each frame. */
    if (state->has_moved_frames)
        return (phrase){""};
    phrase step = phrase_of("%s 0.5", name);
    for (int n = 1; n < 32; n++)
        phrase_add(&step, ",%d", (int)dice_between(&state->dice, -9, 9));
    return step;
}

static phrase draw_fit(draft *state, const char *name)
{
    static const char *const results[] = {"t2", "amplitude", "r2"};
    const int64_t echoes = length_of(state, 't');
    if (echoes < 2 || echoes > 32)
        return (phrase){""};
    phrase step = phrase_of("%s result=%s times=1", name, DICE_PICK(&state->dice, results));
    for (int n = 2; n <= echoes; n++)
        phrase_add(&step, ",%d", n);
    return step;
}

STEP_TEST(bleach) = {
    .name = "bleach", .known = bleach_known, .draw = draw_bleach, .kind = "curves"};
STEP_TEST(lookup) = {
    .name = "lookup", .known = lookup_known, .draw = draw_lookup, .kind = "curves"};
STEP_TEST(fit_exponential) = {
    .name = "fit-exponential", .known = fit_exponential_known, .draw = draw_fit, .kind = "curves"};
/* These two end a pipeline, and their nodes are those of other steps. */
STEP_TEST(hysteresis) = {
    .name = "hysteresis", .known = hysteresis_known, .draw = draw_nothing, .kind = "curves"};
STEP_TEST(preview) = {
    .name = "preview", .known = preview_known, .draw = draw_nothing, .kind = "curves"};
