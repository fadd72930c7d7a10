/* The steps that resample or move voxels. test_geometry.py has their oracles. */
#include <math.h>

#include "support/step_test.h"

static const known_result affine_known[] = {
    {"affine 0,1,0,1,0,0 shape=3,2", "y2 x3", {1, 2, 3, 4, 5, 6}, {1, 4, 2, 5, 3, 6}, 0},
    {"affine 1,0,0,0,0.5,0 shape=1,6 fill=9", "y1 x3", {1, 3, 7}, {1, 2, 3, 5, 7, 8}, 0},
    {0}};
static const known_result resize_known[] = {
    {"resize 1,2", "y1 x2", {0, 4}, {0, 1, 3, 4}, 0},
    {"resize 1,0.5 interpolation=nearest", "y1 x4", {1, 2, 3, 4}, {2, 4}, 0},
    {0}};
static const known_result rotate_known[] = {{"rotate 90 expand=true interpolation=cubic",
                                             "y2 x3",
                                             {1, 2, 3, 4, 5, 6},
                                             {3, 6, 2, 5, 1, 4},
                                             0},
                                            {0}};
static const known_result shift_known[] = {
    {"shift 0,1", "y1 x4", {1, NAN, 3, 4}, {0, 1, NAN, 3}, 0},
    {"shift 0,0.5 interpolation=cubic border=nearest", "y1 x4", {0, 16, 0, 0}, {-1, 9, 9, -1}, 0},
    {0}};
static const known_result deskew_known[] = {
    {"deskew 90 step=1", "z2 y3 x1", {1, 2, 3, 4, 5, 6}, {3, 6, 2, 5, 1, 4}, 0},
    {"deskew 60 step=2 frame=sheet", "z2 y2 x1", {1, 2, 3, 4}, {1, 2, 0, 0, 0, 3, 4, 0}, 0},
    {0}};
static const known_result resample_known[] = {
    {"as whole ! crop x=1::2 ! resample like=whole", "y1 x5", {9, 2, 9, 6, 9}, {1, 2, 4, 6, 3}, 0},
    {0}};
static const known_result reslice_known[] = {
    {"reslice xy", "y2 x3", {1, 2, 3, 4, 5, 6}, {1, 4, 2, 5, 3, 6}, 0}, {0}};
static const known_result flip_known[] = {
    {"flip x", "y2 x3", {1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, 0}, {0}};

static double draw_between(draft *state, double lowest, double highest)
{
    return lowest + (highest - lowest) * dice_fraction(&state->dice);
}

static bool is_volume(const draft *state)
{
    return has_frames(state) && length_of(state, 'z') > 1;
}

/* Empty if the input has no frames. */
static phrase with_sampling(draft *state, phrase step, bool has_outside)
{
    static const char *const interpolations[] = {"linear", "linear", "nearest", "cubic"};
    static const char *const outsides[] = {"", "fill=7", "border=nearest"};
    phrase_add(&step, " interpolation=%s %s", DICE_PICK(&state->dice, interpolations),
               has_outside ? DICE_PICK(&state->dice, outsides) : "");
    return has_frames(state) ? step : (phrase){""};
}

static phrase draw_affine(draft *state, const char *name)
{
    const int rows = is_volume(state) && dice_one_in(&state->dice, 2) ? 3 : 2;
    phrase step = phrase_of("%s ", name);
    for (int i = 0; i < rows * (rows + 1); i++) {
        const int line = i / (rows + 1), column = i % (rows + 1);
        phrase_add(&step, "%s%.2f", i ? "," : "",
                   (line == column) + draw_between(state, -0.3, 0.3) * (column == rows ? 10 : 1));
    }
    return with_sampling(state, step, true);
}

static phrase draw_resize(draft *state, const char *name)
{
    const double z = is_volume(state) ? draw_between(state, 0.5, 1.5) : 1,
                 y = draw_between(state, 0.4, 1.6);
    return with_sampling(
        state, phrase_of("%s %.2f,%.2f,%.2f", name, z, y, draw_between(state, 0.4, 1.6)), false);
}

static phrase draw_rotate(draft *state, const char *name)
{
    static const char *const planes[] = {"yx", "zx", "zy"};
    const double degrees = draw_between(state, -180, 180);
    return with_sampling(state,
                         phrase_of("%s %.0f over=%s", name, degrees,
                                   is_volume(state) ? DICE_PICK(&state->dice, planes) : "yx"),
                         true);
}

static phrase draw_shift(draft *state, const char *name)
{
    const double y = draw_between(state, -5, 5);
    return with_sampling(state, phrase_of("%s %.1f,%.1f", name, y, draw_between(state, -5, 5)),
                         true);
}

static phrase draw_deskew(draft *state, const char *name)
{
    const double degrees = draw_between(state, 20, 50);
    const char *frame = dice_one_in(&state->dice, 2) ? "sheet" : "coverslip flip=true";
    return is_volume(state)
               ? with_sampling(state, phrase_of("%s %.0f step=1.3 frame=%s", name, degrees, frame),
                               true)
               : (phrase){""};
}

static phrase draw_reslice(draft *state, const char *name)
{
    static const char *const orders[] = {"xyz", "yzx", "zxy", "xzy", "yxz"};
    return length_of(state, 'z') && has_frames(state)
               ? phrase_of("%s %s", name, DICE_PICK(&state->dice, orders))
           : has_frames(state) ? phrase_of("%s xy", name)
                               : (phrase){""};
}

static phrase draw_flip(draft *state, const char *name)
{
    return has_frames(state) ? phrase_of("%s %s", name, dice_one_in(&state->dice, 2) ? "x" : "yx")
                             : (phrase){""};
}

STEP_TEST(affine) = {
    .name = "affine", .known = affine_known, .draw = draw_affine, .kind = "geometry"};
STEP_TEST(resize) = {
    .name = "resize", .known = resize_known, .draw = draw_resize, .kind = "geometry"};
STEP_TEST(rotate) = {
    .name = "rotate", .known = rotate_known, .draw = draw_rotate, .kind = "geometry"};
STEP_TEST(shift) = {.name = "shift", .known = shift_known, .draw = draw_shift, .kind = "geometry"};
STEP_TEST(deskew) = {
    .name = "deskew", .known = deskew_known, .draw = draw_deskew, .kind = "geometry"};
/* The random images have no voxel size, and so nothing to be resampled by. */
STEP_TEST(resample) = {
    .name = "resample", .known = resample_known, .draw = draw_nothing, .kind = "geometry"};
STEP_TEST(reslice) = {
    .name = "reslice", .known = reslice_known, .draw = draw_reslice, .kind = "geometry"};
STEP_TEST(flip) = {.name = "flip", .known = flip_known, .draw = draw_flip, .kind = "geometry"};
