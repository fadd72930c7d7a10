/* dog, gradient and laplacian. test_windows.py has their oracles. */
#include "support/step_test.h"

static const known_result dog_known[] = {
    {"dog 0 high=0,1 border=nearest",
     "y1 x6",
     {100, 0, 0, 0, 1000, 0},
     {29.918996, -34.484688, -59.846809, -242.428015, 601.043148, -241.971446},
     0.001},
    {0}};

static const known_result gradient_known[] = {
    {"gradient", "y2 x2", {0, 6, 8, 14}, {5, 5, 5, 5}, 0},
    {"gradient axis=x", "y1 x3", {9, 5, 3}, {-2, -3, -1}, 0},
    {0}};

static const known_result laplacian_known[] = {
    {"laplacian 0", "y1 x4", {0, 1, 4, 9}, {1, 2, 2, -5}, 0}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"0", "0.7", "1,0.4", "0.5 border=wrap"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

STEP_TEST(dog) = {.name = "dog", .known = dog_known, .draw = draw, .kind = "window"};
STEP_TEST(gradient) = {.name = "gradient", .known = gradient_known, .draw = draw, .kind = "window"};
STEP_TEST(laplacian) = {
    .name = "laplacian", .known = laplacian_known, .draw = draw, .kind = "window"};
