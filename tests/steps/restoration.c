/* deconvolve, denoise-tv and register. test_restoration.py and test_register.py have their oracles.
 */
#include "support/step_test.h"

/* The first is a PSF of one voxel. In the second, each iteration moves each side's field by half
 * of their difference, over 1 + that / 2 / weight. */
static const known_result deconvolve_known[] = {
    {"deconvolve sigma=0 background=1", "y1 x4", {0, 2, 5, 1}, {0, 1, 4, 0}, 1e-6},
    {"as raw ! crop y=0:1 ! as psf ! from raw ! deconvolve psf iterations=3",
     "y2 x3",
     {5, 5, 5, 5, 5, 5},
     {5, 5, 5, 5, 5, 5},
     1e-5},
    {0}};
static const known_result denoise_tv_known[] = {
    {"denoise-tv 1 iterations=2", "x2", {0, 2}, {0.5, 1.5}, 0}, {0}};
static const known_result register_known[] = {
    {"register upsample=1 smooth=0",
     "t2 y1 x12",
     {0, 0, 0, 0, 9, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 3, 0, 0, 0, 0},
     {0, 0, 0, 0, 9, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 3, 0, 0, 0, 0, 0, 0},
     0},
    {0}};

/* Floats may hold NaN, which these two refuse. */
static phrase draw_deconvolve(draft *state, const char *name)
{
    if (traits[state->info.type].is_float || !has_frames(state))
        return (phrase){""};
    dice *d = &state->dice;
    const int64_t depth = length_of(state, 'z') ? dice_between(d, 1, 5) : 1,
                  height = dice_between(d, 1, 7), width = dice_between(d, 1, 8);
    const vxm_image_info psf =
        info_of(VXM_UINT16, phrase_of("z%d y%d x%d", (int)depth, (int)height, (int)width).text);
    const phrase blur = dice_one_in(d, 4) ? phrase_of("sigma=1.2")
                                          : give_operand(state, image_random(psf, FILL_NOISE, d));
    const bool accelerates = dice_one_in(d, 4);
    return phrase_of("%s %s iterations=%d accelerate=%d border=%s", name, blur.text,
                     2 + accelerates, accelerates, draw_border(state));
}

static phrase draw_denoise_tv(draft *state, const char *name)
{
    return traits[state->info.type].is_float
               ? (phrase){""}
               : phrase_of("%s 30 iterations=%d", name, (int)dice_between(&state->dice, 1, 5));
}

static phrase draw_register(draft *state, const char *name)
{
    static const char *const references[] = {"first", "previous", "-1"};
    return depth_of(state) && has_frames(state)
               ? phrase_of("%s %s max-shift=3 interpolation=cubic", name,
                           DICE_PICK(&state->dice, references))
               : (phrase){""};
}

STEP_TEST(deconvolve) = {.name = "deconvolve",
                         .known = deconvolve_known,
                         .draw = draw_deconvolve,
                         .kind = "restoration"};
STEP_TEST(denoise_tv) = {.name = "denoise-tv",
                         .known = denoise_tv_known,
                         .draw = draw_denoise_tv,
                         .kind = "restoration"};
STEP_TEST(register_drift) = {
    .name = "register", .known = register_known, .draw = draw_register, .kind = "restoration"};
