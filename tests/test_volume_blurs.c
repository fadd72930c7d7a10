/* The Gaussian's one-pass kernels, which only large volumes on large cards would reach. A device is
 * told that it is small, and must give the bits of its separate passes, which test_steps.c checks.
 */
#include <string.h>

#include "run/context.h"
#include "support/backends.h"
#include "support/harness.h"
#include "support/job.h"

static const vxm_device_ops *real_ops;
static phrase launched;

static vxm_status watch_launch(vxm_device *device, vxm_queue queue, const vxm_launch *launch,
                               vxm_error *error)
{
    if (strncmp(launch->kernel, "blur_", strlen("blur_")) == 0)
        launched = phrase_of("%s", launch->kernel + strlen("blur_"));
    return real_ops->launch(device, queue, launch, error);
}

typedef struct blur_case {
    const char *kernel; /* the last to run */
    const char *pipeline;
    vxm_type type;
    const char *shape;
    int multiprocessors;
} blur_case;

#define F32 VXM_FLOAT32
#define U16 VXM_UINT16

/* A quick run takes only the first. */
static const blur_case cases[] = {
    {"volumes_4_4_float", "subtract-background 0.75,0.75,0.75", F32, "z59 y35 x127", 1},
    {"volumes_4_4_float", "gaussian 1,1,1 border=wrap", F32, "z32 y101 x64", 3},
    {"volumes_4_4_float", "gaussian 0.25,0.25,0.25 ! project min", F32, "z61 y23 x125", 1},
    {"volumes_4_4_float", "gaussian 1,0.5,0.5 border=mirror", F32, "t2 z32 c2 y15 x64", 1},
    {"volumes_4_4_uint16_t", "gaussian 0.5,1,1 ! add 7 ! convert uint8", U16, "z32 y41 x120", 1},
    {"volumes_4_4_float", "gaussian 1,1,1 ! project max axis=y", F32, "z32 y41 x64", 1},
    {"volumes_8_8_float", "gaussian 2,2,2", F32, "z32 y99 x123", 4},
    {"volumes_8_8_float", "subtract-background 0.25,1.25,1.25", F32, "z59 y30 x64", 1},
    {"volumes_8_8_uint16_t", "subtract-background 1.5,1.75,1.75", U16, "z32 y61 x64", 2},
    {"volumes_12_4_float", "gaussian 1,2.25,2.25 border=nearest", F32, "z8 y120 x128", 1},
    {"volumes_12_4_uint16_t", "gaussian 0.5,3,3 ! convert int16", U16, "z23 y301 x128", 1},
    {"volumes_12_12_float", "gaussian 3,3,3 border=mirror", F32, "z8 y140 x253", 1},
    {"volumes_12_12_uint16_t", "subtract-background 1.25,2.5,2.5", U16, "z16 y110 x128", 1},
    {"volumes_16_4_float", "subtract-background 0.75,3.25,3.25", F32, "z8 y301 x128", 2},
    {"volumes_16_4_uint16_t", "gaussian 1,4,4 border=wrap", U16, "z8 y170 x255", 1},
    {"volumes_20_4_float", "gaussian 0.25,4.25,4.25", F32, "z8 y170 x128", 1},
    {"volumes_20_4_uint16_t", "subtract-background 1,5,5 border=nearest ! project max", U16,
     "z16 y401 x128", 4},
    /* What they cannot do, or would do slowly. */
    {"planes", "gaussian 1,1,1 border=constant", F32, "z32 y41 x64", 1},
    {"planes", "gaussian 1,1,1.1", F32, "z32 y41 x64", 1},
    {"planes", "gaussian 1.25,1,1", F32, "z32 y41 x64", 1},
    {"planes", "gaussian 1,1,1", VXM_INT16, "z32 y41 x64", 1},
    {"planes", "gaussian 1,1,1", F32, "z31 y41 x64", 1},
    {"planes", "gaussian 1,1,1", F32, "z32 y41 x63", 1},
    {"planes", "gaussian 1,1,1", F32, "z32 y41 x64", 100},

};

static void expect_run(const job *work, vxm_context *context, const image *wanted)
{
    outcome got = job_run(work, context);
    expect_bits(work->label, &got, wanted, NAN_BITS_COUNT);
    image_free(&got.result);
}

static void check_case(const blur_case *c, const backend *tested, vxm_device *device)
{
    const phrase label = phrase_of("%s: %s on %s", tested->name, c->pipeline, c->shape);
    if (!case_is_wanted(label.text))
        return;
    dice d = dice_from_text(label.text);
    image input = image_random(info_of(c->type, c->shape), FILL_FEW_NON_FINITE, &d);
    job work = {.label = label.text,
                .pipeline = c->pipeline,
                .input = &input,
                .cuda_ordinal = tested->cuda_ordinal};
    device->has_255_registers = false;
    outcome wanted = job_run(&work, tested->context);
    expect_ok(label.text, wanted.status, &wanted.error);

    device->has_255_registers = true;
    device->multiprocessors = c->multiprocessors;
    expect_run(&work, tested->context, &wanted.result);
    if (strcmp(launched.text, c->kernel) != 0)
        note_failure("%s: ran %s, not %s", label.text, launched.text, c->kernel);
    /* Only arrays on the card reach a kernel with their own strides. */
    for (layout l = LAYOUT_CUDA_DENSE; tested->cuda_ordinal >= 0 && l < LAYOUT_COUNT; l++) {
        work.input_layout = l;
        work.output_layout = random_cuda_layout(&d);
        expect_run(&work, tested->context, &wanted.result);
    }
    image_free(&wanted.result);
    image_free(&input);
}

static void one_pass_gives_the_bits_of_several(void **state)
{
    for (const backend *b = backends; b < backends + backend_count; b++) {
        if (b->simd)
            continue;
        vxm_team team;
        vxm_error error;
        assert_ok(vxm_context_muster(b->context, (bool[VXM_MOST_DEVICES]){true}, &team, &error),
                  &error);
        vxm_device *device = b->context->workers[0]->device;
        real_ops = device->ops;
        vxm_device_ops watching = *real_ops;
        watching.launch = watch_launch;
        device->ops = &watching;
        for (size_t i = 0; i < (quick_run() ? 1 : COUNT_OF(cases)); i++)
            check_case(&cases[i], b, device);
        device->ops = real_ops;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {NOTING_TEST(one_pass_gives_the_bits_of_several)};
    return cmocka_run_group_tests(tests, open_backends, close_backends);
}
