#include "steps/bin/bin.h"

#include "steps/bin/bin_shared.h"

VXM_GPU_MODULES(bin);

enum { FACTOR, OP };

static const char *const op_names[] = {"mean", "sum", "max", "min", "nearest", NULL};

static const vxm_parameter parameters[] = {
    [FACTOR] = {.name = "factor",
                .kind = VXM_SIZES,
                .length = VXM_WHOLE_LENGTH,
                .lowest = 1,
                .highest = 1e9,
                .required = true,
                .bare = true,
                .help =
                    "The size of a block: one number for y and x, or y,x, or z,y,x. With a unit, "
                    "as in 2um, one number is for z too, and is rounded to whole voxels."},
    [OP] = {.name = "op",
            .kind = VXM_CHOICE,
            .choices = op_names,
            .help = "What each block becomes. nearest is its middle voxel, or the first of two. "
                    "Default: nearest for labels, and otherwise mean."},
};

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_bin, call->site.isa, 64)(call, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    vxm_bin_arguments arguments = {.in = call->in.layout,
                                   .out = call->out[0].layout,
                                   .divisor = *(const double *)call->node->table,
                                   .in_type = call->in.type,
                                   .out_type = call->out[0].type};
    for (int w = 0; w < 3; w++)
        arguments.factor[w] = (int32_t)call->node->footprint[VXM_Z + w].width;
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(bin, 64), "bin", &arguments, sizeof arguments);
    return vxm_launch_over(&call->site, &launch, call->out[0].count, 1, arguments.count, error);
}

static vxm_status run_pick(const vxm_call *call, vxm_error *error)
{
    return (call->node->bits == 64 ? vxm_pick_baseline_64 : vxm_pick_baseline_32)(call, error);
}

static const vxm_operator binning = {.run = {run_cpu, run_gpu}},
                          picking = {.run = {run_pick, run_pick}};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const unsigned meaning = vxm_meaning_of(*image);
    const int op =
        !values[OP].text && meaning & VXM_IS_LABELS ? VXM_BIN_NEAREST : values[OP].choice;
    vxm_node *node;
    VXM_TRY(vxm_add_node(op > VXM_BIN_SUM ? &picking : &binning, image, &node, error));
    double factors[3];
    VXM_TRY(vxm_spread_zyx(node, &values[FACTOR], 1, factors, error));
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        const int64_t factor = (int64_t)factors[a - VXM_Z];
        if (factor > node->in.shape[a])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "factor %s is larger than the image, %s, along %c: use a smaller one",
                            values[FACTOR].text, vxm_image_string(&node->in).text,
                            node->in.letter[a]);
        node->footprint[a].step = node->footprint[a].width = factor;
        node->out.shape[a] /= factor;
        node->out.spacing[a] *= (double)factor;
    }
    VXM_TRY(vxm_node_table(node, sizeof(double), error));
    if (op > VXM_BIN_SUM) {
        *(int *)node->table = op;
        node->bits = node->in.type == VXM_FLOAT64 ? 64 : 32;
        node->meaning = meaning & ~(unsigned)VXM_IS_COUNTED;
        return VXM_OK;
    }
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = 64;
    *(double *)node->table = op == VXM_BIN_MEAN ? factors[0] * factors[1] * factors[2] : 1;
    return VXM_OK;
}

static bool for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    return vxm_drop_z(&values[FACTOR], data, 1) || values[OP].choice != VXM_BIN_SUM;
}

bool vxm_sums_blocks(const vxm_node *node)
{
    return node->op == &binning && *(const double *)node->table == 1;
}

static bool keeps_scale(const vxm_argument *values)
{
    return !values[OP].text || values[OP].choice != VXM_BIN_SUM;
}

const vxm_step vxm_step_bin = {
    .name = "bin",
    .summary = "Shrink the image by making a voxel of each block",
    .help = "What remains after the last whole block of an axis is dropped. The voxel size grows "
            "by the "
            "factor. A mean or sum is float32, or float64 for float64 data, and the others keep "
            "the type. "
            "NaN wins in max and min.",
    .example = "bin 2",
    VXM_PARAMETERS(parameters),
    .build = build,
    .for_frames = for_frames,
    .keeps_scale = keeps_scale,
};
