/* Global reductions, host functions and several results, through two small steps that are built of
 * those parts of the graph alone. */
#include <stdlib.h>
#include <string.h>

#include "run/job.h"
#include "support/harness.h"

enum { DEPTH = 9, HEIGHT = 50, WIDTH = 70, FRAME = HEIGHT * WIDTH, VOXELS = DEPTH * FRAME };

/* subtract-mode: takes the commonest value of a uint16 image from it. It counts the high bytes in
 * one pass, and the low bytes under the commonest of those in another. */

typedef struct mode_search {
    int high_byte; /* -1 until the first pass has ended */
    vxm_node *subtraction;
} mode_search;

static vxm_status count_bytes(const vxm_call *call, vxm_error *error)
{
    const int high_byte = ((const mode_search *)call->node->table)->high_byte;
    int64_t *counts = (int64_t *)vxm_view_at(&call->state, NULL), index[VXM_AXES] = {0};
    do {
        const uint16_t value = *(const uint16_t *)vxm_view_at(&call->in, index);
        if (high_byte < 0)
            counts[value >> 8]++;
        else if (value >> 8 == high_byte)
            counts[value & 255]++;
    } while (vxm_next_index(VXM_AXES, call->in.count, index));
    return VXM_OK;
}

static void merge_counts(const vxm_node *node, void *state, const void *other)
{
    for (int i = 0; i < 256; i++)
        ((int64_t *)state)[i] += ((const int64_t *)other)[i];
}

static vxm_status finish_counts(vxm_node *node, vxm_error *error)
{
    const int64_t *counts = node->needs[0]->data;
    mode_search *search = node->table;
    int commonest = 0;
    for (int i = 0; i < 256; i++)
        commonest = counts[i] > counts[commonest] ? i : commonest;
    if (search->high_byte < 0) {
        int64_t total = 0;
        for (int i = 0; i < 256; i++)
            total += counts[i];
        search->high_byte = commonest;
        return total == vxm_product(node->in.shape, VXM_AXES)
                   ? VXM_OK
                   : VXM_FAIL(error, VXM_ERROR_ARGUMENT, "counted %lld voxels", (long long)total);
    }
    search->subtraction->program[search->subtraction->op_count++] =
        (vxm_op){.code = VXM_OP_SUBTRACT, .a = search->high_byte * 256 + commonest, .operand = -1};
    return VXM_OK;
}

static vxm_status build_mode(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator counting = {
        .kind = VXM_GLOBAL_REDUCTION, .run = {count_bytes, NULL}, .merge = merge_counts};
    static const vxm_operator finishing = {.kind = VXM_HOST_FUNCTION, .compute = finish_counts};
    mode_search *search = vxm_graph_allocate((*image)->node->graph, sizeof *search);
    assert_non_null(search);
    search->high_byte = -1;
    vxm_node *count, *host = NULL;
    for (int round = 0; round < 2; round++) {
        vxm_value *state = *image;
        VXM_TRY(vxm_add_node(&counting, &state, &count, error));
        count->table = search;
        count->reduction.state_bytes = 256 * sizeof(int64_t);
        if (host)
            VXM_TRY(vxm_add_need(count, host->results[0], error));
        VXM_TRY(vxm_add_host_function(&finishing, &state, 1, search, &host, error));
    }
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &search->subtraction, error));
    search->subtraction->out.type = VXM_FLOAT32;
    return vxm_add_need(search->subtraction, host->results[0], error);
}

static const vxm_step subtract_mode = {.name = "subtract-mode", .build = build_mode};

/* peak: the highest value along the whole stack axis, and its index. */

static vxm_status find_peaks(const vxm_call *call, vxm_error *error)
{
    int64_t index[VXM_AXES] = {0};
    do {
        uint16_t *best = (uint16_t *)vxm_view_at(&call->out[0], index);
        const char *line = vxm_view_at(&call->in, index);
        for (int32_t z = 0; z < call->in.count[VXM_Z]; z++) {
            const uint16_t value = *(const uint16_t *)(line + z * call->in.layout.stride[VXM_Z]);
            if (z == 0 || value > *best) {
                *best = value;
                *(int32_t *)vxm_view_at(&call->out[1], index) = z;
            }
        }
    } while (vxm_next_index(VXM_AXES, call->out[0].count, index));
    return VXM_OK;
}

static vxm_status build_peak(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator finding = {.run = {find_peaks, NULL}};
    vxm_node *node;
    VXM_TRY(vxm_add_node(&finding, image, &node, error));
    node->footprint[VXM_Z] = vxm_whole_axis(node->in.shape[VXM_Z]);
    vxm_image_drop_axis(&node->out, VXM_Z);
    return vxm_add_result(node, "index", VXM_INT32, error);
}

static const vxm_step peak = {.name = "peak", .build = build_peak};

static uint16_t stack[VOXELS];

static int fill_stack(void **state)
{
    for (int i = 0; i < VOXELS; i++)
        stack[i] = i % 5 == 0 ? 1234 : (uint16_t)((uint32_t)i * 2654435761U >> 19);
    return 0;
}

static vxm_sink *sink_of(void *data, vxm_type type, int ndim)
{
    const int64_t shape[] = {DEPTH, HEIGHT, WIDTH};
    vxm_image_info info = {.size = sizeof info, .type = type, .ndim = ndim};
    memcpy(info.shape, shape + 3 - ndim, (size_t)ndim * sizeof shape[0]);
    vxm_sink *sink;
    vxm_error error;
    assert_ok(
        vxm_sink_to_array(&info, &(vxm_array){sizeof(vxm_array), .data = data}, &sink, &error),
        &error);
    return sink;
}

/* On two workers, under a cap that cuts the stack into many tiles. It frees the sinks. */
static vxm_status run_text(const char *text, vxm_sink **sinks, int sink_count, int *passes,
                           vxm_error *error)
{
    const vxm_step *registry[256] = {&subtract_mode, &peak};
    for (size_t i = 0; i < vxm_step_count(); i++)
        registry[2 + i] = vxm_steps[i];
    const vxm_context_options options = {sizeof options, .devices = "cpu,cpu", .memory = 72 << 10};
    const vxm_image_info info = {sizeof info, VXM_UINT16, 3, .shape = {DEPTH, HEIGHT, WIDTH}};
    vxm_context *context;
    vxm_source *source;
    vxm_pipeline *pipeline;
    vxm_report *report = NULL;
    assert_ok(vxm_context_create(&options, &context, error), error);
    assert_ok(vxm_source_from_array(&info, &(vxm_array){sizeof(vxm_array), .data = stack}, &source,
                                    error),
              error);
    assert_ok(vxm_pipeline_parse_with(registry, text, &pipeline, error), error);
    vxm_sink *all;
    assert_ok(vxm_sink_to_several((const vxm_sink *const *)sinks, (size_t)sink_count, &all, error),
              error);
    const vxm_status status = vxm_run(context, source, pipeline, all, NULL, &report, error);
    vxm_sink_free(all);
    *passes = vxm_report_passes(report);
    for (size_t w = 0; report && w < 2; w++) {
        int64_t tiles = 0;
        vxm_report_device(report, w, &tiles);
        assert_true(tiles >= *passes);
    }
    vxm_report_free(report);
    vxm_pipeline_free(pipeline);
    vxm_source_free(source);
    vxm_context_free(context);
    for (int s = 0; s < sink_count; s++)
        vxm_sink_free(sinks[s]);
    return status;
}

static void a_global_figure_takes_passes_of_its_own(void **state)
{
    static float result[VOXELS];
    vxm_sink *sink = sink_of(result, VXM_FLOAT32, 3);
    vxm_error error;
    int passes;
    assert_ok(
        run_text("add 7 ! convert uint16 ! subtract-mode ! multiply 2", &sink, 1, &passes, &error),
        &error);
    assert_int_equal(passes, 3);
    for (int i = 0; i < VOXELS; i++)
        assert_true(result[i] == 2.0F * (float)(stack[i] - 1234));
}

static void a_global_reduction_may_follow_an_ordered_one(void **state)
{
    static float result[FRAME];
    vxm_sink *sink = sink_of(result, VXM_FLOAT32, 2);
    vxm_error error;
    int passes;
    /* Every fifth pixel is 1234 in all frames, and the clip raises the lower ones to it. */
    assert_ok(run_text("project min ! clip 1234 ! subtract-mode", &sink, 1, &passes, &error),
              &error);
    for (int i = 0; i < FRAME; i++) {
        int lowest = UINT16_MAX;
        for (int z = 0; z < DEPTH; z++)
            lowest = stack[z * FRAME + i] < lowest ? stack[z * FRAME + i] : lowest;
        assert_true(result[i] == (float)(lowest > 1234 ? lowest - 1234 : 0));
    }
}

static void several_results_reach_their_own_sinks(void **state)
{
    static uint16_t heights[FRAME], maxima[FRAME];
    static int32_t indices[FRAME], positions[FRAME];
    vxm_error error;
    int passes;
    vxm_sink *sinks[] = {sink_of(heights, VXM_UINT16, 2), sink_of(indices, VXM_INT32, 2),
                         sink_of(maxima, VXM_UINT16, 2), sink_of(positions, VXM_INT32, 2)};
#define HEAD "gaussian 1 border=wrap ! convert uint16 ! "
    assert_ok(run_text(HEAD "peak", sinks, 2, &passes, &error), &error);
    assert_ok(run_text(HEAD "project max", sinks + 2, 1, &passes, &error), &error);
    assert_ok(run_text(HEAD "project argmax", sinks + 3, 1, &passes, &error), &error);
    assert_memory_equal(heights, maxima, sizeof heights);
    assert_memory_equal(indices, positions, sizeof indices);
}

static void several_results_end_the_pipeline(void **state)
{
    static uint16_t heights[FRAME];
    vxm_error error;
    int passes;
    vxm_sink *sinks[] = {sink_of(heights, VXM_UINT16, 2), sink_of(heights, VXM_UINT16, 2)};
    expect_error("a step after", run_text("peak ! add 1", sinks, 1, &passes, &error), &error,
                 VXM_ERROR_ARGUMENT, "several results");
    expect_error("one sink", run_text("peak", sinks + 1, 1, &passes, &error), &error,
                 VXM_ERROR_ARGUMENT, "2 results");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_global_figure_takes_passes_of_its_own),
        cmocka_unit_test(a_global_reduction_may_follow_an_ordered_one),
        cmocka_unit_test(several_results_reach_their_own_sinks),
        NOTING_TEST(several_results_end_the_pipeline),
    };
    return cmocka_run_group_tests(tests, fill_stack, NULL);
}
