#include "steps/switch_time/switch_time.h"

#include <stdio.h>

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
    for (int r = 0; r <= call->node->more_result_count; r++)
        VXM_TRY(launch_kernel(call, picks(call->node) ? "switch_pick" : "switch_scan",
                              &call->out[r], error));
    return VXM_OK;
}

static vxm_status bind_scan(vxm_node *node, const vxm_argument *values, vxm_switching *switching,
                            vxm_error *error)
{
    const int64_t length = node->in.shape[switching->axis];
    if (length < 2 * (int64_t)switching->width || length > VXM_MAX_VIEW_VOXELS)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "width %s needs %lld to 2^30 frames along %c, but the image is %s",
                        values[WIDTH].text, 2LL * switching->width,
                        node->in.letter[switching->axis], vxm_image_string(&node->in).text);
    switching->length = (int32_t)length;
    node->out.shape[switching->axis] = VXM_SWITCH_FIGURES;
    node->out.type = VXM_FLOAT64;
    node->operations += 30;
    node->revision = switching->direction == VXM_EITHER_WAY || node->in.type >= VXM_FLOAT32;
    node->continues = true;
    return VXM_OK;
}

static vxm_status project_volumes(const vxm_node *node, vxm_operand *side, const char *op,
                                  vxm_error *error)
{
    return vxm_derive_projection(node, side, op, (char[]){'y', 'x', node->in.letter[VXM_Z], '\0'},
                                 error);
}

/* A pick for a pass before. `value` has the axis as its choice, what to pick and the pixels of a
 * volume as its numbers, and a figure of each volume as its input. */
static vxm_status bind_summand(vxm_node *node, const vxm_argument *value, vxm_strings *warnings,
                               vxm_error *error)
{
    const int axis = value->choice;
    VXM_TRY(vxm_node_table(node, sizeof(vxm_switching), error));
    *(vxm_switching *)node->table = (vxm_switching){
        .pixels = value->numbers[1], .axis = axis, .width = 1, .picks = (int32_t)value->numbers[0]};
    node->bits = 64;
    node->footprint[axis] =
        (vxm_footprint){.step = 0, .width = node->in.shape[axis], .border = VXM_NO_BORDER};
    vxm_image_drop_axis(&node->out, axis);
    vxm_operand *side = &node->operands[node->operand_count++];
    *side = (vxm_operand){.input = value->input, .image = node->out};
    for (int a = VXM_Z; a < VXM_AXES; a++)
        vxm_image_drop_axis(&side->image, a);
    return VXM_OK;
}

/* Adds a side input: the sum over each volume of what is picked with the help of `figure`. */
static vxm_status derive_sum(vxm_node *node, int picked, const vxm_operand *figure,
                             vxm_error *error)
{
    static const vxm_step summand = {.name = "switch-time",
                                     .parameter_count = 1,
                                     .bind = bind_summand,
                                     .run = {run_cpu, run_gpu}};
    const vxm_switching *switching = node->table;
    const vxm_argument value = {
        .choice = switching->axis, .numbers = {picked, switching->pixels}, .input = figure->input};
    vxm_operand *side = &node->operands[node->operand_count++];
    VXM_TRY(node->binder->derive(node->binder, VXM_OWN_INPUT, false, false, side, error));
    char crop[32];
    snprintf(crop, sizeof crop, "crop %c=::%d", node->in.letter[switching->axis],
             picked == VXM_PICK_VOTE ? VXM_FALL_STEP : 1);
    VXM_TRY(node->binder->extend(node->binder, side, crop, error));
    VXM_TRY(node->binder->extend_by(node->binder, side, &summand, &value, error));
    return project_volumes(node, side, "sum", error);
}

/* A volume's patch step is the largest that is not confined to a few pixels: the highest 3 x 3
 * median of its rises or falls. Every other pixel is enough for that. */
static vxm_status derive_direction(vxm_node *node, vxm_error *error)
{
    enum { SHORT_AXIS = 16 };
    const int axis = ((const vxm_switching *)node->table)->axis;
    const char *letter = node->in.letter;
    char steps[128];
    int sizes[VXM_AXES] = {0},
        length = snprintf(steps, sizeof steps, "crop %c=::%d", letter[axis], VXM_FALL_STEP);
    for (int a = VXM_Y; a <= VXM_X; a++) {
        sizes[a] = a != axis && letter[a] ? 3 : 1;
        if (a != axis && node->in.shape[a] > SHORT_AXIS)
            length += snprintf(steps + length, sizeof steps - (size_t)length, " %c=::2", letter[a]);
    }
    snprintf(steps + length, sizeof steps - (size_t)length,
             " ! fill-nan 0 ! median %d,%d border=wrap ! project max axis=%c", sizes[VXM_Y],
             sizes[VXM_X], letter[axis]);
    vxm_operand patch = {.input = 0};
    VXM_TRY(node->binder->derive(node->binder, VXM_OWN_INPUT, false, false, &patch, error));
    VXM_TRY(node->binder->extend(node->binder, &patch, steps, error));
    VXM_TRY(project_volumes(node, &patch, "max", error));
    return derive_sum(node, VXM_PICK_VOTE, &patch, error);
}

/* Of the steps of each volume, with 0 for a pixel that has none. Sums, unlike means of means, tie
 * exactly. */
static vxm_status derive_total(vxm_node *node, vxm_error *error)
{
    const vxm_switching *switching = node->table;
    if (switching->direction == VXM_EITHER_WAY)
        return derive_sum(node, VXM_PICK_DIFFERENCE, &node->operands[0], error);
    vxm_operand *side = &node->operands[node->operand_count++];
    char steps[64];
    snprintf(steps, sizeof steps, "crop %c=%d ! fill-nan 0", node->in.letter[switching->axis],
             switching->direction == VXM_FALL ? VXM_FALL_STEP : VXM_RISE_STEP);
    VXM_TRY(node->binder->derive(node->binder, VXM_OWN_INPUT, false, false, side, error));
    VXM_TRY(node->binder->extend(node->binder, side, steps, error));
    return project_volumes(node, side, "sum", error);
}

static vxm_status bind(vxm_node *node, const vxm_argument *values, vxm_strings *warnings,
                       vxm_error *error)
{
    int axis;
    VXM_TRY(vxm_image_axis(&node->in,
                           (char)(values[AXIS].text        ? values[AXIS].choice
                                  : node->in.letter[VXM_T] ? 't'
                                                           : 'z'),
                           &axis, error));
    VXM_TRY(vxm_node_table(node, sizeof(vxm_switching), error));
    vxm_switching *switching = node->table;
    *switching = (vxm_switching){.threshold = values[THRESHOLD].numbers[0],
                                 .axis = axis,
                                 .width = (int32_t)values[WIDTH].numbers[0],
                                 .direction = values[DIRECTION].choice,
                                 .by_mean = !values[THRESHOLD].count};
    const bool needs_means = switching->by_mean || switching->direction == VXM_EITHER_WAY;
    switching->pixels = 1;
    for (int a = VXM_Z; a < VXM_AXES; a++)
        switching->pixels *= a == axis ? 1 : (double)node->in.shape[a];
    node->bits = 64;
    node->footprint[axis] =
        (vxm_footprint){.step = 0, .width = node->in.shape[axis], .border = VXM_NO_BORDER};
    if (!node->part) {
        node->checkpoint = needs_means;
        return bind_scan(node, values, switching, error);
    }
    if (switching->direction == VXM_EITHER_WAY)
        VXM_TRY(derive_direction(node, error));
    if (switching->by_mean)
        VXM_TRY(derive_total(node, error));
    const vxm_result results[] = {{result_names[TIME], VXM_INT32},
                                  {result_names[STEP], vxm_computed_type(node[-1].in.type)}};
    vxm_image_drop_axis(&node->out, axis);
    node->name = results[values[RESULT].choice].name;
    node->out.type = results[values[RESULT].choice].type;
    if (!values[RESULT].text)
        node->more_results[node->more_result_count++] = results[STEP];
    return VXM_OK;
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
    .bind = bind,
    .run = {run_cpu, run_gpu},
};
