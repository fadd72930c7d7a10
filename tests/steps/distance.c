/* distance and expand-labels. test_labels.py has their oracles. */
#include "support/step_test.h"

static const known_result distance_known[] = {
    {"distance", "y2 x3", {0, 1, 1, 1, 1, 1}, {0, 1, 2, 1, 1.4142135, 2.236068}, 1e-06},
    {"distance signed=true max=2", "x5", {0, 1, 1, 1, 1}, {-1, 1, 2, 2, 2}, 0},
    {0}};

static const known_result expand_labels_known[] = {
    {"expand-labels 2", "x9", {5, 0, 0, 0, 2, 0, 0, 0, 0}, {5, 5, 2, 2, 2, 2, 2, 0, 0}, 0}, {0}};

static phrase draw_distance(draft *state, const char *name)
{
    static const char *const arguments[] = {"", "max=3", "signed=true"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

static phrase draw_expand(draft *state, const char *name)
{
    static const char *const arguments[] = {"1", "2.5"};
    if (traits[state->info.type].lowest < 0)
        return (phrase){""};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(distance) = {
    .name = "distance", .known = distance_known, .draw = draw_distance, .kind = "objects"};
STEP_TEST(expand_labels) = {
    .name = "expand-labels", .known = expand_labels_known, .draw = draw_expand, .kind = "objects"};
