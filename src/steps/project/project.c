#include "steps/project/project.h"

VXM_GPU_MODULES(project);

enum { OP, AXIS };

static const char *const op_names[] = {
    [VXM_MAX] = "max", [VXM_MIN] = "min",       [VXM_SUM] = "sum",       [VXM_MEAN] = "mean",
    [VXM_STD] = "std", [VXM_MEDIAN] = "median", [VXM_ARGMAX] = "argmax", NULL};

static const vxm_parameter parameters[] = {
    [OP] = {.name = "op",
            .kind = VXM_CHOICE,
            .choices = op_names,
            .required = true,
            .bare = true,
            .help = "std is the population's; median averages the two middle values of an even "
                    "count; argmax is the index of the first maximum."},
    [AXIS] = {.name = "axis",
              .kind = VXM_AXIS,
              .default_text = "z",
              .help = "The axis to project along, and to drop."},
};

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const vxm_projection *projection = node->table;
    const int64_t columns = vxm_min(vxm_median_columns(projection->length, node->bits),
                                    out[vxm_project_row_axis(projection)]);
    return vxm_size_mul(projection->length, columns * thread_count * node->bits / 8);
}

static vxm_status take_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_project_take, call->site.isa, call->node->bits)(call, error);
}

static vxm_status finish_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_PICK(vxm_project_finish, call->site.isa, call->node->bits)(call, error);
}

static vxm_status launch_kernel(const vxm_call *call, const char *kernel, vxm_error *error)
{
    const vxm_projection *projection = call->node->table;
    vxm_project_arguments arguments = {.projection = *projection,
                                       .in = call->in.layout,
                                       .out = call->out[0].layout,
                                       .state = call->state.layout,
                                       .state_pitch = call->state_pitch,
                                       .in_step = call->in.layout.stride[projection->axis],
                                       .first = call->first[projection->axis],
                                       .depth = (int32_t)call->in.count[projection->axis],
                                       .in_type = call->node->in.type,
                                       .out_type = call->node->out.type};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(project, call->node->bits), kernel,
                                        &arguments, sizeof arguments);
    launch.buffers[VXM_SCRATCH_BUFFER] = call->state.memory;
    const vxm_view *grid = call->node->reduction.planes ? &call->state : &call->out[0];
    return vxm_launch_over(&call->site, &launch, grid->count, 1, arguments.count, error);
}

static vxm_status take_gpu(const vxm_call *call, vxm_error *error)
{
    const int op = ((const vxm_projection *)call->node->table)->op;
    if (vxm_projection_sums(op))
        return launch_kernel(call, "project_sums", error);
    return launch_kernel(call, op == VXM_MEDIAN ? "project_median" : "project_extremum", error);
}

static vxm_status finish_gpu(const vxm_call *call, vxm_error *error)
{
    return launch_kernel(call, "project_finish", error);
}

static const vxm_operator selecting_median = {
    .run = {take_cpu, take_gpu}, .scratch_bytes = scratch_bytes, .needs_float64 = true};
static const vxm_operator reducing = {
    .kind = VXM_ORDERED_REDUCTION, .run = {take_cpu, take_gpu}, .finish = {finish_cpu, finish_gpu}};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(values[OP].choice == VXM_MEDIAN ? &selecting_median : &reducing, image,
                         &node, error));
    const int op = values[OP].choice;
    const vxm_type type = node->in.type;
    int axis;
    VXM_TRY(vxm_image_axis(&node->in, (char)values[AXIS].choice, &axis, error));
    const int64_t length = node->in.shape[axis];
    if (op == VXM_ARGMAX && length - 1 > INT32_MAX)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "argmax gives int32, which cannot index %s along %c: crop it first",
                        vxm_image_string(&node->in).text, node->in.letter[axis]);
    if (axis == VXM_Z && length == 1 && node->in.shape[VXM_T] > 1)
        VXM_TRY(vxm_warn(node, error, "z has length 1 in %s: did you mean axis=t?",
                         vxm_image_string(&node->in).text));
    node->bits = vxm_projection_sums(op) || type == VXM_FLOAT64 ? 64 : 32;
    node->footprint[axis] = (vxm_footprint){.step = 0, .width = length, .border = VXM_NO_BORDER};
    vxm_image_drop_axis(&node->out, axis);
    if (op != VXM_MAX && op != VXM_MIN)
        node->out.type = op == VXM_ARGMAX ? VXM_INT32 : vxm_computed_type(type);
    if (op == VXM_MEDIAN) {
        node->operations = 24 * (double)vxm_type_size(type);
    } else {
        node->reduction.axis = axis;
        node->reduction.planes = op == VXM_STD ? 3 : op == VXM_ARGMAX ? 2 : 1;
        node->reduction.type = node->bits == 64 ? VXM_FLOAT64 : VXM_UINT32;
        if (type == VXM_FLOAT32 && axis == VXM_Z)
            node->reduction.extremum = (op == VXM_MAX) - (op == VXM_MIN);
    }
    VXM_TRY(vxm_node_table(node, sizeof(vxm_projection), error));
    *(vxm_projection *)node->table = (vxm_projection){.length = length, .op = op, .axis = axis};
    return VXM_OK;
}

static bool keeps_scale(const vxm_argument *values)
{
    return values[OP].choice != VXM_SUM && values[OP].choice != VXM_STD &&
           values[OP].choice != VXM_ARGMAX;
}

const vxm_step vxm_step_project = {
    .name = "project",
    .summary = "Reduce the image along one axis",
    .help = "max and min keep the type, and argmax gives int32. The others give float32, or "
            "float64 for float64 data, and sum in float64. NaN spreads as in NumPy. Only median "
            "needs the whole axis in memory for each pixel. Further steps may follow.",
    .example = "project max",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = keeps_scale,
};
