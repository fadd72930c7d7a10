/* label, fill-holes, size-filter and clear-border. test_labels.py has their oracles. */
#include "support/step_test.h"

static const known_result label_known[] = {{"label",
                                            "y3 x4",
                                            {1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0},
                                            {1, 1, 0, 1, 0, 0, 1, 0, 2, 0, 0, 0},
                                            0},
                                           {"label connectivity=face",
                                            "y3 x4",
                                            {1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0},
                                            {1, 1, 0, 2, 0, 0, 3, 0, 4, 0, 0, 0},
                                            0},
                                           {0}};

static const known_result fill_holes_known[] = {{"fill-holes",
                                                 "y3 x4",
                                                 {0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0},
                                                 {0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0},
                                                 0},
                                                {0}};

static const known_result size_filter_known[] = {
    {"threshold 0 ! size-filter min=2",
     "y3 x4",
     {1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 0},
     {1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0},
     0},
    {"convert uint32 ! size-filter max=1", "x5", {7, 9, 7, 0, 4}, {0, 2, 0, 0, 1}, 0},
    {0}};

static const known_result clear_border_known[] = {{"convert uint32 ! clear-border",
                                                   "y3 x4",
                                                   {3, 0, 0, 0, 0, 3, 8, 0, 0, 0, 0, 5},
                                                   {0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0},
                                                   0},
                                                  {0}};

static phrase draw_label(draft *state, const char *name)
{
    static const char *const arguments[] = {"", "connectivity=face", "by=value tolerance=30",
                                            "by=value connectivity=edge background=1"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

static phrase draw_holes(draft *state, const char *name)
{
    static const char *const arguments[] = {"", "connectivity=full", "max=3"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

/* Any other input would have to be read to tell a mask from labels. */
static phrase draw_filter(draft *state, const char *name)
{
    static const char *const before[] = {"label by=value", "threshold 40"};
    const bool is_by_size = name[0] == 's', renumbers = dice_one_in(&state->dice, 2);
    return phrase_of("%s ! %s %s renumber=%d", DICE_PICK(&state->dice, before), name,
                     is_by_size ? "min=2" : "", renumbers);
}

STEP_TEST(label) = {.name = "label", .known = label_known, .draw = draw_label, .kind = "objects"};
STEP_TEST(fill_holes) = {
    .name = "fill-holes", .known = fill_holes_known, .draw = draw_holes, .kind = "objects"};
STEP_TEST(size_filter) = {
    .name = "size-filter", .known = size_filter_known, .draw = draw_filter, .kind = "objects"};
STEP_TEST(clear_border) = {
    .name = "clear-border", .known = clear_border_known, .draw = draw_filter, .kind = "objects"};
