/* The runner under late copies, tight caps, failing devices and callbacks, and other threads. */
#include <inttypes.h>
#include <string.h>

#include "run/testing.h"
#include "support/harness.h"
#include "support/mock_device.h"
#include "support/random_graph.h"
#include "support/random_pipeline.h"

enum { KIB = 1 << 10, TIGHT_CAP = 192 * KIB, MAX_MOCKS = 3 };

/* ---- Jobs, and their results on the CPU ---- */

static const char *const pipelines[] = {
    "subtract-background 1,2,2 ! project max",
    "add image0 ! gaussian 1 border=wrap ! convert int16",
    "divide image1 ! project mean ! multiply 2",
    "crop x=::-2 ! project median axis=y",
};

enum { SAMPLE_COUNT = COUNT_OF(pipelines) };

static vxm_context *cpu;
static image stack, other_stack, frame, right_results[SAMPLE_COUNT];

static job sample_job(size_t sample, const char *label)
{
    return (job){.label = label,
                 .pipeline = pipelines[sample],
                 .input = &stack,
                 .operands = {&other_stack, &frame}};
}

static vxm_context *cpu_context(const char *devices, uint64_t memory)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = devices;
    options.memory = memory;
    options.threads = 3;
    vxm_context *context;
    vxm_error error;
    if (vxm_context_create(&options, &context, &error) != VXM_OK)
        give_up("%s", error.message);
    return context;
}

static image result_on_cpu(const job *work)
{
    const outcome got = job_run(work, cpu);
    if (got.status != VXM_OK)
        give_up("%s: %s", work->pipeline, got.error.message);
    return got.result;
}

static int prepare_samples(void **state)
{
    dice d = {1};
    cpu = cpu_context("cpu", 0);
    stack = image_random(info_of(VXM_UINT16, "z23 y61 x83"), FILL_NOISE, &d);
    other_stack = image_random(info_of(VXM_FLOAT32, "z23 y61 x83"), FILL_NOISE, &d);
    frame = image_random(info_of(VXM_INT16, "y61 x83"), FILL_NOISE, &d);
    for (size_t s = 0; s < SAMPLE_COUNT; s++) {
        const job work = sample_job(s, NULL);
        right_results[s] = result_on_cpu(&work);
    }
    return 0;
}

static int free_samples(void **state)
{
    for (size_t s = 0; s < SAMPLE_COUNT; s++)
        image_free(&right_results[s]);
    image_free(&frame);
    image_free(&other_stack);
    image_free(&stack);
    vxm_context_free(cpu);
    return 0;
}

/* ---- A context on mock devices ---- */

typedef struct rig {
    phrase label;
    int mock_count;
    uint64_t memory, device_memory;
    mock_device mocks[MAX_MOCKS];
    mock_total staging;
    vxm_context *context;
} rig;

static void rig_open(rig *r)
{
    vxm_device *devices[MAX_MOCKS];
    for (int m = 0; m < r->mock_count; m++) {
        mock_open(&r->mocks[m], r->label.text, dice_from_text(r->label.text).state + (uint64_t)m);
        r->mocks[m].staging.total = &r->staging;
        devices[m] = &r->mocks[m].device;
    }
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.memory = r->memory;
    options.device_memory = r->device_memory;
    options.threads = 3;
    vxm_error error;
    if (vxm_context_adopt(&options, devices, (size_t)r->mock_count, &r->context, &error) != VXM_OK)
        give_up("%s: %s", r->label.text, error.message);
}

static void rig_check_idle_and_caps(rig *r, int64_t staged)
{
    for (int m = 0; m < r->mock_count; m++) {
        mock_check_idle(&r->mocks[m]);
        if (r->device_memory && (uint64_t)r->mocks[m].memory.peak_bytes > r->device_memory)
            note_failure("%s: %" PRId64 " bytes on the device, over its cap of %" PRIu64,
                         r->label.text, r->mocks[m].memory.peak_bytes, r->device_memory);
    }
    if (r->memory && (uint64_t)staged > r->memory)
        note_failure("%s: %" PRId64 " bytes of staging, over the cap of %" PRIu64, r->label.text,
                     staged, r->memory);
}

static outcome rig_run(rig *r, job work)
{
    work.label = r->label.text;
    const outcome got = job_run(&work, r->context);
    int64_t staged = 0;
    for (int m = 0; m < r->mock_count; m++)
        staged += r->mocks[m].staging.peak_bytes;
    rig_check_idle_and_caps(r, staged);
    return got;
}

/* Returns the number of tiles. */
static int64_t rig_expect_sample(rig *r, size_t sample)
{
    outcome got = rig_run(r, sample_job(sample, NULL));
    expect_bits(r->label.text, &got, &right_results[sample], NAN_BITS_COUNT);
    image_free(&got.result);
    return got.tiles;
}

static void rig_close(rig *r)
{
    vxm_context_free(r->context);
    for (int m = 0; m < r->mock_count; m++)
        if (!r->mocks[m].closed)
            note_failure("%s: a device was not closed", r->label.text);
}

/* ---- Late copies and caps ---- */

static void late_copies_change_no_bit(void **state)
{
    const int seeds = seed_count(quick_run() ? 20 : 120);
    int shared_runs = 0;
    for (int seed = 0; seed < seeds; seed++) {
        random_pipeline p = random_pipeline_create(seed);
        dice d = dice_from_text(p.label.text);
        job work = random_pipeline_job(&p);
        image wanted = result_on_cpu(&work);
        job_shuffle_layouts(&work, -1, &d);
        const int mock_count = 1 + seed % MAX_MOCKS, delay = dice_one_in(&d, 2) ? 0 : 100;
        const int cuts = draw_cuts(&d);
        bool done = !case_is_wanted(p.label.text);
        for (uint64_t cap = (uint64_t)dice_between(&d, 64, 256) * KIB; !done; cap *= 4) {
            rig r = {phrase_of("%s on %d mocks, caps of %" PRIu64 "K, delay %d, cuts %d, %s",
                               p.label.text, mock_count, cap / KIB, delay, cuts,
                               job_layout_phrase(&work).text),
                     .mock_count = mock_count, .memory = cap, .device_memory = cap};
            rig_open(&r);
            for (int m = 0; m < mock_count; m++)
                r.mocks[m].longest_delay_us = delay * (1 + 4 * m);
            force_cuts(cuts);
            outcome got = rig_run(&r, work);
            force_cuts(0);
            done = got.status != VXM_ERROR_MEMORY || cap > 32 * KIB * KIB;
            if (done)
                expect_bits(r.label.text, &got, &wanted, NAN_BITS_COUNT);
            shared_runs += got.busy_workers > 1;
            image_free(&got.result);
            rig_close(&r);
        }
        image_free(&wanted);
        random_pipeline_free(&p);
    }
    if (all_cases_are_wanted())
        assert_true(shared_runs > seeds / 10);
}

static void caps_hold_from_one_job_to_the_next(void **state)
{
    rig r = {{"jobs in turn"}, .mock_count = 2, .memory = TIGHT_CAP, .device_memory = TIGHT_CAP};
    rig_open(&r);
    for (size_t turn = 0; turn < 2 * SAMPLE_COUNT; turn++)
        assert_true(rig_expect_sample(&r, turn % SAMPLE_COUNT) > 1);
    rig_close(&r);
}

static void the_largest_allocation_is_respected(void **state)
{
    for (size_t s = 0; s < SAMPLE_COUNT; s++) {
        rig r = {phrase_of("%s in small buffers", pipelines[s]), .mock_count = 1};
        rig_open(&r);
        r.mocks[0].device.largest_allocation = 96 * KIB;
        assert_true(rig_expect_sample(&r, s) > 1);
        rig_close(&r);
    }
}

static void a_cap_too_small_for_a_tile_is_an_error(void **state)
{
    rig r = {{"a wide window in 16K"}, .mock_count = 1, .device_memory = 16 * KIB};
    rig_open(&r);
    outcome got = rig_run(&r, (job){.pipeline = "gaussian 9,9,9", .input = &stack});
    expect_error(r.label.text, got.status, &got.error, VXM_ERROR_MEMORY, "memory");
    assert_int_equal(r.mocks[0].uploaded_bytes, 0);
    image_free(&got.result);
    rig_close(&r);
}

static void voxels_cross_the_bus_once_in_their_own_type(void **state)
{
    /* Room for tables such as a filter's weights. */
    const int64_t slack = 4 * KIB;
    const int64_t operand_bytes[SAMPLE_COUNT] = {0, byte_count(&other_stack.info),
                                                 byte_count(&frame.info), 0};
    for (size_t s = 0; s < SAMPLE_COUNT; s++) {
        rig r = {phrase_of("%s, uncapped", pipelines[s]), .mock_count = 1};
        rig_open(&r);
        rig_expect_sample(&r, s);
        const int64_t read = byte_count(&stack.info) / (strstr(pipelines[s], "::-2") ? 2 : 1);
        const int64_t fewest = read + operand_bytes[s];
        assert_in_range(r.mocks[0].uploaded_bytes, fewest, fewest + slack);
        assert_int_equal(r.mocks[0].downloaded_bytes, byte_count(&right_results[s].info));
        rig_close(&r);
    }
}

static void a_second_run_allocates_nothing(void **state)
{
    for (size_t i = 0; i < 2 * SAMPLE_COUNT; i++) {
        const size_t s = i / 2;
        const uint64_t cap = i % 2 ? TIGHT_CAP : 0;
        rig r = {phrase_of("%s twice, cap %" PRIu64, pipelines[s], cap), .mock_count = 1,
                 .memory = cap, .device_memory = cap};
        rig_open(&r);
        int64_t *calls = r.mocks[0].calls;
        rig_expect_sample(&r, s);
        assert_true(calls[MOCK_ALLOCATE] > 0);
        calls[MOCK_ALLOCATE] = calls[MOCK_ALLOCATE_STAGING] = 0;
        rig_expect_sample(&r, s);
        if (calls[MOCK_ALLOCATE] || calls[MOCK_ALLOCATE_STAGING])
            note_failure("%s: %" PRId64 " more buffers and %" PRId64 " more for staging",
                         r.label.text, calls[MOCK_ALLOCATE], calls[MOCK_ALLOCATE_STAGING]);
        rig_close(&r);
    }
}

/* ---- Failures ---- */

static void a_failed_allocation_shrinks_the_tiles(void **state)
{
    for (size_t s = 0; s < SAMPLE_COUNT; s++) {
        rig r = {phrase_of("%s on a device fuller than it says", pipelines[s]), .mock_count = 1};
        rig_open(&r);
        r.mocks[0].memory.capacity = 128 * KIB;
        assert_true(rig_expect_sample(&r, s) > 1);
        rig_close(&r);
    }
}

static int64_t next_fault(int64_t number)
{
    return number + (large_run() ? 1 : quick_run() ? 2 * number : 1 + number / 4);
}

/* Returns whether the run got as far as that call. */
static bool check_failing_call(size_t sample, mock_call kind, int64_t number, int variant)
{
    const bool lasting = variant & 1;
    rig r = {phrase_of("%s, %s %" PRId64 " fails %s, %d mocks", pipelines[sample],
                       mock_call_names[kind], number, lasting ? "for good" : "once",
                       1 + variant / 2),
             .mock_count = 1 + variant / 2, .memory = TIGHT_CAP, .device_memory = TIGHT_CAP};
    if (!case_is_wanted(r.label.text))
        return number < 1000;
    rig_open(&r);
    mock_device *faulty = &r.mocks[0];
    faulty->failing_call[kind] = number;
    faulty->keeps_failing = lasting;
    outcome got = rig_run(&r, sample_job(sample, NULL));
    const bool reached = faulty->calls[kind] >= number;
    const bool allocates = kind == MOCK_ALLOCATE || kind == MOCK_ALLOCATE_STAGING;
    if (got.status == VXM_OK || !reached || (kind == MOCK_ALLOCATE && !lasting))
        expect_bits(r.label.text, &got, &right_results[sample], NAN_BITS_COUNT);
    else
        expect_error(r.label.text, got.status, &got.error,
                     allocates ? VXM_ERROR_MEMORY : VXM_ERROR_DEVICE,
                     allocates ? "" : MOCK_COMPLAINT);
    image_free(&got.result);

    faulty->failing_call[kind] = 0;
    phrase_add(&r.label, ", the next run");
    rig_expect_sample(&r, sample);
    rig_close(&r);
    return reached;
}

static void any_failing_call_gives_an_error_or_the_right_result(void **state)
{
    for (int kind = 0; kind < MOCK_CALL_COUNT; kind++) {
        int faults = 0;
        for (size_t s = 0; s < (quick_run() ? 2 : SAMPLE_COUNT); s++)
            for (int variant = 0; variant < 4; variant += quick_run() ? 3 : 1)
                for (int64_t n = 1; check_failing_call(s, (mock_call)kind, n, variant);
                     n = next_fault(n))
                    faults++;
        if (faults == 0)
            note_failure("no run called %s", mock_call_names[kind]);
    }
}

static const char *const redone_pipelines[] = {"gaussian 1,1,1", "gaussian 1 ! project mean",
                                               "gaussian 1 ! rescale uint8 percentiles=1,99"};

/* The sink notes a failure unless each voxel comes once. Returns as the above does. */
static bool check_lost_devices(job work, const image *wanted, mock_call kind, int64_t number,
                               int faulty_count, int *redone)
{
    const bool reduces = strstr(work.pipeline, "rescale");
    rig r = {phrase_of("%s, %d of 3 mocks fail from %s %" PRId64, work.pipeline, faulty_count,
                       mock_call_names[kind], number),
             .mock_count = 3, .memory = (reduces ? 16 : 6) * TIGHT_CAP};
    rig_open(&r);
    for (int m = 0; m < faulty_count; m++) {
        r.mocks[m].failing_call[kind] = number * (1 + m);
        r.mocks[m].keeps_failing = true;
    }
    r.mocks[2].longest_delay_us = 50;
    outcome got = rig_run(&r, work);
    const bool reached = r.mocks[0].calls[kind] >= number;
    /* A reduction that is lost after its last tile, or a tile that is lost twice, is not redone. */
    const bool must_succeed = faulty_count == 1 && !reduces;
    if (got.status == VXM_OK || must_succeed)
        expect_bits(r.label.text, &got, wanted, NAN_BITS_COUNT);
    else
        expect_error(r.label.text, got.status, &got.error, VXM_ERROR_DEVICE, MOCK_COMPLAINT);
    *redone += got.status == VXM_OK && strstr(got.warning.text, MOCK_COMPLAINT);
    image_free(&got.result);
    rig_close(&r);
    return reached;
}

static void the_other_devices_redo_the_tiles_of_one_that_fails(void **state)
{
    for (size_t p = 0; p < COUNT_OF(redone_pipelines); p++) {
        job work = {.pipeline = redone_pipelines[p], .input = &stack};
        image wanted = result_on_cpu(&work);
        work.output_layout = LAYOUT_CALLBACK;
        for (int kind = MOCK_UPLOAD; kind < MOCK_CALL_COUNT; kind++) {
            int redone = 0;
            for (int faulty = 1; faulty <= 2; faulty++)
                for (int64_t n = 1;
                     check_lost_devices(work, &wanted, (mock_call)kind, n, faulty, &redone);
                     n = next_fault(n))
                    ;
            if (!redone)
                note_failure("%s: no failure of %s was made up for", work.pipeline,
                             mock_call_names[kind]);
        }
        image_free(&wanted);
    }
}

/* The layouts are the same each time, since they change the memory that a job needs. */
static outcome rig_run_graph(rig *r, const random_graph *g)
{
    const outcome got =
        random_graph_check(g, r->context, r->label.text, -1, dice_from_text(g->text.text));
    /* Not the sum of the mocks' peaks: later passes give a failed mock's share to the others. */
    rig_check_idle_and_caps(r, r->staging.peak_bytes);
    return got;
}

/* Repeats the run that the rig has just made, with the first mock failing for good partway through.
 * Returns whether the other mocks made up for it. */
static bool check_graph_on_failing_mock(rig *r, const random_graph *g, dice *d)
{
    mock_device *faulty = &r->mocks[0];
    const mock_call kind = (mock_call)dice_between(d, MOCK_UPLOAD, MOCK_CALL_COUNT - 1);
    const int64_t calls = faulty->calls[kind], number = 1 + dice_between(d, 0, calls) * 3 / 4;
    faulty->failing_call[kind] = calls + number;
    faulty->keeps_failing = true;
    phrase_add(&r->label, ", failing from %s %" PRId64, mock_call_names[kind], number);
    outcome got = rig_run_graph(r, g);
    const bool recovered = got.status == VXM_OK && faulty->calls[kind] >= calls + number;
    if (got.status != VXM_OK)
        expect_error(r->label.text, got.status, &got.error, VXM_ERROR_DEVICE, MOCK_COMPLAINT);

    faulty->failing_call[kind] = 0;
    phrase_add(&r->label, ", the next run");
    got = rig_run_graph(r, g);
    expect_ok(r->label.text, got.status, &got.error);
    return recovered;
}

static void branches_survive_late_copies_and_failing_devices(void **state)
{
    /* test_random_pipelines.c has the seeds below this. */
    enum { FIRST_SEED = 100000 };
    const int seeds = seed_count(quick_run() ? 12 : 90);
    int recoveries = 0;
    for (int seed = FIRST_SEED; seed < FIRST_SEED + seeds; seed++) {
        random_graph g;
        random_graph_create(&g, seed, cpu);
        dice d = dice_from_text(g.label.text);
        const int mock_count = 1 + seed % MAX_MOCKS, delay = dice_one_in(&d, 3) ? 50 : 0;
        const int cuts = draw_cuts(&d);
        force_cuts(cuts);
        bool done = !case_is_wanted(g.label.text);
        for (uint64_t cap = (uint64_t)dice_between(&d, 128, 1024) * KIB; !done; cap *= 4) {
            rig r = {phrase_of("%s on %d mocks, caps of %" PRIu64 "K, delay %d, cuts %d",
                               g.label.text, mock_count, cap / KIB, delay, cuts),
                     .mock_count = mock_count, .memory = cap, .device_memory = cap};
            rig_open(&r);
            for (int m = 0; m < mock_count; m++)
                r.mocks[m].longest_delay_us = delay * (1 + 4 * m);
            const outcome got = rig_run_graph(&r, &g);
            done = got.status != VXM_ERROR_MEMORY || cap > 32 * KIB * KIB;
            if (done && expect_ok(r.label.text, got.status, &got.error))
                recoveries += check_graph_on_failing_mock(&r, &g, &d);
            rig_close(&r);
        }
        force_cuts(0);
        random_graph_free(&g);
    }
    if (all_cases_are_wanted() && seeds >= 50 && recoveries == 0)
        note_failure("no graph was finished by the other devices");
}

static void check_failing_callbacks(vxm_context *context, const char *name)
{
    enum { SAMPLE = 1 };
    static const char *const ends[] = {"source", "operand", "sink"};
    for (size_t e = 0; e < COUNT_OF(ends); e++) {
        for (int64_t call = 1; call <= 3; call++) {
            const phrase label = phrase_of("%s: call %" PRId64 " of the %s", name, call, ends[e]);
            job work = sample_job(SAMPLE, label.text);
            work.input_layout = work.operand_layout = work.output_layout = LAYOUT_CALLBACK;
            job failing = work;
            int64_t *const calls[] = {&failing.failing_input_call, &failing.failing_operand_call,
                                      &failing.failing_output_call};
            *calls[e] = call;
            outcome got = job_run(&failing, context);
            expect_error(label.text, got.status, &got.error, VXM_ERROR_IO, CALLBACK_COMPLAINT);
            image_free(&got.result);
            got = job_run(&work, context);
            expect_bits(label.text, &got, &right_results[SAMPLE], NAN_BITS_COUNT);
            image_free(&got.result);
        }
    }
}

static void on_cpu_and_mocks(void (*check)(vxm_context *context, const char *name))
{
    static const char *const device_lists[] = {"cpu", "cpu,cpu"};
    for (int workers = 1; workers <= 2; workers++) {
        vxm_context *context = cpu_context(device_lists[workers - 1], TIGHT_CAP);
        check(context, device_lists[workers - 1]);
        vxm_context_free(context);
        rig r = {phrase_of("%d mocks", workers), .mock_count = workers, .memory = TIGHT_CAP,
                 .device_memory = TIGHT_CAP};
        rig_open(&r);
        check(r.context, r.label.text);
        rig_close(&r);
    }
}

static void a_failing_callback_fails_the_run(void **state)
{
    on_cpu_and_mocks(check_failing_callbacks);
}

/* ---- Cancelling and threads ---- */

static int read_zeros(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    memset(data, 0, (size_t)(box->count[0] * box->count[1] * box->count[2]));
    return 0;
}

static int discard(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    return 0;
}

static int cancel_once_started(void *user, uint64_t done, uint64_t total)
{
    return done > 0;
}

/* The stack is so long that only cancelling can end the run. */
static void check_cancelling(vxm_context *context, const char *name)
{
    const vxm_image_info info = info_of(VXM_UINT8, "z4000000000 y32 x32");
    vxm_run_options options = VXM_INIT(vxm_run_options);
    options.progress = cancel_once_started;
    vxm_source *source;
    vxm_sink *sink;
    vxm_error error;
    assert_ok(vxm_source_from_callback(&info, read_zeros, NULL, &source, &error), &error);
    assert_ok(vxm_sink_to_callback(discard, NULL, &sink, &error), &error);
    static const char *const endless[] = {"gaussian 1", "gaussian 1,1,1 ! project max"};
    for (size_t i = 0; i < COUNT_OF(endless); i++) {
        const phrase label = phrase_of("%s: cancelling %s", name, endless[i]);
        vxm_pipeline *pipeline;
        assert_ok(vxm_pipeline_parse(endless[i], &pipeline, &error), &error);
        expect_error(label.text, vxm_run(context, source, pipeline, sink, &options, NULL, &error),
                     &error, VXM_CANCELLED, "");
        vxm_pipeline_free(pipeline);

        const job next = sample_job(i, label.text);
        outcome got = job_run(&next, context);
        expect_bits(label.text, &got, &right_results[i], NAN_BITS_COUNT);
        image_free(&got.result);
    }
    vxm_sink_free(sink);
    vxm_source_free(source);
}

static void progress_can_cancel_a_run(void **state)
{
    on_cpu_and_mocks(check_cancelling);
}

static void *run_every_sample(void *context)
{
    for (size_t s = 0; s < SAMPLE_COUNT; s++) {
        const job work = sample_job(s, "threads on one context");
        outcome got = job_run(&work, context);
        expect_bits(work.label, &got, &right_results[s], NAN_BITS_COUNT);
        image_free(&got.result);
    }
    return NULL;
}

static void check_threads(vxm_context *context, const char *name)
{
    pthread_t threads[4];
    for (size_t t = 0; t < COUNT_OF(threads); t++)
        assert_int_equal(pthread_create(&threads[t], NULL, run_every_sample, t ? context : cpu), 0);
    for (size_t t = 0; t < COUNT_OF(threads); t++)
        pthread_join(threads[t], NULL);
}

static void threads_may_share_a_context(void **state)
{
    on_cpu_and_mocks(check_threads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(late_copies_change_no_bit),
        NOTING_TEST(caps_hold_from_one_job_to_the_next),
        NOTING_TEST(the_largest_allocation_is_respected),
        NOTING_TEST(a_cap_too_small_for_a_tile_is_an_error),
        NOTING_TEST(voxels_cross_the_bus_once_in_their_own_type),
        NOTING_TEST(a_second_run_allocates_nothing),
        NOTING_TEST(a_failed_allocation_shrinks_the_tiles),
        NOTING_TEST(any_failing_call_gives_an_error_or_the_right_result),
        NOTING_TEST(the_other_devices_redo_the_tiles_of_one_that_fails),
        NOTING_TEST(branches_survive_late_copies_and_failing_devices),
        NOTING_TEST(a_failing_callback_fails_the_run),
        NOTING_TEST(progress_can_cancel_a_run),
        NOTING_TEST(threads_may_share_a_context),
    };
    return cmocka_run_group_tests(tests, prepare_samples, free_samples);
}
