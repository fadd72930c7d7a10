#include "device_test.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Odd lengths leave partial blocks at every edge. */
enum { DEPTH = 61, HEIGHT = 509, WIDTH = 517 };
/* Of the largest value. A CPU without fused multiply-add rounds otherwise, as do some GPUs. */
#define ROUNDING 1e-5

/* One for each family of kernels. Masks are made of whole numbers, which no rounding can move. */
static const char *const pipelines[] = {
    "subtract-background 1,5,5 ! project max",
    "median 5",
    "top-hat 15",
    "rotate 17",
    "expr sqrt(a)*log(a)",
    "flatfield 4000 dark=10 ! neglog",
    "project std",
    "threshold otsu ! label",
    "threshold otsu ! distance",
    "crop y=0:16 ! reconstruct angles=0:180 center=258",
};
enum { PIPELINE_COUNT = sizeof pipelines / sizeof *pipelines };

typedef struct result {
    vxm_image_info info;
    size_t count;
    void *data;
    double seconds, kernel_seconds;
    bool fell_to_cpu;
} result;

/* Blobs under noise. The caller frees it. */
static uint16_t *make_stack(void)
{
    uint16_t *stack = allocated(malloc(sizeof *stack * DEPTH * HEIGHT * WIDTH)), *to = stack;
    uint32_t noise = 1;
    for (int z = 0; z < DEPTH; z++) {
        for (int y = 0; y < HEIGHT; y++) {
            for (int x = 0; x < WIDTH; x++) {
                const int dz = z % 13 - 6, dy = (y + z) % 29 - 14, dx = (x + y / 7) % 31 - 15;
                noise = noise * 1664525U + 1013904223U;
                *to++ = (uint16_t)(500 + (noise >> 24) +
                                   (4 * dz * dz + dy * dy + dx * dx < 120 ? 2000 : 0));
            }
        }
    }
    return stack;
}

static void note_times(const vxm_report *report, const char *device, result *made)
{
    made->seconds = vxm_report_seconds(report);
    int64_t tiles;
    const char *id;
    for (size_t w = 0; (id = vxm_report_device(report, w, &tiles)); w++) {
        made->kernel_seconds += vxm_report_compute_seconds(report, w);
        made->fell_to_cpu |= tiles && !strcmp(id, "cpu") && !strncmp(device, "opencl", 6);
    }
}

/* The first of its two runs loads the kernels. The caller frees made->data, also after a failure.
 */
static vxm_status run_twice(vxm_context *context, const char *device, const vxm_source *source,
                            const char *text, result *made, vxm_error *error)
{
    *made = (result){.info = VXM_INIT(vxm_image_info), .count = 1};
    vxm_pipeline *pipeline = NULL;
    vxm_sink *sink = NULL;
    vxm_report *report = NULL;
    vxm_status status = vxm_pipeline_parse(text, &pipeline, error);
    if (status == VXM_OK)
        status = vxm_result_info(source, pipeline, &made->info, error);
    if (status == VXM_OK) {
        for (int a = 0; a < made->info.ndim; a++)
            made->count *= (size_t)made->info.shape[a];
        vxm_array array = VXM_INIT(vxm_array);
        array.data = made->data = allocated(calloc(made->count, vxm_type_size(made->info.type)));
        status = vxm_sink_to_array(&made->info, &array, &sink, error);
    }
    for (int run = 0; run < 2 && status == VXM_OK; run++)
        status = vxm_run(context, source, pipeline, sink, NULL, run ? &report : NULL, error);
    if (status == VXM_OK)
        note_times(report, device, made);
    vxm_report_free(report);
    vxm_sink_free(sink);
    vxm_pipeline_free(pipeline);
    return status;
}

/* As a share of the largest expected value. Whole numbers and NaNs are equal or infinitely apart.
 */
static double difference_of(const result *made, const result *expected)
{
    if (!memcmp(made->data, expected->data, made->count * vxm_type_size(made->info.type)))
        return 0;
    if (made->info.type != VXM_FLOAT32)
        return INFINITY;
    const float *ours = made->data, *theirs = expected->data;
    double largest = 0, worst = 0;
    for (size_t i = 0; i < made->count; i++) {
        const double gap = fabs((double)ours[i] - theirs[i]);
        largest = fmax(largest, fabsf(theirs[i]));
        worst = isnan(gap) ? INFINITY : fmax(worst, gap);
    }
    return worst / largest;
}

/* Returns whether the result is right. `expected` is NULL for the CPU's own. */
static bool print_row(const char *pipeline, const result *made, const result *expected)
{
    const double voxels = fmax((double)made->count, 1.0 * DEPTH * HEIGHT * WIDTH) * 1e-9;
    const double difference = expected && expected->data ? difference_of(made, expected) : 0;
    printf("  %-50s %8.3g %8.3g", pipeline, voxels / made->seconds, voxels / made->kernel_seconds);
    if (difference > ROUNDING)
        printf("  WRONG");
    else if (difference > 0)
        printf("  rounds otherwise, by %.0e", difference);
    else if (expected)
        printf("  same bits");
    printf("%s\n", made->fell_to_cpu ? ", with the cpu's help" : "");
    return difference <= ROUNDING;
}

/* With `is_reference`, it fills `expected`. */
static bool test_device(const char *device, const vxm_source *source, result *expected,
                        bool is_reference)
{
    vxm_context_options options = VXM_INIT(vxm_context_options);
    options.devices = device;
    vxm_context *context = NULL;
    vxm_error error;
    printf("\n%-52s %8s %8s\n", device, "in all", "kernels");
    /* A driver may crash the process. */
    fflush(stdout);
    bool is_right = vxm_context_create(&options, &context, &error) == VXM_OK;
    if (!is_right)
        printf("  FAILED: %s\n", error.message);
    for (int p = 0; context && p < PIPELINE_COUNT; p++) {
        result own = {.data = NULL}, *made = is_reference ? &expected[p] : &own;
        if (run_twice(context, device, source, pipelines[p], made, &error) == VXM_OK) {
            is_right &= print_row(pipelines[p], made, is_reference ? NULL : &expected[p]);
        } else {
            printf("  %-50s FAILED: %s\n", pipelines[p], error.message);
            is_right = false;
        }
        fflush(stdout);
        free(own.data);
    }
    vxm_context_free(context);
    return is_right;
}

exit_status test_devices(const text_list *names)
{
    const vxm_image_info info = {sizeof info, VXM_UINT16, 3, .shape = {DEPTH, HEIGHT, WIDTH}};
    const vxm_array array = {sizeof array, .data = make_stack()};
    vxm_source *source = NULL;
    vxm_error error;
    exit_status status =
        console_outcome(vxm_source_from_array(&info, &array, &source, &error), &error);
    printf("\nvoxmill %s, on %d x %d x %d uint16 in memory. Rates are in Gvoxel/s.\n",
           vxm_version(), DEPTH, HEIGHT, WIDTH);
    result expected[PIPELINE_COUNT] = {{.data = NULL}};
    if (status == EXIT_DONE && !test_device("cpu", source, expected, true))
        status = FAIL(EXIT_FAILED, "the cpu failed, so no device can be checked against it");
    const bool can_compare = status == EXIT_DONE;
    for (size_t d = 0; can_compare && d < names->count; d++)
        if (strcmp(names->items[d], "cpu") != 0 &&
            !test_device(names->items[d], source, expected, false))
            status = FAIL(
                EXIT_FAILED,
                "device %s failed the test: leave it out of --devices, and report the lines above",
                names->items[d]);
    for (int p = 0; p < PIPELINE_COUNT; p++)
        free(expected[p].data);
    vxm_source_free(source);
    free(array.data);
    return status;
}
