/* The promises of voxmill.h: arguments, struct sizes, result descriptions, progress and sharing. */
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "run/job.h"
#include "support/harness.h"
#include "support/job.h"

static vxm_error error;

#define EXPECT_REFUSED(call) \
    (error.message[0] = '\0', expect_error(#call, call, &error, VXM_ERROR_ARGUMENT, ""))

/* A small job, ready to run. */
static struct {
    vxm_context *context;
    vxm_pipeline *pipeline;
    image input, output;
    vxm_source *source;
    vxm_sink *sink;
} small;

static vxm_array array_of(const image *picture)
{
    vxm_array array = VXM_INIT(vxm_array);
    array.data = picture->data;
    return array;
}

static vxm_context_options on_cpu(void)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = "cpu";
    return options;
}

static int prepare_small_job(void **state)
{
    const vxm_context_options options = on_cpu();
    small.input = image_random(info_of(VXM_UINT16, "z9 y40 x50"), FILL_NOISE, &(dice){1});
    small.output = image_create(info_of(VXM_FLOAT32, "y40 x50"));
    const vxm_array input = array_of(&small.input), output = array_of(&small.output);
    if (vxm_context_create(&options, &small.context, &error) ||
        vxm_pipeline_parse("gaussian 1,1,1 ! project max", &small.pipeline, &error) ||
        vxm_source_from_array(&small.input.info, &input, &small.source, &error) ||
        vxm_sink_to_array(&small.output.info, &output, &small.sink, &error))
        give_up("%s", error.message);
    return 0;
}

static int free_small_job(void **state)
{
    vxm_sink_free(small.sink);
    vxm_source_free(small.source);
    vxm_pipeline_free(small.pipeline);
    vxm_context_free(small.context);
    image_free(&small.output);
    image_free(&small.input);
    return 0;
}

static void types_have_names_and_sizes(void **state)
{
    assert_string_equal(vxm_version(), VXM_VERSION);
    for (int type = 0; type < TYPE_COUNT; type++) {
        assert_string_equal(vxm_type_name((vxm_type)type), traits[type].name);
        assert_int_equal(vxm_type_size((vxm_type)type), traits[type].bytes);
    }
    assert_null(vxm_type_name((vxm_type)TYPE_COUNT));
    assert_int_equal(vxm_type_size((vxm_type)TYPE_COUNT), 0);
}

static void sizes_are_binary(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"4096", 4096},     {"1e6", 1000000},     {"16k", 16 << 10}, {"64M", 64 << 20},
                 {"64MB", 64 << 20}, {"1.5GiB", 3U << 29}, {"2G", 1U << 31},  {"3T", 3ULL << 40}};
    static const char *const wrong[] = {"", "M", "0", "-1M", "12X", "1MM", "nan", "inf", "1e30G"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_ok(vxm_parse_size(sizes[i].text, &bytes, &error), &error);
        assert_int_equal(bytes, sizes[i].bytes);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        expect_error(wrong[i], vxm_parse_size(wrong[i], &bytes, &error), &error, VXM_ERROR_ARGUMENT,
                     wrong[i]);
}

static void null_arguments_are_refused(void **state)
{
    const vxm_array array = array_of(&small.input), empty = VXM_INIT(vxm_array);
    vxm_image_info info = small.input.info;
    vxm_source *source;
    vxm_sink *sink;
    vxm_pipeline *pipeline;
    size_t step;
    EXPECT_REFUSED(vxm_source_open(NULL, 0, NULL, &source, &error));
    EXPECT_REFUSED(vxm_source_from_array(NULL, &array, &source, &error));
    EXPECT_REFUSED(vxm_source_from_array(&info, NULL, &source, &error));
    EXPECT_REFUSED(vxm_source_from_array(&info, &empty, &source, &error));
    EXPECT_REFUSED(vxm_source_from_array(&info, &array, NULL, &error));
    EXPECT_REFUSED(vxm_source_from_callback(&info, NULL, NULL, &source, &error));
    EXPECT_REFUSED(vxm_source_info(NULL, &info, &error));
    EXPECT_REFUSED(vxm_source_info(small.source, NULL, &error));
    EXPECT_REFUSED(vxm_sink_to_file(NULL, NULL, &sink, &error));
    EXPECT_REFUSED(vxm_sink_to_array(&info, &empty, &sink, &error));
    EXPECT_REFUSED(vxm_sink_to_callback(NULL, NULL, &sink, &error));
    EXPECT_REFUSED(vxm_pipeline_parse(NULL, &pipeline, &error));
    EXPECT_REFUSED(vxm_pipeline_parse("", NULL, &error));
    EXPECT_REFUSED(vxm_pipeline_from_words(NULL, 2, &pipeline, &error));
    EXPECT_REFUSED(vxm_pipeline_load(NULL, &pipeline, &error));
    EXPECT_REFUSED(vxm_pipeline_bind(NULL, "dark", small.source, &error));
    EXPECT_REFUSED(vxm_result_info(NULL, small.pipeline, &info, &error));
    EXPECT_REFUSED(vxm_step_find(NULL, &step, &error));
    EXPECT_REFUSED(vxm_device_list_create(NULL, &error));
    EXPECT_REFUSED(vxm_context_create(NULL, NULL, &error));
    EXPECT_REFUSED(vxm_run(NULL, small.source, small.pipeline, small.sink, NULL, NULL, &error));
    EXPECT_REFUSED(vxm_run(small.context, NULL, small.pipeline, small.sink, NULL, NULL, &error));
    EXPECT_REFUSED(vxm_run(small.context, small.source, small.pipeline, NULL, NULL, NULL, &error));
    EXPECT_REFUSED(vxm_explain(small.context, small.source, small.pipeline, NULL, NULL, &error));

    assert_int_equal(vxm_pipeline_parse("gausian 1", &pipeline, NULL), VXM_ERROR_ARGUMENT);
    vxm_free(NULL);
    vxm_source_free(NULL);
    vxm_sink_free(NULL);
    vxm_pipeline_free(NULL);
    vxm_device_list_free(NULL);
    vxm_context_free(NULL);
    vxm_report_free(NULL);
}

static void impossible_images_are_refused(void **state)
{
    vxm_image_info wrong[] = {info_of(VXM_UINT8, "y0 x3"),
                              info_of(VXM_UINT8, "y-1 x3"),
                              info_of(VXM_UINT8, "x2 x3"),
                              info_of(VXM_UINT8, "q2 x3"),
                              info_of((vxm_type)TYPE_COUNT, "x3"),
                              info_of(VXM_UINT8, "y4000000000000 x4000000000000"),
                              info_of(VXM_UINT8, "x3")};
    wrong[COUNT_OF(wrong) - 1].ndim = VXM_MAX_AXES + 1;
    const vxm_array array = array_of(&small.input);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        vxm_source *source;
        vxm_sink *sink;
        EXPECT_REFUSED(vxm_source_from_array(&wrong[i], &array, &source, &error));
        EXPECT_REFUSED(vxm_sink_to_array(&wrong[i], &array, &sink, &error));
    }
}

static void bare_arrays_get_the_usual_axes(void **state)
{
    static const char *const names[] = {"x", "yx", "zyx", "tzyx", "tczyx", "ptczyx"};
    for (int ndim = 1; ndim <= VXM_MAX_AXES; ndim++) {
        vxm_image_info info = {.size = sizeof info, .ndim = ndim, .shape = {2, 2, 2, 2, 2, 2}};
        vxm_source *source = unreadable_source(info);
        assert_ok(vxm_source_info(source, &info, &error), &error);
        assert_string_equal(info.axes, names[ndim - 1]);
        assert_string_equal(vxm_source_format(source), "callback");
        assert_null(vxm_source_warning(source, 0));
        vxm_source_free(source);
    }
    assert_string_equal(vxm_source_format(small.source), "array");
}

static void structs_of_other_releases_work(void **state)
{
    vxm_context *context;
    vxm_context_options older = on_cpu();
    older.size = offsetof(vxm_context_options, simd);
    older.simd = "beyond the struct's end";
    assert_ok(vxm_context_create(&older, &context, &error), &error);
    vxm_context_free(context);
    older.size = 0;
    EXPECT_REFUSED(vxm_context_create(&older, &context, &error));

    struct {
        vxm_context_options known;
        int64_t added;
    } newer = {on_cpu(), 0};
    newer.known.size = sizeof newer;
    assert_ok(vxm_context_create(&newer.known, &context, &error), &error);
    vxm_context_free(context);
    newer.added = 1;
    EXPECT_REFUSED(vxm_context_create(&newer.known, &context, &error));

    vxm_image_info shorter = {.size = offsetof(vxm_image_info, unit), .unit = "untouched"};
    assert_ok(vxm_source_info(small.source, &shorter, &error), &error);
    assert_int_equal(shorter.size, offsetof(vxm_image_info, unit));
    assert_int_equal(shorter.shape[2], 50);
    assert_string_equal(shorter.unit, "untouched");
}

static void wrong_context_options_are_refused(void **state)
{
    static const struct {
        vxm_context_options options;
        vxm_status status;
        const char *words;
    } cases[] = {
        {{.devices = "cdua"}, VXM_ERROR_ARGUMENT, "cdua"},
        {{.devices = "cuda:x"}, VXM_ERROR_ARGUMENT, "cuda:x"},
        {{.devices = "cuda:999"}, VXM_ERROR_DEVICE, "cuda"},
        {{.devices = "cpu,cuda:999"}, VXM_ERROR_DEVICE, "cuda"},
        {{.devices = "cpu", .threads = -1}, VXM_ERROR_ARGUMENT, "thread"},
        {{.devices = "cpu", .simd = "mmx"}, VXM_ERROR_ARGUMENT, "mmx"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_context_options options = cases[i].options;
        options.size = sizeof options;
        vxm_context *context;
        expect_error(cases[i].words, vxm_context_create(&options, &context, &error), &error,
                     cases[i].status, cases[i].words);
    }
}

static void defaults_replace_only_zeros(void **state)
{
    vxm_context_options options = on_cpu();
    options.threads = 37;
    assert_ok(vxm_context_defaults(&options, &error), &error);
    assert_int_equal(options.threads, 37);
    assert_true(options.memory > 0);
    options = (vxm_context_options){.size = sizeof options, .memory = 12345};
    assert_ok(vxm_context_defaults(&options, &error), &error);
    assert_int_equal(options.memory, 12345);
    assert_true(options.threads > 0);
}

static void results_are_described_without_reading(void **state)
{
    static const struct {
        const char *input, *pipeline, *result; /* the input is uint16, spaced 1, 2, 3, ... */
        double spacing[VXM_MAX_AXES];
    } cases[] = {
        {"z9 y8 x7", "", "uint16 z9 y8 x7", {1, 2, 3}},
        {"z9 y8 x7", "gaussian 1 ! convert int8", "int8 z9 y8 x7", {1, 2, 3}},
        {"z9 y8 x7", "project max", "uint16 y8 x7", {2, 3}},
        {"z9 y8 x7", "project argmax axis=y", "int32 z9 x7", {1, 3}},
        {"z9 y8 x7", "crop z=::2 x=::-3", "uint16 z5 y8 x3", {2, 2, 9}},
        {"z9 y8 x7", "crop y=3 ! bin 2,5,3", "float32 z4 x2", {2, 9}},
        {"z9 y8 x7", "bin 2 ! crop y=::2 ! project std", "float32 y2 x3", {8, 6}},
        {"t9 y8 x7", "bin 3,1,1", "float32 t3 y8 x7", {3, 2, 3}},
        {"t9 c2 y8 x7", "project min", "uint16 c2 y8 x7", {2, 3, 4}},
        {"t9 z1 y8 x7", "project min", "uint16 t9 y8 x7", {1, 3, 4}},
        {"t9 z5 y8 x7", "project max ! project mean axis=t", "float32 y8 x7", {3, 4}},
        {"x7 y8 z5", "project sum ! gaussian 1,2", "float32 x7 y8", {1, 2}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_image_info input = info_of(VXM_UINT16, cases[i].input), result;
        for (int a = 0; a < input.ndim; a++)
            input.spacing[a] = a + 1;
        strcpy(input.unit, "um");
        assert_ok(result_info_of(cases[i].pipeline, input, &result, &error), &error);
        assert_string_equal(info_phrase(&result).text, cases[i].result);
        assert_memory_equal(result.spacing, cases[i].spacing, (size_t)result.ndim * sizeof(double));
        assert_string_equal(result.unit, "um");
    }
}

static void steps_that_do_not_suit_the_image_are_refused(void **state)
{
    static const char *const cases[][3] = {
        {"y8 x7", "project max", "project"},
        {"y8 x7", "gaussian 1,1,1", "gaussian"},
        {"z9 y8 x7", "project max axis=c", "project"},
        {"z9 y8 x7", "crop t=0", "crop"},
        {"z9 y8 x7", "crop y=8", "crop"},
        {"z9 y8 x7", "crop y=5:2", "crop"},
        {"z9 y8 x7", "bin 8", "bin"},
        {"z9 y8 x7", "project max ! project max", "project"},
        {"t3 z9 y8 x7", "project max ! project max ! gaussian 1,1,1", "gaussian"},
        {"t3 z9 y8 x7", "crop z=4 ! bin 4,2,2", "bin"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        vxm_image_info result;
        expect_error(cases[i][1],
                     result_info_of(cases[i][1], info_of(VXM_UINT8, cases[i][0]), &result, &error),
                     &error, VXM_ERROR_ARGUMENT, cases[i][2]);
    }
}

static void expect_channels(const vxm_source *source, const char *text, const char *expected)
{
    vxm_pipeline *pipeline;
    char *names;
    assert_ok(vxm_pipeline_parse(text, &pipeline, &error), &error);
    assert_ok(vxm_result_channels(source, pipeline, &names, &error), &error);
    assert_string_equal(names, expected);
    vxm_free(names);
    vxm_pipeline_free(pipeline);
}

static void channels_of_an_array_take_names(void **state)
{
    image input = image_create(info_of(VXM_UINT8, "c3 y4 x5"));
    const vxm_array array = array_of(&input);
    const char *const names[] = {"DAPI", "", "two\nlines", NULL};
    vxm_source *source;
    assert_ok(vxm_source_from_array(&input.info, &array, &source, &error), &error);
    expect_channels(source, "", "");
    EXPECT_REFUSED(vxm_source_set_channels(source, names, 2, &error));
    EXPECT_REFUSED(vxm_source_set_channels(source, names + 1, 3, &error));
    assert_ok(vxm_source_set_channels(source, names, 3, &error), &error);
    expect_channels(source, "gaussian 1", "DAPI\n\ntwo lines\n");
    expect_channels(source, "crop c=2,DAPI,1", "two lines\nDAPI\n\n");
    expect_channels(source, "stats per=c", "DAPI\n\ntwo lines\n");
    expect_channels(source, "project max axis=c", "");
    vxm_source_free(source);
    image_free(&input);
}

static void operands_and_sinks_must_fit(void **state)
{
    static const char *const operands[] = {"y40 x49", "y2 x50", "z8 y40 x50", "c2 y40 x49"};
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        image operand = image_create(info_of(VXM_UINT8, operands[i]));
        const job work = {.pipeline = "add image0", .input = &small.input, .operands = {&operand}};
        outcome got = job_run(&work, small.context);
        expect_error(operands[i], got.status, &got.error, VXM_ERROR_ARGUMENT, "add");
        image_free(&got.result);
        image_free(&operand);
    }
    const vxm_image_info sinks[] = {info_of(VXM_INT32, "y40 x50"), info_of(VXM_FLOAT32, "y50 x40"),
                                    info_of(VXM_FLOAT32, "y39 x50"), info_of(VXM_FLOAT32, "x2000")};
    const vxm_array array = array_of(&small.output);
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        vxm_sink *sink;
        assert_ok(vxm_sink_to_array(&sinks[i], &array, &sink, &error), &error);
        EXPECT_REFUSED(
            vxm_run(small.context, small.source, small.pipeline, sink, NULL, NULL, &error));
        vxm_sink_free(sink);
    }
}

typedef struct watch {
    pthread_t thread;
    uint64_t done, total;
} watch;

static int watch_progress(void *user, uint64_t done, uint64_t total)
{
    watch *seen = user;
    if (!pthread_equal(seen->thread, pthread_self()))
        note_failure("progress was reported on another thread");
    if (done < seen->done || done > total)
        note_failure("progress went from %" PRIu64 " to %" PRIu64, seen->done, done);
    seen->done = done;
    seen->total = total;
    return 0;
}

static void a_run_reports_progress_and_workers(void **state)
{
    watch seen = {.thread = pthread_self()};
    const vxm_run_options options = {sizeof options, watch_progress, &seen};
    vxm_report *report;
    assert_ok(
        vxm_run(small.context, small.source, small.pipeline, small.sink, &options, &report, &error),
        &error);
    assert_int_equal(seen.total, byte_count(&small.input.info));
    assert_int_equal(seen.done, seen.total);
    int64_t tiles = 0;
    assert_string_equal(vxm_report_device(report, 0, &tiles), "cpu");
    assert_true(tiles > 0);
    assert_null(vxm_report_device(report, 1, NULL));
    assert_int_equal(vxm_report_passes(report), 1);
    assert_null(vxm_report_warning(report, 0));
    vxm_report_free(report);
}

static void projecting_a_single_plane_of_a_movie_warns(void **state)
{
    const vxm_image_info movie = info_of(VXM_UINT16, "t4 z1 y5 x5");
    const vxm_image_info result = info_of(VXM_FLOAT32, "t4 y5 x5");
    const vxm_array input = array_of(&small.input), output = array_of(&small.output);
    vxm_source *source;
    vxm_sink *sink;
    vxm_report *report;
    assert_ok(vxm_source_from_array(&movie, &input, &source, &error), &error);
    assert_ok(vxm_sink_to_array(&result, &output, &sink, &error), &error);
    assert_ok(vxm_run(small.context, source, small.pipeline, sink, NULL, &report, &error), &error);
    assert_non_null(vxm_report_warning(report, 0));
    assert_null(vxm_report_warning(report, 1));
    vxm_report_free(report);
    vxm_sink_free(sink);
    vxm_source_free(source);
}

static void explaining_reads_nothing(void **state)
{
    vxm_source *source = unreadable_source(info_of(VXM_UINT16, "z3000 y4000 x5000"));
    char *text;
    assert_ok(vxm_explain(small.context, source, small.pipeline, NULL, &text, &error), &error);
    assert_non_null(strstr(text, "cpu"));
    assert_non_null(strcasestr(text, "tile"));
    vxm_free(text);
    vxm_source_free(source);
}

/* Each voxel of this row holds its own index. */
static int read_indices(void *voxels_read, const vxm_box *box, void *data, vxm_error *unused)
{
    for (int64_t i = 0; i < box->count[0]; i++)
        ((double *)data)[i] = (double)(box->start[0] + i * box->step[0]);
    *(int64_t *)voxels_read += box->count[0];
    return 0;
}

static void a_leading_crop_reads_only_what_it_keeps(void **state)
{
    const vxm_image_info info = info_of(VXM_FLOAT64, "x1000000000000");
    image result = image_create(info_of(VXM_FLOAT64, "x5"));
    const vxm_array array = array_of(&result);
    int64_t voxels_read = 0;
    vxm_source *source;
    vxm_sink *sink;
    vxm_pipeline *pipeline;
    assert_ok(vxm_source_from_callback(&info, read_indices, &voxels_read, &source, &error), &error);
    assert_ok(vxm_sink_to_array(&result.info, &array, &sink, &error), &error);
    assert_ok(vxm_pipeline_parse("crop x=::-2e11", &pipeline, &error), &error);
    assert_ok(vxm_run(small.context, source, pipeline, sink, NULL, NULL, &error), &error);
    assert_int_equal(voxels_read, 5);
    for (int64_t i = 0; i < 5; i++)
        assert_int_equal(image_get(&result, i), info.shape[0] - 1 - i * 200000000000);
    vxm_pipeline_free(pipeline);
    vxm_sink_free(sink);
    vxm_source_free(source);
    image_free(&result);
}

static void *run_in_own_context(void *unused)
{
    vxm_context_options options = on_cpu();
    options.memory = 64 << 10;
    endpoint output = {.label = "a shared source and pipeline", .layout = LAYOUT_CALLBACK};
    vxm_sink *sink = end_open_sink(&output, small.output.info);
    vxm_context *context = NULL;
    outcome got = {0};
    got.status = vxm_context_create(&options, &context, &got.error);
    if (got.status == VXM_OK)
        got.status = vxm_run(context, small.source, small.pipeline, sink, NULL, NULL, &got.error);
    got.result = end_close_sink(&output, sink, got.status == VXM_OK);
    expect_bits(output.label, &got, &small.output, NAN_BITS_COUNT);
    image_free(&got.result);
    vxm_context_free(context);
    return NULL;
}

static void contexts_may_share_a_source_and_a_pipeline(void **state)
{
    assert_ok(vxm_run(small.context, small.source, small.pipeline, small.sink, NULL, NULL, &error),
              &error);
    pthread_t threads[4];
    for (size_t t = 0; t < COUNT_OF(threads); t++)
        assert_int_equal(pthread_create(&threads[t], NULL, run_in_own_context, NULL), 0);
    for (size_t t = 0; t < COUNT_OF(threads); t++)
        pthread_join(threads[t], NULL);
}

static int refuse_to_read(void *user, const vxm_box *box, void *data, vxm_error *why)
{
    return 1;
}

static void long_jobs_start_a_gpu_whatever_the_threads(void **state)
{
    vxm_context *context;
    const vxm_context_options options = {sizeof options, .threads = 256};
    assert_ok(vxm_context_create(&options, &context, &error), &error);
    for (int64_t edge = 64; edge <= 4096; edge *= 64) {
        const vxm_image_info info = {sizeof info, VXM_UINT16, 3, .shape = {edge, edge, edge}};
        vxm_source *source;
        vxm_job bound;
        vxm_workload workload;
        assert_ok(vxm_source_from_callback(&info, refuse_to_read, NULL, &source, &error), &error);
        assert_ok(vxm_job_init(&bound, source, small.pipeline, NULL, &error), &error);
        assert_ok(vxm_job_workload(&bound, context, &workload, &error), &error);
        assert_int_equal(vxm_cpu_ends_first(&workload, false), edge == 64);
        vxm_job_clear(&bound);
        vxm_source_free(source);
    }
    vxm_context_free(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(types_have_names_and_sizes),
        NOTING_TEST(sizes_are_binary),
        NOTING_TEST(null_arguments_are_refused),
        NOTING_TEST(impossible_images_are_refused),
        NOTING_TEST(bare_arrays_get_the_usual_axes),
        NOTING_TEST(structs_of_other_releases_work),
        NOTING_TEST(wrong_context_options_are_refused),
        NOTING_TEST(defaults_replace_only_zeros),
        NOTING_TEST(results_are_described_without_reading),
        NOTING_TEST(steps_that_do_not_suit_the_image_are_refused),
        NOTING_TEST(channels_of_an_array_take_names),
        NOTING_TEST(operands_and_sinks_must_fit),
        NOTING_TEST(a_run_reports_progress_and_workers),
        NOTING_TEST(projecting_a_single_plane_of_a_movie_warns),
        NOTING_TEST(explaining_reads_nothing),
        NOTING_TEST(long_jobs_start_a_gpu_whatever_the_threads),
        NOTING_TEST(a_leading_crop_reads_only_what_it_keeps),
        NOTING_TEST(contexts_may_share_a_source_and_a_pipeline),
    };
    return cmocka_run_group_tests(tests, prepare_small_job, free_small_job);
}
