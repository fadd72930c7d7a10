/* gaussian and subtract-background. test_volume_blurs.c has the one-pass GPU kernels. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/reference_windows.h"
#include "support/step_test.h"

static bool apply_gaussian(const step_call *call, reference *data)
{
    const double truncate = strtod(call_value(call, "truncate", "4"), NULL);
    double sigmas[VXM_MAX_AXES] = {0};
    if (!numbers_by_axis(call->bare, &data->info, sigmas))
        return false;
    for (int a = 0; a < data->info.ndim; a++)
        if (sigmas[a] > 0)
            blur_axis(data, a, sigmas[a], (int64_t)floor(truncate * sigmas[a] + 0.5),
                      call_value(call, "border", "reflect"));
    mark_computed(data);
    return true;
}

static bool apply_subtract_background(const step_call *call, reference *data)
{
    const int64_t count = voxel_count(&data->info);
    double *original = copy_of_values(data);
    const bool suits = apply_gaussian(call, data);
    for (int64_t i = 0; i < count; i++)
        data->values[i] = original[i] - data->values[i];
    free(original);
    return suits;
}

static const char *const long_rows[] = {"y2 x7", "y1 x4201", "y3 x601", NULL};
static const char *const long_columns[] = {"y7 x2", "y1201 x3", NULL};
static const char *const long_stacks[] = {"z7 y1 x2", "z1201 y1 x3", NULL};

static const row rows[] = {
    {"1.5", frame_shapes, EACH_PAIR},
    {"1,0.5,2", volume_shapes, EACH_PAIR},
    {"0.25;5", frame_shapes, EACH_ONCE},
    {"0;0.1;0,2;2,0;8;8.25;1,20;20,1", few_frames, EACH_ONCE},
    {"1.3,2.6 truncate=3;2 truncate=0.7;0.9 truncate=6", few_frames, EACH_ONCE},
    {"1,5,5;2,2,2", volume_shapes, EACH_ONCE},
    {"0.25,1,1;0.5,1,0;0.75,1,1;1,0,1;1.25,1,1;1.5,1,1;1.75,1,1;2,1,1", aligned_stacks,
     EACH_KERNEL},
    {"0,0,0;0,1,1;0.25,0,0;3,0,1;1,2,0;8,1,1;8.25,0,0;12,9,9", few_volumes, EACH_ONCE},
    {"0,130", long_rows, EACH_ONCE},
    {"0,16;0,16.25;30", wide_frames, EACH_ONCE},
    {"130,0.5", long_columns, EACH_ONCE},
    {"130,0,0", long_stacks, EACH_ONCE},
    {0}};

static const known_result known[] = {
    {"gaussian 0,1 border=nearest",
     "y1 x6",
     {100, 0, 0, 0, 1000, 0},
     {70.081004, 34.484688, 59.846809, 242.428015, 398.956852, 241.971446},
     1e-3},
    /* Weights that sum to a little over 1 would make infinity of this. */
    {"gaussian 0,2 border=nearest",
     "y1 x6",
     {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX},
     {FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX, FLT_MAX},
     1e-5 * FLT_MAX},
    {0}};

/* Kernels are specialised by radius, and may pad a window with zeros, which would spread a NaN. */
static void every_small_radius_reaches_exactly_as_far(void **state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "constant"};
    static const vxm_type types[] = {VXM_FLOAT32, VXM_UINT16, VXM_FLOAT64};
    for (int radius = 1; radius <= 34; radius++) {
        const double sigma = radius / 4.0;
        const char *border = borders[radius % 5];
        const phrase in_frame = phrase_of("gaussian %g border=%s", sigma, border);
        const phrase in_stack = phrase_of("gaussian %g,0,0 border=%s", sigma, border);
        for (size_t t = 0; t < (quick_run() ? 1 : COUNT_OF(types)); t++) {
            check_case(&(step_case){in_frame.text, "y101 x139", types[t], FILL_FEW_NON_FINITE});
            check_case(&(step_case){in_stack.text, "z101 y2 x5", types[t], FILL_FEW_NON_FINITE});
        }
    }
}

static const struct CMUnitTest tests[] = {NOTING_TEST(every_small_radius_reaches_exactly_as_far),
                                          {0}};

static phrase draw(draft *state, const char *name)
{
    static const double sigmas[] = {0, 0.3, 0.5, 0.5, 1, 1, 1.5, 2};
    dice *d = &state->dice;
    phrase step = phrase_of("%s ", name);
    const bool deep = depth_of(state) && !dice_one_in(d, 3);
    const int64_t count = deep ? 3 : dice_between(d, 1, 2);
    for (int64_t i = 0; i < count; i++)
        phrase_add(&step, "%s%g", i ? "," : "", dice_one_in(d, 30) ? 9 : DICE_PICK(d, sigmas));
    phrase_add(&step, " border=%s", draw_border(state));
    return step;
}

STEP_TEST(gaussian) = {
    .name = "gaussian",
    .reference = apply_gaussian,
    .rows = rows,
    .known = known,
    .tests = tests,
    .draw = draw,
    .kind = "blur",
};

STEP_TEST(subtract_background) = {
    .name = "subtract-background",
    .reference = apply_subtract_background,
    .rows = rows,
    .draw = draw,
    .kind = "blur",
};
