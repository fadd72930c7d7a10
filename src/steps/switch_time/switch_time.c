#include "steps/switch_time/switch_time.h"

#include "steps/compose.h"

VXM_GPU_MODULES(switch_time);

enum { WIDTH, DIRECTION, THRESHOLD, AXIS, RESULT };
enum { TIME, STEP };

static const char *const direction_names[] = {"auto", "rise", "fall", NULL};
static const char *const threshold_names[] = {"mean", NULL};
static const char *const result_names[] = {"time", "step", NULL};

static const vxm_parameter parameters[] = {
    [WIDTH] = {.name = "width",
               .kind = VXM_INTEGER,
               .lowest = 1,
               .highest = 1e9,
               .default_text = "10",
               .bare = true,
               .help = "The frames that are averaged on each side of a step."},
    [DIRECTION] =
        {.name = "direction",
         .kind = VXM_CHOICE,
         .choices = direction_names,
         .default_text = "auto",
         .help = "auto takes the one whose steps have the larger sum over the volume. A pixel "
                 "counts for at most 8 times the largest step of a whole patch, so that hot pixels "
                 "do not decide."},
    [THRESHOLD] = {.name = "threshold",
                   .kind = VXM_NUMBER_OR_CHOICE,
                   .choices = threshold_names,
                   .lowest = -INFINITY,
                   .highest = INFINITY,
                   .default_text = "0",
                   .help =
                       "The time is -1 where the step is below this; mean stands for that mean."},
    [AXIS] = {.name = "axis",
              .kind = VXM_AXIS,
              .help = "The axis of time. Default: t if there is one, else z."},
    [RESULT] = {.name = "result",
                .kind = VXM_CHOICE,
                .choices = result_names,
                .help = "The one result to keep, so that more steps may follow. Default: both."},
};

static vxm_status launch_kernel(const vxm_call *call, const char *kernel, const vxm_view *out,
                                vxm_error *error)
{
    const vxm_switching *switching = call->node->table;
    const int axis = switching->axis;
    vxm_switch_arguments arguments = {.switching = *switching,
                                      .in = call->in.layout,
                                      .out = out->layout,
                                      .operand = {call->operand[0].layout, call->operand[1].layout},
                                      .in_step = call->in.layout.stride[axis],
                                      .out_step = out->layout.stride[axis],
                                      .in_type = call->in.type,
                                      .out_type = out->type,
                                      .first_figure = (int32_t)call->first[axis],
                                      .figures = (int32_t)out->count[axis],
                                      .operand_count = call->node->operand_count};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(switch_time, 64), kernel, &arguments,
                                        sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = out->memory;
    vxm_view grid = *out;
    grid.count[axis] = 1;
    return vxm_launch_over(&call->site, &launch, grid.count, 1, arguments.count, error);
}

/* A pick drops the axis, where a scan leaves its figures. */
static bool picks(const vxm_node *node)
{
    return node->out.ndim < node->in.ndim;
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return (picks(call->node) ? VXM_SIMD_OF(vxm_switch_pick, call->site.isa, 64)
                              : VXM_SIMD_OF(vxm_switch_scan, call->site.isa, 64))(call, error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    for (int r = 0; r < call->node->result_count; r++)
        VXM_TRY(launch_kernel(call, picks(call->node) ? "switch_pick" : "switch_scan",
                              &call->out[r], error));
    return VXM_OK;
}

static const vxm_operator switching_operator = {.run = {run_cpu, run_gpu}, .needs_float64 = true};

/* Adds a node that takes the time axis whole, and drops it. */
static vxm_status add_node(vxm_value **image, vxm_switching switching, vxm_node **node,
                           vxm_error *error)
{
    VXM_TRY(vxm_add_node(&switching_operator, image, node, error));
    VXM_TRY(vxm_node_table(*node, sizeof switching, error));
    *(vxm_switching *)(*node)->table = switching;
    (*node)->bits = 64;
    (*node)->footprint[switching.axis] = vxm_whole_axis((*node)->in.shape[switching.axis]);
    vxm_image_drop_axis(&(*node)->out, switching.axis);
    return VXM_OK;
}

/* Replaces each pixel's curve by its figures: the size and time of its largest rise and fall. */
static vxm_status add_scan(vxm_value **image, const vxm_argument *values, vxm_switching switching,
                           vxm_error *error)
{
    const vxm_image *in = (*image)->image;
    const int64_t length = in->shape[switching.axis];
    if (length < 2 * (int64_t)switching.width || length > VXM_MAX_VIEW_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "width %s needs %lld to 2^30 frames along %c, but the image is %s",
                        values[WIDTH].text, 2LL * switching.width, in->letter[switching.axis],
                        vxm_image_string(in).text);
    switching.length = (int32_t)length;
    vxm_node *node;
    VXM_TRY(add_node(image, switching, &node, error));
    node->out = *in;
    node->out.shape[switching.axis] = VXM_SWITCH_FIGURES;
    node->out.type = VXM_FLOAT64;
    node->operations += 30;
    node->revision = switching.direction == VXM_EITHER_WAY || in->type >= VXM_FLOAT32;
    return VXM_OK;
}

static vxm_status project_volumes(const vxm_node *pick, vxm_value **image, int op, vxm_error *error)
{
    return vxm_project_over(image, op, (char[]){'y', 'x', pick->in.letter[VXM_Z], '\0'}, error);
}

static vxm_status take_every(vxm_value **image, int axis, int64_t step, vxm_error *error)
{
    return vxm_crop(image, (*image)->image->letter[axis], &(vxm_argument){.slice.step = step},
                    error);
}

/* Gives `pick` an operand: the sum over each volume of `picked`, a VXM_PICK, which is computed with
 * the help of one number for each volume. */
static vxm_status add_sum(vxm_node *pick, int picked, vxm_value *of_volume, vxm_error *error)
{
    const vxm_switching *switching = pick->table;
    vxm_value *sum = pick->input;
    if (picked == VXM_PICK_VOTE)
        VXM_TRY(take_every(&sum, switching->axis, VXM_FALL_STEP, error));
    const vxm_switching summand = {
        .pixels = switching->pixels, .axis = switching->axis, .width = 1, .picks = picked};
    vxm_node *node;
    VXM_TRY(add_node(&sum, summand, &node, error));
    VXM_TRY(vxm_add_operand(node, of_volume, NULL, error));
    VXM_TRY(project_volumes(pick, &sum, VXM_SUM, error));
    return vxm_add_operand(pick, sum, NULL, error);
}

/* A volume's patch step is the largest that is not confined to a few pixels: the highest 3 x 3
 * median of its rises or falls. Every other pixel is enough for that. */
static vxm_status add_direction(vxm_node *pick, vxm_error *error)
{
    enum { SHORT_AXIS = 16 };
    extern const vxm_step vxm_step_median;
    const int axis = ((const vxm_switching *)pick->table)->axis;
    vxm_value *patch = pick->input;
    VXM_TRY(take_every(&patch, axis, VXM_FALL_STEP, error));
    vxm_argument median[] = {{.count = 2}, {.choice = VXM_WRAP}};
    for (int a = VXM_Y; a <= VXM_X; a++) {
        median[0].numbers[a - VXM_Y] = a != axis && pick->in.letter[a] ? 3 : 1;
        if (a != axis && pick->in.shape[a] > SHORT_AXIS)
            VXM_TRY(take_every(&patch, a, 2, error));
    }
    VXM_TRY(vxm_fill_nan(&patch, 0, error));
    VXM_TRY(vxm_apply(&vxm_step_median, &patch, median, error));
    VXM_TRY(vxm_project(&patch, VXM_MAX, pick->in.letter[axis], error));
    VXM_TRY(project_volumes(pick, &patch, VXM_MAX, error));
    return add_sum(pick, VXM_PICK_VOTE, patch, error);
}

/* Of the steps of each volume, with 0 for a pixel that has none. Sums, unlike means of means, tie
 * exactly. */
static vxm_status add_total(vxm_node *pick, vxm_error *error)
{
    const vxm_switching *switching = pick->table;
    if (switching->direction == VXM_EITHER_WAY)
        return add_sum(pick, VXM_PICK_DIFFERENCE, pick->operands[0].value, error);
    const vxm_argument figure = {
        .slice = {switching->direction == VXM_FALL ? VXM_FALL_STEP : VXM_RISE_STEP, .step = 1,
                  .is_index = true}};
    vxm_value *total = pick->input;
    VXM_TRY(vxm_crop(&total, pick->in.letter[switching->axis], &figure, error));
    VXM_TRY(vxm_fill_nan(&total, 0, error));
    VXM_TRY(project_volumes(pick, &total, VXM_SUM, error));
    return vxm_add_operand(pick, total, NULL, error);
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    const vxm_image *movie = (*image)->image;
    const int letter = values[AXIS].text ? values[AXIS].choice : movie->letter[VXM_T] ? 't' : 'z';
    int axis;
    VXM_TRY(vxm_image_axis(movie, (char)letter, &axis, error));
    vxm_switching switching = {.threshold = values[THRESHOLD].numbers[0],
                               .pixels = 1,
                               .axis = axis,
                               .width = (int32_t)values[WIDTH].numbers[0],
                               .direction = values[DIRECTION].choice,
                               .by_mean = !values[THRESHOLD].count};
    for (int a = VXM_Z; a < VXM_AXES; a++)
        switching.pixels *= a == axis ? 1 : (double)movie->shape[a];
    VXM_TRY(add_scan(image, values, switching, error));
    vxm_node *pick;
    VXM_TRY(add_node(image, switching, &pick, error));
    if (switching.direction == VXM_EITHER_WAY)
        VXM_TRY(add_direction(pick, error));
    if (switching.by_mean)
        VXM_TRY(add_total(pick, error));
    const vxm_type types[] = {[TIME] = VXM_INT32, [STEP] = vxm_computed_type(movie->type)};
    (*image)->name = result_names[values[RESULT].choice];
    pick->out.type = types[values[RESULT].choice];
    return values[RESULT].text ? VXM_OK
                               : vxm_add_result(pick, result_names[STEP], types[STEP], error);
}

int64_t vxm_frames_of_switch_times(const vxm_value *value)
{
    const vxm_node *node = value->node;
    if (value->same_scale || node->op->selects)
        return vxm_frames_of_switch_times(value->same_scale ? value->same_scale : node->input);
    return node->op == &switching_operator && value->image->type == VXM_INT32
               ? node->input->node->in.shape[((const vxm_switching *)node->table)->axis]
               : 0;
}

const vxm_step vxm_step_switch_time = {
    .name = "switch-time",
    .summary = "Find when each pixel of a movie steps to a new level",
    .help = "For each frame it takes the mean of the width frames from there on, less the mean of "
            "the width frames before, negated for a fall. "
            "The result step is the largest of those, and time (int32) is its first frame: the "
            "first of the new level. "
            "A pixel with a NaN or infinite value has step NaN and time -1, and counts as 0 in the "
            "mean. "
            "Put {name} in the output's name to get both results.",
    .example = "switch-time 5 threshold=mean result=time",
    VXM_PARAMETERS(parameters),
    .build = build,
};
