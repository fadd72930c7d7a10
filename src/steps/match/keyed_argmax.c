#include "steps/match/match.h"

VXM_GPU_MODULES(keyed_argmax);

enum { KEYS, KEY_MAP, AXIS, ABOVE, NONE };

static const vxm_parameter parameters[] = {
    [KEYS] = {.name = "keys",
              .kind = VXM_OPERAND,
              .required = true,
              .bare = true,
              .help = "An integer for each position along the axis: any image file, CSV or array."},
    [KEY_MAP] =
        {.name = "key-map",
         .kind = VXM_OPERAND,
         .required = true,
         .is_placed = true,
         .is_map = true,
         .help = "Each pixel's key: an image of the data's shape without the axis, or one number."},
    [AXIS] = VXM_SIGNAL_AXIS_PARAMETER("scores"),
    [ABOVE] = {.name = "above",
               .kind = VXM_NUMBER,
               .lowest = -INFINITY,
               .highest = INFINITY,
               .default_text = "0",
               .help = "Only scores that exceed this count."},
    [NONE] = {.name = "none",
              .kind = VXM_INTEGER,
              .lowest = INT32_MIN,
              .highest = INT32_MAX,
              .default_text = "-1",
              .help = "The result where no score counts."},
};

vxm_argmax_arguments vxm_argmax_describe(const vxm_call *call)
{
    const int axis = call->node->reduction.axis;
    const vxm_view *keys = &call->operand[0], *map = &call->operand[1];
    vxm_argmax_arguments arguments = *(const vxm_argmax_arguments *)call->node->table;
    arguments.in = call->in.layout;
    arguments.out = call->out[0].layout;
    arguments.state = call->state.layout;
    arguments.map = map->layout;
    arguments.in_step = call->in.layout.stride[axis];
    arguments.key_step = keys->layout.stride[VXM_Y];
    arguments.keys = keys->layout.offset + call->first[axis] * arguments.key_step;
    arguments.state_pitch = call->state_pitch;
    arguments.in_type = call->in.type;
    arguments.keys_type = keys->type;
    arguments.map_type = call->node->operand_count > 1 ? (int)map->type : -1;
    arguments.first = (int32_t)call->first[axis];
    arguments.depth = (int32_t)call->in.count[axis];
    arguments.lanes = axis == VXM_X && arguments.depth >= VXM_WARP ? VXM_WARP : 1;
    return arguments;
}

static vxm_status launch_kernel(const vxm_call *call, bool finishes, vxm_error *error)
{
    vxm_argmax_arguments arguments = vxm_argmax_describe(call);
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(keyed_argmax, 64),
                        finishes ? "argmax_finish" : "argmax_take", &arguments, sizeof arguments);
    launch.buffers[VXM_SCRATCH_BUFFER] = call->state.memory;
    return vxm_launch_over(&call->site, &launch, call->state.count, finishes ? 1 : arguments.lanes,
                           arguments.count, error);
}

static vxm_status take(const vxm_call *call, vxm_error *error)
{
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_argmax_take, call->site.isa, 64)(call, error)
               : launch_kernel(call, false, error);
}

static vxm_status finish(const vxm_call *call, vxm_error *error)
{
    return call->site.device->runs_on_host
               ? VXM_SIMD_OF(vxm_argmax_finish, call->site.isa, 64)(call, error)
               : launch_kernel(call, true, error);
}

/* The state is the best score so far, and 1 more than its position. */
static const vxm_operator argmax = {
    .kind = VXM_ORDERED_REDUCTION, .run = {take, take}, .finish = {finish, finish}};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&argmax, image, &node, error));
    int axis;
    VXM_TRY(vxm_signal_axis(node->input, &values[AXIS], &axis, error));
    const int64_t length = node->in.shape[axis];
    if (length > VXM_MAX_VIEW_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the axis has at most 2^30 positions, but the data is %s: crop it first",
                        vxm_image_string(&node->in).text);
    VXM_TRY(vxm_node_table(node, sizeof(vxm_argmax_arguments), error));
    *(vxm_argmax_arguments *)node->table =
        (vxm_argmax_arguments){.key = values[KEY_MAP].numbers[0],
                               .above = values[ABOVE].numbers[0],
                               .none = (int32_t)values[NONE].numbers[0]};
    node->footprint[axis] = (vxm_footprint){.step = 0, .width = length, .border = VXM_NO_BORDER};
    node->reduction = (vxm_reduction){.axis = axis, .planes = 2, .type = VXM_FLOAT64};
    node->bits = 64;
    node->out.type = VXM_INT32;
    vxm_image_drop_axis(&node->out, axis);
    VXM_TRY(vxm_add_list(node, &values[KEYS], "keys", length, 1, error));
    return values[KEY_MAP].image ? vxm_add_map(node, &values[KEY_MAP], "key-map", error) : VXM_OK;
}

const vxm_step vxm_step_keyed_argmax = {
    .name = "keyed-argmax",
    .summary = "Find each pixel's highest score among the positions of its key",
    .help = "The result (int32) is the first position of the highest score among those whose key "
            "equals the pixel's. NaN never wins. "
            "This is for scores that exist already; match finds the same without storing them.",
    .example = "keyed-argmax keys.csv key-map=map.tif",
    VXM_PARAMETERS(parameters),
    .build = build,
};
