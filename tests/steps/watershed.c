/* maxima, watershed, split and voronoi-otsu. test_labels.py has their oracles. */
#include "support/step_test.h"

static const known_result maxima_known[] = {
    {"maxima", "x7", {1, 3, 2, 5, 5, 0, 1}, {0, 1, 0, 2, 2, 0, 3}, 0}, {0}};

static const known_result watershed_known[] = {
    {"as heights ! maxima ! as peaks ! from heights ! watershed seeds=peaks invert=true",
     "x7",
     {1, 3, 2, 5, 5, 0, 1},
     {1, 1, 2, 2, 2, 2, 3},
     0},
    {0}};

static const known_result split_known[] = {{"split 0",
                                            "x12",
                                            {0, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0, 0},
                                            {0, 1, 1, 1, 0, 2, 2, 2, 2, 2, 0, 0},
                                            0},
                                           {0}};

static const known_result voronoi_otsu_known[] = {
    {"voronoi-otsu 0 outline=0", "x8", {0, 8, 9, 7, 7, 8, 0, 0}, {0, 1, 1, 1, 2, 2, 0, 0}, 0}, {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const arguments[] = {"1", "0.6", "2"};
    return phrase_of("%s %s", name, DICE_PICK(&state->dice, arguments));
}

static phrase draw_watershed(draft *state, const char *name)
{
    static const char *const options[] = {"", "invert=true", "connectivity=full"};
    vxm_image_info info = state->info;
    info.type = VXM_UINT8;
    image seeds = image_create(info);
    for (int64_t i = voxel_count(&info) - 1; i >= 0; i--)
        image_set(&seeds, i, dice_one_in(&state->dice, 200) ? (double)(i % 251) : 0);
    return phrase_of("%s seeds=%s %s", name, give_operand(state, seeds).text,
                     DICE_PICK(&state->dice, options));
}

STEP_TEST(maxima) = {.name = "maxima", .known = maxima_known, .draw = draw, .kind = "objects"};
STEP_TEST(watershed) = {
    .name = "watershed", .known = watershed_known, .draw = draw_watershed, .kind = "objects"};
STEP_TEST(split) = {.name = "split", .known = split_known, .draw = draw, .kind = "objects"};
STEP_TEST(voronoi_otsu) = {
    .name = "voronoi-otsu", .known = voronoi_otsu_known, .draw = draw, .kind = "objects"};
