/* tests/python/test_paganin.py has the frames that are too large for a plain DFT. */
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/step_test.h"

/* With these, L is about the root of delta-beta over 10, in pixels of 1 um. */
#define BEAM "energy=10 distance=0.01m"

/* The shortest multiple of `multiple` with no prime factor above 5 that has room for the padding.
 */
static int64_t padded_length(int64_t count, double length, int64_t multiple)
{
    for (int64_t padded = multiple;; padded += multiple) {
        int64_t rest = padded;
        for (int factor = 2; factor <= 5; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1 && (double)padded >= (double)count + 2 * (ceil(12 * length) + 8))
            return padded;
    }
}

/* The DFT of `count` values that lie `step` apart, with that sign in its exponent. */
static void transform(double complex *values, int64_t count, int64_t step, double sign)
{
    double complex *turns = allocate(count, sizeof *turns), *sums = allocate(count, sizeof *sums);
    for (int64_t i = 0; i < count; i++)
        turns[i] = cexp(sign * 2 * M_PI * I * (double)i / (double)count);
    for (int64_t k = 0; k < count; k++) {
        sums[k] = 0;
        for (int64_t i = 0, turn = 0; i < count; i++, turn += turn + k < count ? k : k - count)
            sums[k] += values[i * step] * turns[turn];
    }
    for (int64_t k = 0; k < count; k++)
        values[k * step] = sums[k];
    free(turns);
    free(sums);
}

static void transform_frame(double complex *frame, const int64_t *shape, double sign)
{
    for (int64_t y = 0; y < shape[0]; y++)
        transform(frame + y * shape[1], shape[1], 1, sign);
    for (int64_t x = 0; x < shape[1]; x++)
        transform(frame + x, shape[0], shape[1], sign);
}

/* All of these are for y and x. */
typedef struct frame_layout {
    int64_t count[2], stride[2], padded[2];
    double length[2];
} frame_layout;

static void filter_frame(double *pixels, double *magnitudes, const frame_layout *of)
{
    const int64_t size = of->padded[0] * of->padded[1];
    double complex *frame = allocate(size, sizeof *frame);
    int64_t *offsets = allocate(size, sizeof *offsets);
    bool *is_inside = allocate(size, sizeof *is_inside);
    double *divisors = allocate(size, sizeof *divisors), largest = 0;
    for (int64_t i = 0; i < size; i++) {
        offsets[i] = 0;
        is_inside[i] = true;
        divisors[i] = 1;
        for (int a = 0; a < 2; a++) {
            const int64_t padded = of->padded[a], place = a ? i % padded : i / of->padded[1];
            const int64_t index = place - (padded - of->count[a] + 1) / 2;
            is_inside[i] &= index >= 0 && index < of->count[a];
            offsets[i] += of->stride[a] * (index < 0              ? 0
                                           : index < of->count[a] ? index
                                                                  : of->count[a] - 1);
            const double frequency = remainder((double)place / (double)padded, 1);
            divisors[i] += pow(2 * M_PI * of->length[a] * frequency, 2);
        }
        frame[i] = pixels[offsets[i]];
        largest = fmax(largest, fabs(pixels[offsets[i]]));
    }
    transform_frame(frame, of->padded, -1);
    for (int64_t i = 0; i < size; i++)
        frame[i] /= divisors[i] * (double)size;
    transform_frame(frame, of->padded, 1);
    for (int64_t i = 0; i < size; i++) {
        if (is_inside[i]) {
            pixels[offsets[i]] = creal(frame[i]);
            magnitudes[offsets[i]] = largest;
        }
    }
    free(frame);
    free(offsets);
    free(is_inside);
    free(divisors);
}

/* The distance must be in metres, and the pixel in micrometres. */
static bool apply_paganin(const step_call *call, reference *data)
{
    const int axes[] = {named_axis(&data->info, 'y'), named_axis(&data->info, 'x')};
    const int64_t count = voxel_count(&data->info);
    bool suits = axes[0] >= 0 && axes[1] >= 0;
    for (int64_t i = 0; i < count; i++)
        suits &= fabs(data->values[i]) <= FLT_MAX;
    if (!suits)
        return false;
    const double wavelength = 1.23984198e-9 / call_number(call, "energy", NAN);
    const double metres = sqrt(strtod(call->bare, NULL) * wavelength *
                               strtod(call_value(call, "distance", ""), NULL) / (4 * M_PI));
    const char *pixel = call_value(call, "pixel", "");
    frame_layout frame;
    for (int a = 0; a < 2; a++) {
        pixel = a && strchr(pixel, ',') ? strchr(pixel, ',') + 1 : pixel;
        frame.count[a] = data->info.shape[axes[a]];
        frame.stride[a] = axis_stride(&data->info, axes[a]);
        frame.length[a] = metres / (1e-6 * strtod(pixel, NULL));
        frame.padded[a] = padded_length(frame.count[a], frame.length[a], a ? 32 : 16);
    }
    int64_t position[VXM_MAX_AXES] = {0}, i = 0;
    do {
        if (!position[axes[0]] && !position[axes[1]])
            filter_frame(data->values + i, data->magnitudes + i, &frame);
        i++;
    } while (next_position(data->info.ndim, data->info.shape, position));
    data->info.type = VXM_FLOAT32;
    mark_computed(data);
    return true;
}

static const char *const shapes[] = {"z2 y19 x37", "y1 x1",    "y1 x20",      "y21 x1",
                                     "z5 x7",      "y5 x6 c2", "t2 z2 y3 x4", NULL};
static const char *const one_frame[] = {"y33 x17", NULL};

static const row rows[] = {
    {"10 " BEAM " pixel=1um", shapes, TAME_FLOATS},
    {"0.5 " BEAM " pixel=1um;40 " BEAM " pixel=2,0.7um", one_frame, TAME_FLOATS},
    {0}};

static const known_result known[] = {{"paganin 900 " BEAM " pixel=1um",
                                      "y2 x2",
                                      {0.75, 0.75, 0.75, 0.75},
                                      {0.75, 0.75, 0.75, 0.75},
                                      3e-7},
                                     {0}};

/* Each of these runs within the step's kernel, or makes it compute a part of its result. */
static void later_steps_give_the_bits_of_separate_runs(void **state)
{
    static const char *const later[] = {"crop y=37:70 x=101:633", "crop z=1 y=69", "neglog",
                                        "multiply 0.1 ! convert uint8", "project max"};
    const char *step = "paganin 50 " BEAM " pixel=1um";
    dice d = dice_from_text(step);
    image input = image_random(info_of(VXM_FLOAT32, "z3 y70 x640"), FILL_NOISE, &d);
    for (size_t b = 0; b < backend_count; b++) {
        vxm_context *context = backends[b].context;
        outcome whole = job_run(&(job){.pipeline = step, .input = &input}, context);
        assert_ok(whole.status, &whole.error);
        for (size_t i = 0; i < COUNT_OF(later); i++) {
            const phrase both = phrase_of("%s ! %s", step, later[i]);
            outcome got = job_run(&(job){.pipeline = both.text, .input = &input}, context);
            outcome wanted = job_run(&(job){.pipeline = later[i], .input = &whole.result}, context);
            expect_bits(phrase_of("[%s] on %s", both.text, backends[b].name).text, &got,
                        &wanted.result, NAN_BITS_COUNT);
            image_free(&got.result);
            image_free(&wanted.result);
        }
        image_free(&whole.result);
    }
    image_free(&input);
}

/* Also outside the part that is asked for, and before a step that would hide it. */
static void one_odd_pixel_is_refused(void **state)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, FLT_MAX};
    const char *pipeline = "paganin 10 " BEAM " pixel=1um ! fill-nan ! crop y=0 x=:3";
    image input = image_create(info_of(VXM_FLOAT32, "z2 y40 x70"));
    for (size_t v = 0; v < COUNT_OF(values); v++) {
        for (int64_t i = 0; i < voxel_count(&input.info); i++)
            image_set(&input, i, i == voxel_count(&input.info) - 1 ? values[v] : 1);
        for (size_t b = 0; b < backend_count; b++) {
            outcome got =
                job_run(&(job){.pipeline = pipeline, .input = &input}, backends[b].context);
            expect_error(pipeline, got.status, &got.error, VXM_ERROR_ARGUMENT, "fill-nan");
            image_free(&got.result);
        }
    }
    image_free(&input);
}

static void settings_that_do_not_suit_are_refused(void **state)
{
    static const struct {
        const char *step, *shape, *words;
    } cases[] = {{"paganin 10", "y9 x9", "add energy=KEV distance=LENGTH pixel=LENGTH"},
                 {"paganin 10 energy=9 pixel=1um", "y9 x9", "add distance=LENGTH"},
                 {"paganin 10 " BEAM " pixel=1nm", "y9 x9", "would blur all"},
                 {"paganin 10 " BEAM " pixel=1um", "z9 x9", "whole frames"},
                 {"paganin 10 " BEAM " pixel=1um", "y2 x1048570", "more than 2^20"}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        vxm_image_info result;
        vxm_error error;
        const vxm_status status =
            result_info_of(cases[c].step, info_of(VXM_UINT8, cases[c].shape), &result, &error);
        expect_error(cases[c].step, status, &error, VXM_ERROR_ARGUMENT, cases[c].words);
    }
}

static const struct CMUnitTest tests[] = {NOTING_TEST(later_steps_give_the_bits_of_separate_runs),
                                          NOTING_TEST(one_odd_pixel_is_refused),
                                          NOTING_TEST(settings_that_do_not_suit_are_refused),
                                          {0}};

/* Floats may hold NaN, which the step refuses. */
static phrase draw(draft *state, const char *name)
{
    if (traits[state->info.type].is_float || !length_of(state, 'y') || !length_of(state, 'x'))
        return phrase_of("%s", "");
    return phrase_of("%s %d " BEAM " pixel=1um", name, (int)dice_between(&state->dice, 1, 20));
}

STEP_TEST(paganin) = {
    .name = "paganin",
    .reference = apply_paganin,
    .rows = rows,
    .known = known,
    .tests = tests,
    .draw = draw,
    .kind = "correction",
};
