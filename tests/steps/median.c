/* median and outliers. test_median_networks.c proves the sorting networks. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/reference_windows.h"
#include "support/step_test.h"

static bool take_medians(const char *size, const char *border, reference *data)
{
    double sizes[VXM_MAX_AXES] = {1, 1, 1, 1, 1, 1};
    if (!numbers_by_axis(size, &data->info, sizes))
        return false;
    window w = window_create(data, border, sizes);
    double *values = allocate(w.count, sizeof *values);
    reference result = reference_create(data->info);
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        window_move(&w, position);
        for (int64_t tap = 0; tap < w.count; tap++)
            values[tap] = window_value(&w, tap);
        result.values[i] =
            isnan(data->values[i]) ? NAN : value_of_rank(values, w.count, w.count / 2);
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    free(values);
    free(w.sources);
    reference_replace(data, result);
    return true;
}

static bool apply_median(const step_call *call, reference *data)
{
    return take_medians(call->bare, call_value(call, "border", "reflect"), data);
}

static bool apply_outliers(const step_call *call, reference *data)
{
    const double threshold = strtod(call->bare, NULL);
    const char *kind = call_value(call, "kind", "bright");
    const bool bright = strcmp(kind, "dark") != 0, dark = strcmp(kind, "bright") != 0;
    const bool is_relative = !strcmp(call_value(call, "relative", "false"), "true");
    const int64_t count = voxel_count(&data->info);
    double *original = copy_of_values(data);
    const bool suits =
        take_medians(call_value(call, "size", "3"), call_value(call, "border", "reflect"), data);
    for (int64_t i = 0; i < count; i++) {
        const double excess = original[i] - data->values[i];
        const double limit = is_relative ? threshold * fabs(data->values[i]) : threshold;
        if (!(bright && excess > limit) && !(dark && -excess > limit))
            data->values[i] = original[i];
    }
    free(original);
    return suits;
}

/* Across the GPU's tiles of 128 x 64 and the CPU's strips of 2048. */
static const char *const tiled_volumes[] = {"z3 y2 x5",    "z1 y1 x1",    "t2 z3 c2 y5 x7",
                                            "t7 y3 x5",    "z2 y2 x2051", "z37 y3 x2",
                                            "z3 y66 x130", NULL};
static const char *const aligned_frames[] = {"z2 y11 x16", "y1 x8", "t2 z3 y8 x24", "y37 x2056",
                                             NULL};
static const char *const small_volumes[] = {"z3 y2 x5", "z7 y9 x11", NULL};

static const row median_rows[] = {
    {"3;2", frame_shapes, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"3", aligned_frames, EACH_PAIR | EACH_KERNEL},
    {"1;4;5;7;9;11;15;1,5", tiled_frames, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"3,3,3", volume_shapes, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"3,1,1;5,1,1;7,1,1;2,2,3;1,1,21;2,3,4;31,1;2,4,4;5,5,5", tiled_volumes,
     EACH_KERNEL | ODD_FLOATS},
    {"5,1;3,5;1,3,3;6;11;13;24;31;32,41;51;63,64;2,130;255,1;256,1", small_frames,
     EACH_KERNEL | ODD_FLOATS},
    {"1,1,1;5,5,5;7,7,7;9,9,9;20,1,1;3,5,5;2,3,23;3,30,5;2048,1,1", small_volumes, ODD_FLOATS},
    {0}};

static const row outliers_rows[] = {
    {"30;0 kind=both", tiled_frames, EACH_PAIR | EACH_KERNEL | ODD_FLOATS},
    {"1 size=5 kind=dark;30.5 size=2 kind=both;20 size=3,3,3 kind=both", tiled_volumes,
     EACH_KERNEL | ODD_FLOATS},
    {"0 size=1;20 size=4 kind=bright;20 size=7 kind=both;20 size=9 kind=dark;20 size=15 kind=both;"
     "20 size=1,5;20 size=41;127.99999999 kind=both;3e9 kind=both",
     small_frames, EACH_KERNEL | ODD_FLOATS},
    {"20 size=3,1,1 kind=both;20 size=5,5,5", small_volumes, ODD_FLOATS},
    {"0.25 relative=true;0 relative=true kind=dark size=2;0.5 relative=true kind=both size=3,3,3",
     small_volumes, EACH_KERNEL | ODD_FLOATS},
    {0}};

#define MEDIAN_ROWS                           \
    {                                         \
        9, 1, 7, 3, 4, 12, 2, 8, 6, 5, 11, 10 \
    }

static const known_result known[] = {
    {"median 3", "y3 x4", MEDIAN_ROWS, {9, 7, 3, 3, 6, 6, 7, 8, 6, 6, 10, 10}, 0},
    {"median 3 border=mirror", "y3 x4", MEDIAN_ROWS, {9, 4, 7, 3, 5, 6, 7, 7, 6, 5, 8, 8}, 0},
    {"median 2", "y3 x4", MEDIAN_ROWS, {9, 9, 7, 7, 9, 9, 7, 7, 6, 6, 11, 10}, 0},
    {0}};

static void every_small_median_reaches_exactly_as_far(void **state)
{
    static const char *const borders[] = {"reflect", "mirror", "nearest", "wrap", "constant"};
    static const vxm_type types[] = {VXM_FLOAT32, VXM_UINT16, VXM_UINT8};
    for (int size = 1; size <= 17; size++) {
        const phrase step = phrase_of("median %d border=%s", size, borders[size % 5]);
        for (size_t t = 0; t < (quick_run() ? 1 : COUNT_OF(types)); t++)
            check_case(&(step_case){step.text, "y37 x71", types[t], FILL_FEW_NON_FINITE});
    }
}

/* The CPU writes results of 16 MiB and more past its caches, except with SSE2: the reference. */
static void streamed_medians_are_the_same(void **state)
{
    static const struct {
        const char *pipeline, *shape;
        vxm_type type;
        fill kind;
    } cases[] = {{"median 3", "y4099 x1031", VXM_FLOAT32, FILL_FEW_NON_FINITE},
                 {"median 3", "z2 y2050 x2048", VXM_UINT16, FILL_WIDE},
                 {"median 3", "y8193 x1025", VXM_INT16, FILL_WIDE},
                 {"median 3", "y27001 x641", VXM_UINT8, FILL_WIDE},
                 {"outliers 50", "y2050 x4099", VXM_UINT16, FILL_NOISE}};
    for (size_t c = 0; backends[0].simd && c < (quick_run() ? 1 : COUNT_OF(cases)); c++) {
        dice d = dice_from_text(cases[c].shape);
        const phrase label = phrase_of("%s on %s", cases[c].pipeline, cases[c].shape);
        if (!case_is_wanted(label.text))
            continue;
        image input = image_random(info_of(cases[c].type, cases[c].shape), cases[c].kind, &d);
        job work = {.label = label.text, .pipeline = cases[c].pipeline, .input = &input};
        outcome wanted = job_run(&work, backends[0].context);
        for (size_t b = 1; b < backend_count && backends[b].simd; b++)
            for (int shifted = 0; shifted < 2; shifted++) {
                work.output_layout = shifted ? LAYOUT_SHIFTED : LAYOUT_DENSE;
                outcome got = job_run(&work, backends[b].context);
                expect_bits(label.text, &got, &wanted.result, NAN_BITS_COUNT);
                image_free(&got.result);
            }
        image_free(&wanted.result);
        image_free(&input);
    }
}

static const struct CMUnitTest tests[] = {NOTING_TEST(every_small_median_reaches_exactly_as_far),
                                          NOTING_TEST(streamed_medians_are_the_same),
                                          {0}};

static phrase draw(draft *state, const char *name)
{
    static const char *const sizes[] = {"3", "3", "2", "5", "1,4", "7", "3,3,3", "3,1,1", "2,3,2"};
    static const char *const kinds[] = {"bright", "dark", "both"};
    dice *d = &state->dice;
    const int64_t last = depth_of(state) ? (int64_t)COUNT_OF(sizes) - 1 : 5;
    const char *size = sizes[dice_between(d, 0, last)];
    phrase step = strcmp(name, "median") == 0
                      ? phrase_of("median %s", size)
                      : phrase_of("outliers 20 size=%s kind=%s", size, DICE_PICK(d, kinds));
    phrase_add(&step, " border=%s", draw_border(state));
    return step;
}

STEP_TEST(median) = {
    .name = "median",
    .reference = apply_median,
    .rows = median_rows,
    .known = known,
    .tests = tests,
    .draw = draw,
    .kind = "rank",
};

STEP_TEST(outliers) = {
    .name = "outliers",
    .reference = apply_outliers,
    .rows = outliers_rows,
    .draw = draw,
    .kind = "rank",
};
