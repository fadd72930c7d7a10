#include "steps/median/outliers.h"

#include <string.h>

#include "graph/tally.h"

VXM_GPU_MODULES(outliers);

/* Hot pixels and zingers are far fewer, so above this share the step is smoothing the image. */
#define SHARE_WORTH_A_WARNING 0.05

/* Comparing every row would double the time of a small window. So a large image is sampled: at
 * least this many voxels, and one row in so many. */
enum { FEWEST_COMPARED = 1 << 22, LONGEST_PERIOD = 61 };
enum { THRESHOLD, SIZE, KIND, BORDER, RELATIVE };

static const char *const kind_names[] = {"bright", "dark", "both", NULL};

static const vxm_parameter parameters[] = {
    [THRESHOLD] = {.name = "threshold",
                   .kind = VXM_NUMBER,
                   .highest = INFINITY,
                   .required = true,
                   .bare = true,
                   .help = "How far from the median a voxel may lie and stay."},
    [SIZE] = {.name = "size",
              .kind = VXM_SIZES,
              .length = VXM_ODD_LENGTH,
              .lowest = 1,
              .highest = 32767,
              .default_text = "3",
              .help = VXM_MEDIAN_SIZE_HELP},
    [KIND] = {.name = "kind",
              .kind = VXM_CHOICE,
              .choices = kind_names,
              .default_text = "bright",
              .help = "Whether voxels above the median are replaced, or those below it, or both."},
    [BORDER] = VXM_BORDER_PARAMETER,
    [RELATIVE] = {.name = "relative",
                  .kind = VXM_FLAG,
                  .default_text = "false",
                  .help =
                      "Take the threshold as a share of the median's magnitude, such as 0.2. That "
                      "suits images whose noise grows with their brightness."},
};

static bool for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    return vxm_drop_z(&values[SIZE], data, 1);
}

vxm_view vxm_window_centres(const vxm_call *call)
{
    const vxm_median *median = call->node->table;
    vxm_view centres = call->in;
    for (int a = VXM_Z; a < VXM_AXES; a++)
        vxm_view_narrow(&centres, a,
                        vxm_window_index(&call->window[a], median->size[a - VXM_Z] / 2),
                        call->out[0].count[a]);
    return centres;
}

int32_t vxm_comparison_phase(const vxm_call *call)
{
    int64_t sum = 0;
    for (int a = 0; a < VXM_X; a++)
        sum += call->first[a];
    return (int32_t)(sum % ((const vxm_outliers *)call->node->table)->comparison.period);
}

static vxm_status run_on_cpu(const vxm_call *call, vxm_error *error)
{
    VXM_TRY(vxm_median_on_cpu(call, error));
    return VXM_SIMD_OF(vxm_compare_outliers, call->site.isa, 32)(call, error);
}

static vxm_status run_on_gpu(const vxm_call *call, vxm_error *error)
{
    VXM_TRY(vxm_median_on_gpu(call, error));
    const vxm_view *out = &call->out[0];
    vxm_comparison_arguments arguments = {
        .comparison = ((const vxm_outliers *)call->node->table)->comparison,
        .centres = vxm_window_centres(call).layout,
        .out = out->layout,
        .counts = call->table_offset + vxm_tally_offset(call->node),
        .phase = vxm_comparison_phase(call),
        .type = (int32_t)out->type,
        .height = (int32_t)out->count[VXM_Y],
        .width = (int32_t)out->count[VXM_X]};
    vxm_launch launch = vxm_call_launch(call, &vxm_module_outliers_32, "compare_outliers",
                                        &arguments, sizeof arguments);
    int64_t count[VXM_AXES];
    memcpy(count, out->count, sizeof count);
    count[VXM_Y] = vxm_ceil_div(count[VXM_Y], arguments.comparison.period);
    count[VXM_X] = vxm_ceil_div(count[VXM_X], (int64_t)VXM_WARP * VXM_BATCH);
    return vxm_launch_over(&call->site, &launch, count, VXM_WARP, arguments.count, error);
}

static vxm_status report_share(vxm_node *node, vxm_error *error)
{
    const uint64_t *counts = node->needs[0]->data;
    if (!counts[VXM_COMPARED])
        return VXM_OK;
    const vxm_found_entry entry = {node->step, "replaced", .count = 1,
                                   .value = node->results[0]->id};
    double *share;
    VXM_TRY(vxm_found_add(&node->graph->found, entry, &share, error));
    *share = (double)counts[VXM_REPLACED] / (double)counts[VXM_COMPARED];
    if (*share <= SHARE_WORTH_A_WARNING)
        return VXM_OK;
    const vxm_outliers *settings = node->table;
    return vxm_warn(node, error,
                    "%.3g%% of the voxels were replaced, which smooths the image: raise the "
                    "threshold%s",
                    100 * *share,
                    settings->comparison.is_relative
                        ? ""
                        : ", or make it a share of the median, as in 'outliers 0.2 relative=true'");
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator replacing = {.run = {run_on_cpu, run_on_gpu},
                                           .scratch_bytes = vxm_median_scratch_bytes,
                                           .needs_float64 = true};
    static const vxm_operator reporting = {.kind = VXM_HOST_FUNCTION, .compute = report_share};
    vxm_node *node, *report;
    VXM_TRY(vxm_add_node(&replacing, image, &node, error));
    VXM_TRY(vxm_node_table(node, sizeof(vxm_outliers), error));
    vxm_outliers *settings = node->table;
    settings->median = vxm_median_keys(node->in.type);
    const double threshold = values[THRESHOLD].numbers[0];
    const int sides = values[KIND].choice + 1;
    if (values[RELATIVE].choice) {
        settings->comparison = (vxm_comparison){sides & VXM_BRIGHT ? threshold : INFINITY,
                                                sides & VXM_DARK ? threshold : INFINITY,
                                                .is_relative = true, .period = 1};
        node->operations *= 2;
    } else {
        settings->median.outliers = sides;
        settings->median.threshold = threshold;
        settings->median.whole_threshold = (uint32_t)fmin(threshold, UINT32_MAX);
        settings->comparison.period = (int32_t)vxm_clamp(
            vxm_product(node->in.shape, VXM_AXES) / FEWEST_COMPARED, 1, LONGEST_PERIOD);
    }
    VXM_TRY(vxm_set_median_window(node, &values[SIZE], values[BORDER].choice, error));
    VXM_TRY(vxm_add_tally(node, VXM_OUTLIER_COUNTS, error));
    /* Flats and darks go through the step as part of another, and are not reported. */
    return node->graph->depth > 1
               ? VXM_OK
               : vxm_add_host_function(&reporting, &node->tally, 1, settings, &report, error);
}

const vxm_step vxm_step_outliers = {
    .name = "outliers",
    .summary = "Replace voxels that lie far from the median of their window",
    .help = "Removes hot pixels, dead pixels and zingers, and leaves the rest untouched. A voxel "
            "that differs from the median by "
            "more than the threshold becomes the median. The type is kept, and differences never "
            "wrap around. The share of voxels that it replaced is the found number `replaced`, and "
            "above 5% draws a warning. From 2^23 voxels on, that is estimated from a sample of "
            "rows, unless the threshold is relative.",
    .example = "outliers 500 kind=both",
    VXM_PARAMETERS(parameters),
    .build = build,
    .for_frames = for_frames,
    .keeps_scale = vxm_always,
};
