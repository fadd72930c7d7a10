/* sirt, cgls and fdk give the same bits however they are cut and wherever they run.
 * python/test_sirt_cgls_fdk.py checks those values against the definitions. */
#include <math.h>
#include <string.h>

#include "support/backends.h"
#include "support/harness.h"
#include "support/job.h"

#define CONE "reconstruct fdk pixel=1mm detector-distance=0 "

typedef struct scan_case {
    const char *shape, *pipeline;
    int small_cap; /* in KiB: it holds only a part of a job with several slices */
} scan_case;

static const scan_case cases[] = {
    {"z23 y21 x37", "reconstruct sirt iterations=3 min=9 center=17.3 angles=0:180", 256},
    {"z140 y9 x35", "reconstruct cgls iterations=3 center=18 angles=-700,333", 500},
    {"c2 z9 y3 x70", "reconstruct sirt iterations=2 center=33:35 angles=0:360 size=41", 266},
    {"y40 x20", "reconstruct cgls iterations=2 center=3.5:5 angles=0:360", 256},
    {"z37 y70 x35", CONE "source-distance=90mm center=17.3 angles=0:360", 256},
    /* Magnifications of up to 9, which outgrow a GPU's patches and the CPU's vectors. */
    {"z131 y35 x21", CONE "source-distance=16mm center=10 row=4.6 angles=360:0", 128},
    /* The central ray passes the detector by. */
    {"c2 z37 y9 x24", CONE "source-distance=60mm center=4:5:0.5 row=-7 angles=5:365", 256},
    {"y40 x19", CONE "source-distance=50mm center=9 angles=0:360 size=30", 256},
};

static image projections_of(const char *shape)
{
    dice d = dice_from_text(shape);
    image made = image_create(info_of(VXM_FLOAT32, shape));
    for (int64_t i = 0; i < voxel_count(&made.info); i++)
        image_set(&made, i, 1000 * dice_fraction(&d) - 200);
    return made;
}

static vxm_context *capped(const backend *on, int kibibytes, int threads)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = on->device;
    options.simd = on->simd;
    options.threads = threads;
    *(on->simd ? &options.memory : &options.device_memory) = (uint64_t)kibibytes << 10;
    vxm_context *context;
    vxm_error error;
    assert_ok(vxm_context_create(&options, &context, &error), &error);
    return context;
}

static image result_of(const char *pipeline, const image *input, const backend *on)
{
    const outcome got = job_run(&(job){.pipeline = pipeline, .input = input}, on->context);
    assert_ok(got.status, &got.error);
    return got.result;
}

static void expect_close(const char *label, const image *got, const image *wanted)
{
    double peak = 0, worst = 0;
    for (int64_t i = 0; i < voxel_count(&wanted->info); i++) {
        peak = fmax(peak, fabs(image_get(wanted, i)));
        worst = fmax(worst, fabs(image_get(got, i) - image_get(wanted, i)));
    }
    if (!(worst < 1e-4 * peak))
        note_failure("%s: differs by %g, with a peak of %g", label, worst, peak);
}

static void compare_back_ends(const scan_case *c, const backend *first)
{
    const backend *last = &backends[backend_count - 1];
    image input = projections_of(c->shape), wanted = result_of(c->pipeline, &input, last);
    for (const backend *on = first; on < last; on++) {
        const phrase label = phrase_of("%s on %s", c->pipeline, on->name);
        outcome got = {.result = result_of(c->pipeline, &input, on)};
        if (on->has_fma && last->has_fma)
            expect_bits(label.text, &got, &wanted, NAN_BITS_COUNT);
        else
            expect_close(label.text, &got.result, &wanted);
        image_free(&got.result);
    }
    image_free(&input);
    image_free(&wanted);
}

static void back_ends_agree(void **state)
{
    for (const scan_case *c = cases; c < cases + COUNT_OF(cases); c++)
        compare_back_ends(c, backends);
    /* PoCL takes several launches for each of its projections. */
    static const scan_case large = {"y450 x300",
                                    "reconstruct cgls iterations=1 center=151.3 angles=0:180", 0};
    if (backend_count > 1 && !backends[backend_count - 1].simd && !quick_run())
        compare_back_ends(&large, &backends[backend_count - 2]);
}

static void caps_cuts_and_layouts_change_no_bit(void **state)
{
    for (const backend *on = backends; on < backends + backend_count; on++) {
        for (const scan_case *c = cases; c < cases + COUNT_OF(cases); c++) {
            const phrase label = phrase_of("%s on %s", c->pipeline, on->name);
            dice d = dice_from_text(label.text);
            image input = projections_of(c->shape), wanted = result_of(c->pipeline, &input, on);
            vxm_context *context = capped(on, c->small_cap, (int)dice_between(&d, 1, 3));
            for (int round = 0; round < 2; round++) {
                job work = {.label = label.text, .pipeline = c->pipeline, .input = &input};
                work.input_layout = work.output_layout = LAYOUT_CALLBACK;
                if (round)
                    job_shuffle_layouts(&work, on->cuda_ordinal, &d);
                force_cuts(round * (int)dice_between(&d, 1, 1000));
                outcome got = job_run(&work, context);
                expect_bits(label.text, &got, &wanted, NAN_BITS_COUNT);
                if (!round && input.info.ndim > 2 && got.tiles < 2)
                    note_failure("%s: the cap did not cut it", label.text);
                image_free(&got.result);
            }
            force_cuts(0);
            vxm_context_free(context);
            image_free(&input);
            image_free(&wanted);
        }
    }
}

/* These ask the kernels for boxes that start within a slice, and put them in passes with others. */
static void later_steps_get_the_same_slices(void **state)
{
    static const char *const later[] = {
        "crop z=3:-2 y=5:30 x=11:", "crop z=-1 ! gaussian 1 border=wrap ! crop y=:4 x=-3:",
        "gaussian 1,0,0 border=wrap ! crop z=:2", "project max axis=y",
        "as slices ! gaussian 1 ! subtract slices ! project mean"};
    const scan_case *const methods[] = {&cases[0], &cases[4]};
    for (const backend *on = backends; on < backends + backend_count; on++) {
        for (size_t m = 0; m < COUNT_OF(methods); m++) {
            image input = projections_of(methods[m]->shape);
            image slices = result_of(methods[m]->pipeline, &input, on);
            /* The other steps' GPU kernels would take long to compile. */
            for (size_t i = 0; i < (on->simd ? COUNT_OF(later) : 1); i++) {
                const phrase both = phrase_of("%s ! %s", methods[m]->pipeline, later[i]);
                image wanted = result_of(later[i], &slices, on);
                outcome got = job_run(&(job){.pipeline = both.text, .input = &input}, on->context);
                expect_bits(phrase_of("%s on %s", both.text, on->name).text, &got, &wanted,
                            NAN_BITS_COUNT);
                image_free(&got.result);
                image_free(&wanted);
            }
            image_free(&input);
            image_free(&slices);
        }
    }
}

static void a_value_that_is_not_finite_is_refused(void **state)
{
    const scan_case *const methods[] = {&cases[0], &cases[1], &cases[4]};
    for (const backend *on = backends; on < backends + backend_count; on++) {
        for (size_t m = 0; m < COUNT_OF(methods); m++) {
            image input = projections_of(methods[m]->shape);
            image_set(&input, voxel_count(&input.info) - 1, m % 2 ? INFINITY : NAN);
            outcome got =
                job_run(&(job){.pipeline = methods[m]->pipeline, .input = &input}, on->context);
            if (got.status == VXM_OK || !strstr(got.error.message, "fill-nan"))
                note_failure("%s on %s was not refused", methods[m]->pipeline, on->name);
            image_free(&got.result);
            image_free(&input);
        }
    }
}

/* Keeps the first and the last row that was asked for. */
static int note_rows(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    int64_t *rows = user;
    rows[0] = box->start[1] < rows[0] ? box->start[1] : rows[0];
    const int64_t last = box->start[1] + box->count[1] - 1;
    rows[1] = last > rows[1] ? last : rows[1];
    memset(data, 0, (size_t)(box->count[0] * box->count[1] * box->count[2]) * sizeof(float));
    return 0;
}

static void a_slice_reads_only_the_rows_of_its_cone(void **state)
{
    const vxm_image_info scan = info_of(VXM_FLOAT32, "z40 y2001 x21");
    int64_t rows[2] = {INT64_MAX, 0};
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_error error;
    assert_ok(vxm_source_from_callback(&scan, note_rows, rows, &source, &error), &error);
    assert_ok(vxm_pipeline_parse(
                  CONE "source-distance=300mm center=10 angles=0:360 half=false ! crop z=1200",
                  &pipeline, &error),
              &error);
    endpoint output = {.label = "one slice"};
    vxm_sink *sink = end_open_sink(&output, info_of(VXM_FLOAT32, "y21 x21"));
    assert_ok(vxm_run(backends[0].context, source, pipeline, sink, NULL, NULL, &error), &error);
    image slice = end_close_sink(&output, sink, true);
    /* The corners, 14.1 from the axis, are magnified by 0.955 to 1.049 about row 1000. */
    assert_in_range(rows[0], 1189, 1190);
    assert_in_range(rows[1], 1210, 1211);
    image_free(&slice);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(back_ends_agree),
        NOTING_TEST(caps_cuts_and_layouts_change_no_bit),
        NOTING_TEST(later_steps_get_the_same_slices),
        NOTING_TEST(a_value_that_is_not_finite_is_refused),
        NOTING_TEST(a_slice_reads_only_the_rows_of_its_cone),
    };
    return cmocka_run_group_tests(tests, open_backends, close_backends);
}
