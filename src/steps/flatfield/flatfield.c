#include "steps/flatfield/flatfield.h"

#include <string.h>

#include "steps/axes.h"
#include "steps/compose.h"
#include "steps/flatfield/frames.h"
#include "steps/flatfield/monitor.h"

enum {
    FLAT = VXM_FLAT,
    DARK = VXM_DARK_FIELD,
    REDUCE,
    MIN,
    MAX,
    INTERPOLATE,
    PREPARED,
    MONITOR,
    FLAT_MONITOR
};
enum { MEAN, MEDIAN, NONE };

static const char *const reduce_names[] = {"mean", "median", "none", NULL};
static const char *const monitor_words[] = {"false", "true", NULL};

static const vxm_parameter parameters[] = {
    [FLAT] = {.name = "flat",
              .kind = VXM_OPERAND,
              .bare = true,
              .field = VXM_FLATS,
              .is_placed = true,
              .help = "The open beam: a frame, a stack of frames, or a number, which stands for a "
                      "frame of it. Default: the flats "
                      "of an NXtomo or DataExchange input."},
    [DARK] = {.name = "dark",
              .kind = VXM_OPERAND,
              .field = VXM_DARKS,
              .is_placed = true,
              .help = "The same with the beam off. Default: the input's own darks, or else 0."},
    [REDUCE] = {.name = "reduce",
                .kind = VXM_CHOICE,
                .choices = reduce_names,
                .default_text = "mean",
                .help = "How a stack becomes one frame. With none it must have the data's shape, "
                        "and is used voxel by voxel."},
    [MIN] = {.name = "min",
             .kind = VXM_NUMBER,
             .lowest = -INFINITY,
             .highest = INFINITY,
             .help = "The lowest result."},
    [MAX] = {.name = "max",
             .kind = VXM_NUMBER,
             .lowest = -INFINITY,
             .highest = INFINITY,
             .help = "The highest result."},
    [INTERPOLATE] = {.name = "interpolate",
                     .kind = VXM_FLAG,
                     .default_text = "false",
                     .help = "Give each frame a flat of its own, between the input's series of "
                             "flats before and after it, linearly by frame number from their "
                             "middles. Outside them it is the nearest series."},
    [PREPARED] = {.name = "prepared",
                  .kind = VXM_FLAG,
                  .default_text = "false",
                  .help = "Take the flats and darks as they are, not through the steps before."},
    [MONITOR] = {.name = "monitor",
                 .kind = VXM_OPERAND,
                 .is_column = true,
                 .choices = monitor_words,
                 .help = "Divide each frame and each flat, less the dark, by the beam's intensity "
                         "at its time. True takes that from an NXtomo input. A table has one value "
                         "for each projection, or for each frame of such an input."},
    [FLAT_MONITOR] = {.name = "flat-monitor",
                      .kind = VXM_OPERAND,
                      .is_column = true,
                      .help = "The intensity of the flats, if the monitor lacks it: one number, or "
                              "a table with one for each flat."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (values[MIN].text && values[MAX].text && values[MIN].numbers[0] > values[MAX].numbers[0])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "min %s is above max %s: swap them",
                        values[MIN].text, values[MAX].text);
    if (values[INTERPOLATE].choice && values[REDUCE].choice == NONE)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "interpolate needs each series of flats as one frame: use reduce=mean or "
                        "reduce=median");
    if (values[FLAT_MONITOR].text && !vxm_wants_monitor(&values[MONITOR]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "flat-monitor needs the projections' monitor too: add monitor=FILE");
    return VXM_OK;
}

/* Over every axis but the frame's, and channels that the data has too. */
static vxm_status reduce_frames(const vxm_node *node, vxm_value **frames, int how, const char *name,
                                vxm_error *error)
{
    const vxm_image *stack = (*frames)->image;
    char letters[VXM_AXES + 1] = "";
    int count = 0;
    for (int a = 0; a < VXM_Y; a++)
        if (stack->shape[a] > 1 && (a != VXM_C || !node->in.letter[VXM_C]))
            letters[count++] = stack->letter[a];
    if (!count || how == MEAN)
        return count ? vxm_project_over(frames, VXM_MEAN, letters, error) : VXM_OK;
    if (count > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s is %s, but reduce=median needs its frames along one axis", name,
                        vxm_image_string(stack).text);
    /* A float32 holds the mean of two small integers exactly. */
    if (stack->type > VXM_INT16)
        VXM_TRY(vxm_convert(frames, VXM_FLOAT64, error));
    return vxm_project(frames, VXM_MEDIAN, letters[0], error);
}

/* Channels must never be merged as if they were repeated exposures. */
static vxm_status check_channels(const vxm_node *node, const vxm_argument *value, const char *name,
                                 const vxm_image *frames, vxm_error *error)
{
    const vxm_image_info given = vxm_info_of(value->image);
    const vxm_string shape = vxm_shape_string(&given);
    if (frames->shape[VXM_C] > 1 && !node->in.letter[VXM_C])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, but the data has no channels: save one of them, or if they "
                        "are exposures save them along z",
                        name, value->text, shape.text);
    /* A step before may have kept one of the channels. */
    const int64_t channels = vxm_source_of(node->input)->image->shape[VXM_C];
    if (channels > 1 && !value->is_own && vxm_length_along(&given, 'c') == 1 &&
        vxm_length_along(&given, 'z') == channels)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, with as many frames as the input has channels: save it with "
                        "a c axis (--axes cyx) if they are one for each, or else as their mean "
                        "(project mean)",
                        name, value->text, shape.text);
    return VXM_OK;
}

static int fill_with_number(void *number, const vxm_box *box, void *data, vxm_error *error)
{
    for (int64_t i = 0; i < box->count[0] * box->count[1]; i++)
        ((double *)data)[i] = *(const double *)number;
    return 0;
}

/* A number stands for a frame of it. That frame is made only if the steps before would change it,
 * as bin op=sum does. */
static vxm_status make_frame(const vxm_node *node, double *number, vxm_argument *value,
                             vxm_error *error)
{
    const int64_t *shape = vxm_source_of(node->input)->image->shape;
    const vxm_image_info frame = {sizeof frame, VXM_FLOAT64, 2,
                                  .shape = {shape[VXM_Y], shape[VXM_X]}};
    return vxm_add_generated(node->graph, &frame, fill_with_number, number, &value->image, error);
}

/* With a monitor, a flat less the dark is divided by its own intensity. It gets the dark back once
 * it has been reduced, since the kernels subtract that. */
typedef struct flat_scaling {
    vxm_argument dark, intensity;
} flat_scaling;

static vxm_status scale_flats(vxm_value **flats, const flat_scaling *scaling, vxm_error *error)
{
    VXM_TRY(vxm_convert(flats, VXM_FLOAT64, error));
    VXM_TRY(vxm_combine(flats, VXM_OP_SUBTRACT, &scaling->dark, error));
    return vxm_combine(flats, VXM_OP_DIVIDE, &scaling->intensity, error);
}

/* Gives the flat or the dark as the kernels need it, with its axes as in `laid_out`. `picked`, if
 * not NULL, selects some of its frames. `scaling` may be NULL too. */
static vxm_status prepare_field(const vxm_node *node, const vxm_argument *values, int field,
                                const vxm_argument *picked, const flat_scaling *scaling,
                                vxm_value **frames, vxm_image *laid_out, vxm_error *error)
{
    const vxm_argument *value = &values[field];
    const char *name = parameters[field].name;
    const bool reduces = values[REDUCE].choice != NONE,
               replays = !values[PREPARED].choice && vxm_kind_of(node->input) != VXM_SOURCE;
    *frames = value->image;
    const bool whole = !reduces && (*frames)->image->shape[VXM_Z] > 1;
    const vxm_status status =
        replays ? vxm_replay_steps(node->input, whole, frames, error) : VXM_OK;
    if (status != VXM_OK) {
        vxm_prefix_message(error, name);
        return status;
    }
    const vxm_string shape = vxm_image_string((*frames)->image);
    /* Flats of another size are refused below. */
    const bool fits =
        !memcmp(&(*frames)->image->shape[VXM_Y], &node->in.shape[VXM_Y], 2 * sizeof(int64_t));
    if (scaling && fits)
        VXM_TRY(scale_flats(frames, scaling, error));
    if (picked)
        VXM_TRY(vxm_crop(frames, 'z', picked, error));
    if (reduces) {
        VXM_TRY(check_channels(node, value, name, (*frames)->image, error));
        VXM_TRY(reduce_frames(node, frames, values[REDUCE].choice, name, error));
    }
    if (scaling && fits)
        VXM_TRY(vxm_combine(frames, VXM_OP_ADD, &scaling->dark, error));
    /* A flat is a whole frame: a single row of one is a mistake, and is not broadcast. */
    if (vxm_align_operand(*frames, node->input, laid_out) &&
        !memcmp(&laid_out->shape[VXM_Y], &node->in.shape[VXM_Y], 2 * sizeof(int64_t)))
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT, "%s %s is %s%s, but the data is %s: %s", name, value->text,
        shape.text, replays ? " after the steps before" : "", vxm_image_string(&node->in).text,
        reduces ? "give frames of the same size" : "with reduce=none give the same shape");
}

static bool has_projection_between(const vxm_source_facts *scan, int64_t after, int64_t before)
{
    for (int64_t i = 0; i < scan->stored->shape[0] && before > after + 1; i++)
        if (scan->frame_numbers[i] > after)
            return scan->frame_numbers[i] < before;
    return false;
}

/* A series of flats ends where a projection comes between two of them. */
static int64_t series_end(const vxm_node *node, const vxm_source_facts *flats, int64_t first)
{
    const int64_t *numbers = flats->frame_numbers;
    int64_t end = first + 1;
    while (end < flats->stored->shape[0] &&
           !has_projection_between(vxm_facts_of(node->input), numbers[end - 1], numbers[end]))
        end++;
    return end;
}

static bool interpolates(const vxm_node *node, const vxm_argument *values)
{
    const vxm_source_facts *flats =
        values[INTERPOLATE].choice ? vxm_facts_of(values[FLAT].image) : NULL;
    return flats && flats->frame_numbers && series_end(node, flats, 0) < flats->stored->shape[0];
}

/* Adds the operand that has each series of flats as one frame, and each frame's blend of two. */
static vxm_status add_series(vxm_node *node, const vxm_argument *values,
                             const flat_scaling *scaling, vxm_error *error)
{
    const vxm_source_facts *flats = vxm_facts_of(values[FLAT].image);
    const int64_t count = flats->stored->shape[0];
    vxm_flatfield *fields = node->table;
    vxm_blend *blends = (vxm_blend *)(fields + 1);
    vxm_value **series = vxm_graph_allocate(node->graph, count * (int64_t)sizeof(vxm_value *));
    if (!series)
        return VXM_FAIL_MEMORY(error);
    double last_middle = 0;
    for (int64_t first = 0, end; first < count; first = end, fields->series++) {
        end = series_end(node, flats, first);
        /* One frame is not reduced, so it has to lose its axis here. */
        const vxm_argument picked = {
            .slice = {first, end, 1, true, true, .is_index = end - first == 1}};
        vxm_value **frame = &series[fields->series];
        vxm_image laid_out;
        VXM_TRY(prepare_field(node, values, FLAT, &picked, scaling, frame, &laid_out, error));
        VXM_TRY(vxm_add_move(frame, &laid_out, error));
        VXM_TRY(vxm_convert(frame, VXM_FLOAT64, error));
        const double middle =
            (double)(flats->frame_numbers[first] + flats->frame_numbers[end - 1]) / 2;
        for (int64_t z = 0; z < node->in.shape[VXM_Z] && first; z++) {
            const double number = vxm_frame_number(node->input, z);
            if (number >= middle)
                blends[z] = (vxm_blend){0, fields->series};
            else if (number > last_middle)
                blends[z].beyond = (number - last_middle) / (middle - last_middle);
        }
        last_middle = middle;
    }
    vxm_value *stack;
    VXM_TRY(vxm_add_stack(series, fields->series, &stack, error));
    VXM_TRY(vxm_add_operand(node, stack, NULL, error));
    node->operands[0].access[VXM_Z] = VXM_WHOLE;
    return VXM_OK;
}

static vxm_status add_field(vxm_node *node, const vxm_argument *values, int field,
                            const flat_scaling *scaling, vxm_error *error)
{
    vxm_value *frames;
    vxm_image laid_out;
    VXM_TRY(prepare_field(node, values, field, NULL, scaling, &frames, &laid_out, error));
    return vxm_add_operand(node, frames, &laid_out, error);
}

/* The count of dim pixels walks operand 0, so that must span the other. */
static vxm_status put_larger_first(vxm_node *node, vxm_flatfield *fields, vxm_error *error)
{
    if (node->operand_count < 2)
        return VXM_OK;
    const vxm_image *images[] = {node->operands[0].value->image, node->operands[1].value->image};
    bool larger[2] = {false, false};
    for (int a = 0; a < VXM_AXES; a++)
        for (int i = 0; i < 2; i++)
            larger[i] |= images[i]->shape[a] > images[!i]->shape[a];
    if (larger[0] && larger[1])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "flat is %s, but dark is %s: give them the same axes",
                        vxm_image_string(images[0]).text, vxm_image_string(images[1]).text);
    if (larger[1]) {
        const vxm_operand first = node->operands[0];
        node->operands[0] = node->operands[1];
        node->operands[1] = first;
        fields->operand[FLAT] = 1;
        fields->operand[DARK] = 0;
    }
    return VXM_OK;
}

static vxm_status skip_count_unless_raised(vxm_node *node, vxm_error *error)
{
    if (!vxm_is_raised(node->needs[0]))
        ((vxm_node *)node->table)->reduction.state_bytes = 0;
    return VXM_OK;
}

static vxm_status warn_of_dim(vxm_node *node, vxm_error *error)
{
    const uint64_t *count = node->needs[0]->data;
    if (!count || !*count)
        return VXM_OK;
    return vxm_warn(node, error,
                    "the flat is not above the dark at %llu pixel%s, whose results mean nothing",
                    (unsigned long long)*count, *count == 1 ? "" : "s");
}

/* Counts the pixels where flat <= dark, for a warning. The count takes a pass of its own, so it is
 * skipped unless the correcting kernel has met such a pixel and raised its flag. */
static vxm_status add_dim_count(vxm_node *correction, vxm_error *error)
{
    static const vxm_operator skipping = {.kind = VXM_HOST_FUNCTION,
                                          .compute = skip_count_unless_raised};
    static const vxm_operator warning = {.kind = VXM_HOST_FUNCTION, .compute = warn_of_dim};
    vxm_value *counted = correction->operands[0].value;
    vxm_node *count, *host;
    VXM_TRY(vxm_add_node(&vxm_dim_counting, &counted, &count, error));
    if (correction->operand_count > 1)
        VXM_TRY(vxm_add_operand(count, correction->operands[1].value, NULL, error));
    count->bits = correction->bits;
    count->table = correction->table;
    count->table_bytes = correction->table_bytes;
    count->reduction.state_bytes = sizeof(uint64_t);
    VXM_TRY(vxm_add_side_value(correction, &correction->flag, error));
    VXM_TRY(vxm_add_host_function(&skipping, &correction->flag, 1, count, &host, error));
    VXM_TRY(vxm_add_need(count, host->results[0], error));
    return vxm_add_host_function(&warning, &counted, 1, NULL, &host, error);
}

/* `intensity` is that of the flats, or NULL if they need no scaling. */
static vxm_status add_fields(vxm_node *node, vxm_argument *values, bool blends,
                             vxm_value *intensity, vxm_error *error)
{
    vxm_flatfield *fields = node->table;
    for (int field = FLAT; field <= DARK; field++) {
        fields->number[field] = values[field].numbers[0];
        if (fields->number[field] != 0 && !values[PREPARED].choice &&
            vxm_steps_change_constants(node->input))
            VXM_TRY(make_frame(node, &fields->number[field], &values[field], error));
    }
    flat_scaling scaling = {.dark = {values[DARK].text, 1, .numbers = {fields->number[DARK]}},
                            .intensity = {"monitor", .image = intensity}};
    vxm_image laid_out;
    if (intensity && values[DARK].image)
        VXM_TRY(
            prepare_field(node, values, DARK, NULL, NULL, &scaling.dark.image, &laid_out, error));
    for (int field = FLAT; field <= DARK; field++) {
        const flat_scaling *own = field == FLAT && intensity ? &scaling : NULL;
        fields->operand[field] = values[field].image ? node->operand_count : -1;
        if (blends && field == FLAT)
            VXM_TRY(add_series(node, values, own, error));
        else if (values[field].image)
            VXM_TRY(add_field(node, values, field, own, error));
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *given, vxm_error *error)
{
    vxm_argument values[VXM_COUNT_OF(parameters)];
    memcpy(values, given, sizeof values);
    if (!values[FLAT].text)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "the input holds no flats of its own: name them, as in 'flatfield flats/ dark=darks/'");
    if (values[INTERPOLATE].choice && !values[FLAT].is_own)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "interpolate needs the flats of an NXtomo input, which have frame numbers: "
                        "leave out interpolate, or flat");
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_flatfield_correcting, image, &node, error));
    const bool blends = interpolates(node, values);
    VXM_TRY(vxm_node_table(node,
                           (int64_t)sizeof(vxm_flatfield) +
                               blends * node->in.shape[VXM_Z] * (int64_t)sizeof(vxm_blend),
                           error));
    vxm_flatfield *fields = node->table;
    vxm_intensities intensities;
    VXM_TRY(vxm_find_intensities(node->input, &values[FLAT], &values[MONITOR],
                                 &values[FLAT_MONITOR], &intensities, error));
    VXM_TRY(add_fields(node, values, blends, intensities.flats, error));
    if (values[INTERPOLATE].choice && !blends)
        VXM_TRY(vxm_warn(node, error,
                         "the input has one series of flats, so there is nothing to interpolate"));
    VXM_TRY(put_larger_first(node, fields, error));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = node->in.type == VXM_FLOAT64 ? 64 : 32;
    if (intensities.data)
        VXM_TRY(vxm_combine(image, VXM_OP_DIVIDE,
                            &(vxm_argument){"monitor", .image = intensities.data}, error));
    vxm_node *last = (*image)->node;
    if (values[MIN].text || values[MAX].text)
        last->program[last->op_count++] =
            (vxm_op){.code = VXM_OP_CLAMP,
                     .a = values[MIN].text ? values[MIN].numbers[0] : -INFINITY,
                     .b = values[MAX].text ? values[MAX].numbers[0] : INFINITY,
                     .operand = -1};
    if (node->operand_count)
        return add_dim_count(node, error);
    return fields->number[FLAT] <= fields->number[DARK]
               ? vxm_warn(node, error, "the flat is not above the dark at any pixel")
               : VXM_OK;
}

const vxm_step vxm_step_flatfield = {
    .name = "flatfield",
    .summary = "Correct for the beam's and the detector's unevenness",
    .help = "(data - dark) / (flat - dark), where a denominator of exactly 0 becomes 1e-9. A "
            "warning counts the pixels where the flat is "
            "not above the dark. Flats and darks first go through any earlier crop and bin, along "
            "y and x, and any earlier gaussian, median, "
            "outliers and fill-nan of single frames; after other steps, say prepared=true. The "
            "result is float32, or float64 for float64 data.",
    .example = "flatfield flat.tif dark=dark.tif",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
};
