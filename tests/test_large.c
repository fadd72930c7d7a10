/* A volume of more than 2^32 voxels, all zero but for a few marks, within a memory cap. */
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/harness.h"

#define MIB ((int64_t)1 << 20)
#define FRAME ((int64_t)HEIGHT * WIDTH)
#define VOXELS (DEPTH * FRAME)
#define CAP (64 * MIB)
/* For stacks, plans, and the 16 MiB that a reader and a writer may each have. */
#define BEYOND_THE_CAP (40 * MIB)
#define FILTER "median 3,3,3"

enum { DEPTH = 1031, HEIGHT = 2039, WIDTH = 2053, MAX_DEVICES = 8, CUBE = 27 };

/* ---- The volume ---- */

/* Each mark is a cube of side 3 around one of these, whose value is its place in the list plus 1.
 */
static const int64_t centres[] = {FRAME * 3 + WIDTH * 5 + 7, (int64_t)1 << 31,
                                  ((int64_t)3 << 30) + 11, (int64_t)1 << 32,
                                  VOXELS - FRAME * 2 - WIDTH * 4 - 9};

typedef struct voxel {
    int64_t z, y, x;
    uint8_t value;
    bool survives; /* the median keeps a cube's centre and those of its faces */
} voxel;

enum { MARKED = COUNT_OF(centres) * CUBE };

static voxel marked[MARKED];
static phrase sparse_file;

static int64_t index_of(const voxel *at)
{
    return at->z * FRAME + at->y * WIDTH + at->x;
}

static void place_marks(void)
{
    for (int m = 0; m < MARKED; m++) {
        const int64_t centre = centres[m / CUBE];
        const int dz = m / 9 % 3 - 1, dy = m / 3 % 3 - 1, dx = m % 3 - 1;
        marked[m] = (voxel){centre / FRAME + dz, centre % FRAME / WIDTH + dy, centre % WIDTH + dx,
                            (uint8_t)(m / CUBE + 1), abs(dz) + abs(dy) + abs(dx) <= 1};
    }
}

/* Where the voxel is in a dense box, or -1. */
static int64_t offset_in(const vxm_box *box, const voxel *at)
{
    const int64_t place[] = {at->z, at->y, at->x};
    int64_t offset = 0;
    for (int a = 0; a < 3; a++) {
        if (place[a] < box->start[a] || place[a] >= box->start[a] + box->count[a])
            return -1;
        offset = offset * box->count[a] + place[a] - box->start[a];
    }
    return offset;
}

static int generate(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    memset(data, 0, (size_t)(box->count[0] * box->count[1] * box->count[2]));
    for (const voxel *at = marked; at < marked + MARKED; at++)
        if (offset_in(box, at) >= 0)
            ((uint8_t *)data)[offset_in(box, at)] = at->value;
    return 0;
}

static vxm_image_info whole_volume(void)
{
    return (vxm_image_info){sizeof(vxm_image_info), VXM_UINT8, 3, "zyx",
                            .shape = {DEPTH, HEIGHT, WIDTH}};
}

static vxm_source *generated(void)
{
    const vxm_image_info info = whole_volume();
    vxm_source *source = NULL;
    vxm_error error;
    assert_ok(vxm_source_from_callback(&info, generate, NULL, &source, &error), &error);
    return source;
}

static vxm_source *opened(const char *name, const char *raw)
{
    vxm_source *source = NULL;
    vxm_error error;
    assert_ok(vxm_source_open(&name, 1, &(vxm_open_options){sizeof(vxm_open_options), .raw = raw},
                              &source, &error),
              &error);
    return source;
}

static vxm_source *from_sparse_file(void)
{
    return opened(sparse_file.text, phrase_of("uint8:%d,%d,%d", DEPTH, HEIGHT, WIDTH).text);
}

static bool write_sparse_file(void)
{
    const char *folder = getenv("TMPDIR");
    sparse_file = phrase_of("%s/voxmill-test-XXXXXX", folder ? folder : "/tmp");
    const int fd = mkstemp(sparse_file.text);
    bool done = fd >= 0 && ftruncate(fd, VOXELS) == 0;
    for (const voxel *at = marked; at < marked + MARKED && done; at++)
        done = pwrite(fd, &at->value, 1, index_of(at)) == 1;
    return close(fd) == 0 && done;
}

/* ---- Running ---- */

static char devices[MAX_DEVICES][24];
static int device_count;

static void add_device(const char *id)
{
    if (device_count < MAX_DEVICES)
        snprintf(devices[device_count++], sizeof *devices, "%s", id);
}

/* An OpenCL driver for the CPU would take minutes, so it has to be named. */
static void choose_devices(void)
{
    const char *chosen = getenv("VOXMILL_TEST_DEVICES");
    phrase names = phrase_of("%s", chosen ? chosen : "");
    char *rest;
    for (char *id = strtok_r(names.text, ",", &rest); id; id = strtok_r(NULL, ",", &rest))
        add_device(id);
    if (device_count)
        return;
    add_device("cpu");
    vxm_device_list *list;
    vxm_error error;
    if (vxm_device_list_create(&list, &error) != VXM_OK)
        give_up("%s", error.message);
    vxm_device_info info = VXM_INIT(vxm_device_info);
    for (size_t i = 0; vxm_device_list_get(list, i, &info, NULL) == VXM_OK; i++)
        if (info.available && info.is_gpu)
            add_device(info.id);
    vxm_device_list_free(list);
}

static int64_t peak_memory(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256] = "";
    while (status && fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", 6) != 0)
        ;
    if (status)
        fclose(status);
    return strtoll(line + 6, NULL, 10) * 1024;
}

/* So that no job hides behind the peak of an earlier one, where the kernel allows it. */
static void reset_peak_memory(void)
{
    malloc_trim(0);
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) {
        fputs("5", control);
        fclose(control);
    }
}

/* A GPU's driver takes memory of its own when it starts, and when it builds kernels. */
static void warm_up(vxm_context *context, const vxm_pipeline *pipeline)
{
    const vxm_image_info small = {sizeof small, VXM_UINT8, 3, "zyx", .shape = {4, 64, 64}};
    vxm_error error;
    assert_ok(vxm_warm_up(context, &small, pipeline, &error), &error);
}

/* Frees the source and the sink. A cap of 0 is the default one. */
static vxm_report *run(const char *device, int64_t cap, vxm_source *source, const char *text,
                       vxm_sink *sink)
{
    const vxm_context_options options = {sizeof options, device, .memory = (uint64_t)cap};
    vxm_context *context = NULL;
    vxm_pipeline *pipeline = NULL;
    vxm_report *report = NULL;
    vxm_error error;
    assert_ok(vxm_context_create(&options, &context, &error), &error);
    assert_ok(vxm_pipeline_parse(text, &pipeline, &error), &error);
    warm_up(context, pipeline);
    reset_peak_memory();
    const int64_t before = peak_memory();
    assert_ok(vxm_run(context, source, pipeline, sink, NULL, &report, &error), &error);
    const int64_t taken = peak_memory() - before;
    printf("%s on %s: %.1f s, and the process's peak went from %" PRId64 " to %" PRId64 " MiB\n",
           *text ? text : "copy", device, vxm_report_seconds(report), before / MIB,
           (before + taken) / MIB);
    if (cap && taken > cap + BEYOND_THE_CAP)
        note_failure("%s on %s: took %" PRId64 " MiB", text, device, taken / MIB);
    vxm_pipeline_free(pipeline);
    vxm_context_free(context);
    vxm_sink_free(sink);
    vxm_source_free(source);
    return report;
}

/* ---- Checks ---- */

typedef struct tally {
    int64_t voxels, marks, wrong_boxes;
} tally;

static bool is_zero(const uint8_t *bytes, int64_t count)
{
    return !count || (!bytes[0] && !memcmp(bytes, bytes + 1, (size_t)count - 1));
}

static int inspect_filtered(void *user, const vxm_box *box, void *data, vxm_error *error)
{
    tally *seen = user;
    const uint8_t *voxels = data;
    const int64_t count = box->count[0] * box->count[1] * box->count[2];
    int64_t checked = 0;
    bool right = true;
    /* The marks are listed in the order of their indices. */
    for (const voxel *at = marked; at < marked + MARKED; at++) {
        const int64_t offset = at->survives ? offset_in(box, at) : -1;
        if (offset < 0)
            continue;
        right &= is_zero(voxels + checked, offset - checked) && voxels[offset] == at->value;
        checked = offset + 1;
        seen->marks++;
    }
    seen->wrong_boxes += !right || !is_zero(voxels + checked, count - checked);
    seen->voxels += count;
    return 0;
}

static void expect_filtered(const char *device, int64_t cap, vxm_source *source, const char *text)
{
    tally seen = {0};
    vxm_sink *sink = NULL;
    vxm_error error;
    assert_ok(vxm_sink_to_callback(inspect_filtered, &seen, &sink, &error), &error);
    vxm_report_free(run(device, cap, source, text, sink));
    assert_int_equal(seen.wrong_boxes, 0);
    assert_int_equal(seen.voxels, VOXELS);
    assert_int_equal(seen.marks, 7 * COUNT_OF(centres));
}

static void expect_projection(const char *device, int64_t cap, vxm_source *source)
{
    const vxm_image_info info = {sizeof info, VXM_UINT8, 2, "yx", .shape = {HEIGHT, WIDTH}};
    uint8_t *got = allocate(FRAME, 1), *right = allocate(FRAME, 1);
    memset(got, 0xa5, FRAME);
    for (const voxel *at = marked; at < marked + MARKED; at++)
        right[index_of(at) % FRAME] = at->value;
    vxm_sink *sink = NULL;
    vxm_error error;
    assert_ok(vxm_sink_to_array(&info, &(vxm_array){sizeof(vxm_array), .data = got}, &sink, &error),
              &error);
    vxm_report_free(run(device, cap, source, "project max", sink));
    if (memcmp(got, right, FRAME) != 0)
        note_failure("the projection on %s is wrong", device);
    free(got);
    free(right);
}

/* `before` is steps that keep the values. */
static void expect_histogram(const char *device, int64_t cap, vxm_source *source,
                             const char *before)
{
    vxm_sink *sink = NULL;
    vxm_error error;
    assert_ok(vxm_sink_to_report(NULL, 0, &sink, &error), &error);
    vxm_report *report =
        run(device, cap, source, phrase_of("%shistogram 8 range=0,8", before).text, sink);
    vxm_measurement found = VXM_INIT(vxm_measurement);
    assert_ok(vxm_report_measurement(report, 0, &found, &error), &error);
    _Static_assert(VOXELS - MARKED > UINT32_MAX, "one bin outgrows 32 bits");
    assert_int_equal(found.counts[0], VOXELS - MARKED);
    for (size_t bin = 1; bin < 8; bin++)
        assert_int_equal(found.counts[bin], bin <= COUNT_OF(centres) ? CUBE : 0);
    assert_int_equal(found.below + found.above + found.nan, 0);
    vxm_report_free(report);
}

/* ---- Tests ---- */

static bool has_time_for_all(const char *device)
{
    return large_run() || strcmp(device, "cpu") != 0;
}

static void a_filter_gets_every_voxel_right(void **state)
{
    for (int d = 0; d < device_count; d++)
        if (has_time_for_all(devices[d]))
            expect_filtered(devices[d], CAP, generated(), FILTER);
        else
            printf("The filter on the CPU needs VOXMILL_TEST_LARGE=1\n");
}

static void a_projection_of_a_file_finds_every_mark(void **state)
{
    for (int d = 0; d < device_count; d++)
        expect_projection(devices[d], CAP, from_sparse_file());
}

static void a_bin_counts_beyond_32_bits(void **state)
{
    for (int d = 0; d < device_count; d++) {
        expect_histogram(devices[d], CAP, generated(), "");
        /* Wider types are binned by another kernel. */
        if (has_time_for_all(devices[d]))
            expect_histogram(devices[d], CAP, generated(), "convert float32 ! ");
    }
}

static void a_file_is_written_beyond_4_gib(void **state)
{
    if (!large_run())
        skip();
    static const char *const endings[] = {"tif", "h5"};
    for (size_t e = 0; e < COUNT_OF(endings); e++) {
        const phrase name = phrase_of("%s.%s", sparse_file.text, endings[e]);
        vxm_sink *sink = NULL;
        vxm_error error;
        assert_ok(vxm_sink_to_file(name.text, NULL, &sink, &error), &error);
        vxm_report_free(run(devices[device_count - 1], CAP, from_sparse_file(), FILTER, sink));
        expect_filtered("cpu", CAP, opened(name.text, NULL), "");
        unlink(name.text);
    }
}

static vxm_source *in_memory(void *voxels)
{
    const vxm_image_info info = whole_volume();
    vxm_source *source = NULL;
    vxm_error error;
    assert_ok(vxm_source_from_array(&info, &(vxm_array){sizeof(vxm_array), .data = voxels}, &source,
                                    &error),
              &error);
    return source;
}

/* The CPU's kernels index the array itself. Pages that were never written take no memory. */
static void an_array_is_indexed_beyond_32_bits(void **state)
{
    if (!large_run())
        skip();
    uint8_t *voxels = mmap(NULL, VOXELS, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(voxels != MAP_FAILED);
    for (const voxel *at = marked; at < marked + MARKED; at++)
        voxels[index_of(at)] = at->value;
    for (int d = 0; d < device_count; d++) {
        expect_filtered(devices[d], 0, in_memory(voxels), FILTER);
        expect_projection(devices[d], 0, in_memory(voxels));
        expect_histogram(devices[d], 0, in_memory(voxels), "");
    }
    munmap(voxels, VOXELS);
}

static int set_up(void **state)
{
    place_marks();
    choose_devices();
    return write_sparse_file() ? 0 : -1;
}

static int tear_down(void **state)
{
    return unlink(sparse_file.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTING_TEST(a_filter_gets_every_voxel_right),
        NOTING_TEST(a_projection_of_a_file_finds_every_mark),
        NOTING_TEST(a_bin_counts_beyond_32_bits),
        NOTING_TEST(a_file_is_written_beyond_4_gib),
        NOTING_TEST(an_array_is_indexed_beyond_32_bits),
    };
    if (quick_run()) {
        printf("Skipped: nothing here is quick\n");
        return 0;
    }
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
