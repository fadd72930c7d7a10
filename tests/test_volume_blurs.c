/* The Gaussian's one-pass kernels, which only large volumes on large cards would reach. A device is
 * told that it is small, and must give the bits of its separate passes, which steps/gaussian.c
 * checks.
 */
#include <stdlib.h>
#include <string.h>

#include "run/context.h"
#include "steps/gaussian/gaussian_shared.h"
#include "support/backends.h"
#include "support/harness.h"
#include "support/job.h"

static const vxm_device_ops *real_ops;
static phrase launched;
static int launches;

static vxm_status watch_launch(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                               vxm_error *error)
{
    if (strncmp(launch->kernel, "blur_volumes_", strlen("blur_volumes_")) == 0) {
        launched = phrase_of("%s", launch->kernel + strlen("blur_volumes_"));
        launches++;
    }
    return real_ops->launch(device, queue, launch, error);
}

typedef struct blur_case {
    const char *kernel; /* how its name goes on; NULL for separate passes */
    const char *pipeline;
    vxm_type type;
    const char *shape;
    int multiprocessors;
} blur_case;

#define F32 VXM_FLOAT32
#define U16 VXM_UINT16

/* A quick run takes only the first. */
static const blur_case cases[] = {
    {"4_4_float_ANY", "subtract-background 0.75,0.75,0.75", F32, "z59 y35 x127", 1},
    {"4_4_float_STORED", "gaussian 1,1,1 border=wrap", F32, "z32 y101 x64", 3},
    {"4_4_float_ANY", "gaussian 0.25,0.25,0.25 ! project min", F32, "z61 y23 x125", 1},
    {"4_4_float_STORED", "gaussian 1,0.5,0.5 border=mirror", F32, "t2 z32 c2 y15 x64", 1},
    {"4_4_float_STORED", "gaussian 1,1,1 ! project max axis=y", F32, "z32 y41 x64", 1},
    {"4_4_float_ANY", "subtract-background 1,1,1 ! multiply -2 ! project max", F32, "z32 y41 x64",
     1},
    {"4_4_uint16_t_ANY", "gaussian 0.5,1,1 ! add 7 ! convert int16", U16, "z32 y41 x120", 1},
    {"8_8_float_STORED", "gaussian 2,2,2", F32, "z32 y99 x123", 4},
    {"8_8_float_STORED", "gaussian 0.25,1.25,1.25", F32, "z59 y40 x64", 1},
    {"12_4_float_SUBTRACTED", "subtract-background 1,2.25,2.25 ! project min", F32, "z8 y140 x128",
     1},
    {"16_4_uint16_t_STORED", "gaussian 0.75,3.25,3.25", U16, "z23 y301 x255", 1},
    {"20_4_uint16_t_SUBTRACTED", "subtract-background 1,5,5 border=nearest ! project max", U16,
     "z16 y401 x128", 4},
    /* What they cannot do, or would do slowly. */
    {NULL, "gaussian 1,1,1 border=constant", F32, "z32 y41 x64", 1},
    {NULL, "gaussian 1,1,1.1", F32, "z32 y41 x64", 1},
    {NULL, "gaussian 1.25,1,1", F32, "z32 y41 x64", 1},
    {NULL, "gaussian 1,1,1", VXM_INT16, "z32 y41 x64", 1},
    {NULL, "gaussian 1,1,1", F32, "z31 y41 x64", 1},
    {NULL, "gaussian 1,1,1", F32, "z32 y41 x63", 1},
    {NULL, "gaussian 1,1,1", F32, "z32 y41 x64", 100},
};

#define DEVICE_CAP (8 << 20)

static const blur_case capped_cases[] = {
    {"4_4_float_STORED", "gaussian 1,1,1 border=wrap", F32, "z256 y150 x64", 1},
    {"4_4_float_ANY", "gaussian 1,1,1 ! project min", F32, "z256 y150 x64", 1}};

static void expect_run(const job *work, vxm_context *context, const image *wanted)
{
    outcome got = job_run(work, context);
    expect_bits(work->label, &got, wanted, NAN_BITS_COUNT);
    image_free(&got.result);
}

/* False if the case is not wanted. */
static bool check_case(const blur_case *c, const backend *tested, vxm_device *device)
{
    const phrase label = phrase_of("%s: %s on %s", tested->name, c->pipeline, c->shape);
    if (!case_is_wanted(label.text))
        return false;
    dice d = dice_from_text(label.text);
    image input = image_random(info_of(c->type, c->shape), FILL_FEW_NON_FINITE, &d);
    job work = {.label = label.text,
                .pipeline = c->pipeline,
                .input = &input,
                .cuda_ordinal = tested->cuda_ordinal};
    device->suits_large_kernels = false;
    outcome wanted = job_run(&work, tested->context);
    expect_ok(label.text, wanted.status, &wanted.error);

    device->suits_large_kernels = true;
    device->multiprocessors = c->multiprocessors;
    launched = phrase_of("passes");
    launches = 0;
    expect_run(&work, tested->context, &wanted.result);
    const char *kernel = c->kernel ? c->kernel : "passes";
    if (strncmp(launched.text, kernel, strlen(kernel)) != 0)
        note_failure("%s: ran %s, not %s", label.text, launched.text, kernel);
    /* Only arrays on the card reach a kernel with their own strides. */
    for (layout l = LAYOUT_CUDA_DENSE; tested->cuda_ordinal >= 0 && l < LAYOUT_COUNT; l++) {
        work.input_layout = l;
        work.output_layout = random_cuda_layout(&d);
        expect_run(&work, tested->context, &wanted.result);
    }
    image_free(&wanted.result);
    image_free(&input);
    return true;
}

/* At the least and the greatest radius. PoCL takes minutes to compile them all. */
static void check_every_kernel(const backend *tested, vxm_device *device)
{
    static const char *const endings[][3] = {
        {"STORED", "gaussian", ""},
        {"SUBTRACTED", "subtract-background", " ! project max"},
        {"ANY", "subtract-background", " ! add 1"}};
#define RADII(radius, z_radius, columns, frames, percent) {radius, z_radius},
    static const int shapes[][2] = {VXM_VOLUME_SHAPES(RADII)};
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t form = 0; form < 4 * COUNT_OF(endings); form++) {
            const bool is_float = form & 1, least = form & 2;
            const char *const *ending = endings[form / 4];
            const double sigma = (shapes[s][0] - (least ? VXM_VOLUME_SLACK : 0)) / 4.0;
            const phrase kernel = phrase_of("%d_%d_%s_%s", shapes[s][0], shapes[s][1],
                                            is_float ? "float" : "uint16_t", ending[0]);
            const phrase pipeline =
                phrase_of("%s %g,%g,%g%s", ending[1], least ? 0.25 : shapes[s][1] / 4.0, sigma,
                          sigma, ending[2]);
            check_case(
                &(blur_case){kernel.text, pipeline.text, is_float ? F32 : U16, "z63 y241 x255", 1},
                tested, device);
        }
}

static vxm_device *watch(vxm_context *context)
{
    static vxm_device_ops watching;
    vxm_device_set device_set;
    vxm_error error;
    assert_ok(
        vxm_context_open_devices(context, &(vxm_workload){.cuda_ordinal = -1}, &device_set, &error),
        &error);
    vxm_device *device = context->workers[0]->device;
    real_ops = device->ops;
    watching = *real_ops;
    watching.launch = watch_launch;
    device->ops = &watching;
    return device;
}

static void one_pass_gives_the_bits_of_several(void **state)
{
    for (const backend *b = backends; b < backends + backend_count; b++) {
        if (b->simd)
            continue;
        vxm_device *device = watch(b->context);
        for (size_t i = 0; i < (quick_run() ? 1 : COUNT_OF(cases)); i++)
            check_case(&cases[i], b, device);
        if (!quick_run() && (b->cuda_ordinal >= 0 || large_run()))
            check_every_kernel(b, device);
        device->ops = real_ops;
    }
}

static void so_it_does_on_the_parts_of_a_capped_job(void **state)
{
    for (const backend *b = backends; b < backends + backend_count && !quick_run(); b++) {
        if (b->simd)
            continue;
        backend capped = *b;
        capped.cuda_ordinal = -1;
        vxm_error error;
        const vxm_context_options options = {
            .size = sizeof options, .devices = b->device, .device_memory = DEVICE_CAP};
        assert_ok(vxm_context_create(&options, &capped.context, &error), &error);
        vxm_device *device = watch(capped.context);
        for (size_t i = 0; i < COUNT_OF(capped_cases); i++)
            if (check_case(&capped_cases[i], &capped, device) && launches < 2)
                note_failure("%s: %s was not cut", b->name, capped_cases[i].pipeline);
        vxm_context_free(capped.context);
    }
}

int main(void)
{
    setenv("VOXMILL_ONE_TILE", "1", 1);
    /* No cache folder: to hand over a binary, PoCL compiles all 30 kernels, used or not. */
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    const struct CMUnitTest tests[] = {NOTING_TEST(one_pass_gives_the_bits_of_several),
                                       NOTING_TEST(so_it_does_on_the_parts_of_a_capped_job)};
    return cmocka_run_group_tests(tests, open_backends, close_backends);
}
