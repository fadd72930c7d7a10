#include "steps/flatfield/flatfield.h"

#include <stdio.h>
#include <string.h>

VXM_GPU_MODULES(flatfield);

enum { FLAT = VXM_FLAT, DARK = VXM_DARK_FIELD, REDUCE, MIN, MAX, INTERPOLATE, PREPARED };
enum { MEAN, MEDIAN, NONE };

static const char *const reduce_names[] = {"mean", "median", "none", NULL};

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
    return VXM_OK;
}

/* Over every axis but the frame's, and channels that the data has too. */
static vxm_status reduce_frames(vxm_node *node, vxm_operand *side, int how, const char *name,
                                vxm_error *error)
{
    char letters[VXM_AXES + 1] = "";
    int count = 0;
    for (int a = 0; a < VXM_Y; a++)
        if (side->image.shape[a] > 1 && (a != VXM_C || !node->in.letter[VXM_C]))
            letters[count++] = side->image.letter[a];
    if (!count || how == MEAN)
        return count ? vxm_derive_projection(node, side, "mean", letters, error) : VXM_OK;
    if (count > 1)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s is %s, but reduce=median needs its frames along one axis", name,
                        vxm_image_string(&side->image).text);
    /* A float32 holds the mean of two small integers exactly. */
    char steps[64];
    snprintf(steps, sizeof steps, "%sproject median axis=%c",
             side->image.type > VXM_INT16 ? "convert float64 ! " : "", letters[0]);
    return node->binder->extend(node->binder, side, steps, error);
}

/* Channels must never be merged as if they were repeated exposures. */
static vxm_status check_channels(const vxm_node *node, const vxm_argument *value, const char *name,
                                 const vxm_image *frames, vxm_error *error)
{
    const vxm_string shape = vxm_shape_string(value->image);
    if (frames->shape[VXM_C] > 1 && !node->in.letter[VXM_C])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, but the data has no channels: save one of them, or if they "
                        "are exposures save them along z",
                        name, value->text, shape.text);
    /* A step before may have kept one of the channels. */
    const int64_t channels = vxm_length_along(node->binder->input, 'c');
    if (channels > 1 && !value->is_own && vxm_length_along(value->image, 'c') == 1 &&
        vxm_length_along(value->image, 'z') == channels)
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
    const vxm_image_info *input = node->binder->input;
    const vxm_image_info frame = {
        sizeof frame, VXM_FLOAT64, 2,
        .shape = {vxm_length_along(input, 'y'), vxm_length_along(input, 'x')}};
    const char *text = value->text;
    VXM_TRY(node->binder->generate(node->binder, &frame, fill_with_number, number, value, error));
    value->text = text;
    return VXM_OK;
}

/* `frames` is a crop that picks some of them, or empty. */
static vxm_status bind_field(vxm_node *node, const vxm_argument *values, int field,
                             const char *frames, vxm_operand *side, vxm_error *error)
{
    const vxm_argument *value = &values[field];
    const char *name = parameters[field].name;
    const bool reduces = values[REDUCE].choice != NONE, replays = !values[PREPARED].choice;
    const bool whole = !reduces && vxm_image_from_info(value->image).shape[VXM_Z] > 1;
    vxm_status status =
        node->binder->derive(node->binder, value->input, replays, whole, side, error);
    if (status == VXM_OK && *frames)
        status = node->binder->extend(node->binder, side, frames, error);
    if (status != VXM_OK) {
        vxm_prefix_message(error, name);
        return status;
    }
    const vxm_string shape = vxm_image_string(&side->image);
    if (reduces) {
        VXM_TRY(check_channels(node, value, name, &side->image, error));
        VXM_TRY(reduce_frames(node, side, values[REDUCE].choice, name, error));
    }
    const vxm_image_info info = vxm_image_to_info(&side->image);
    if (vxm_align_operand(&info, &node->in, &side->image))
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT, "%s %s is %s%s, but the data is %s: %s", name, value->text,
        shape.text, node->binder->steps_before && replays ? " after the steps before" : "",
        vxm_image_string(&node->in).text,
        reduces ? "give frames of the same size" : "with reduce=none give the same shape");
}

/* A series ends where a projection comes between two flats. */
static int64_t series_end(const vxm_node *node, const vxm_argument *flat, int64_t first)
{
    const int64_t *frames = flat->frames;
    int64_t end = first + 1;
    while (end < flat->image->shape[0] &&
           !node->binder->has_projection(node->binder, frames[end - 1], frames[end]))
        end++;
    return end;
}

static bool interpolates(const vxm_node *node, const vxm_argument *values)
{
    const vxm_argument *flat = &values[FLAT];
    return values[INTERPOLATE].choice && flat->frames &&
           series_end(node, flat, 0) < flat->image->shape[0];
}

static vxm_status bind_series(vxm_node *node, const vxm_argument *values, vxm_operand *side,
                              vxm_error *error)
{
    const vxm_argument *flat = &values[FLAT];
    vxm_flatfield *fields = node->table;
    vxm_blend *blends = (vxm_blend *)(fields + 1);
    double last_middle = 0;
    side->input = -1;
    for (int64_t first = 0, end; first < flat->image->shape[0]; first = end, fields->series++) {
        end = series_end(node, flat, first);
        char frames[96];
        /* One frame is not reduced, so it has to lose its axis here. */
        snprintf(frames, sizeof frames, end - first > 1 ? "crop z=%lld:%lld" : "crop z=%lld",
                 (long long)first, (long long)end);
        vxm_operand series = {.input = 0};
        VXM_TRY(bind_field(node, values, FLAT, frames, &series, error));
        VXM_TRY(node->binder->extend(node->binder, &series, "convert float64", error));
        VXM_TRY(node->binder->stack(node->binder, side, &series, error));
        const double middle = (double)(flat->frames[first] + flat->frames[end - 1]) / 2;
        for (int64_t z = 0; z < node->in.shape[VXM_Z] && first; z++) {
            const double number = node->binder->frame_number(node->binder, z);
            if (number >= middle)
                blends[z] = (vxm_blend){0, fields->series};
            else if (number > last_middle)
                blends[z].beyond = (number - last_middle) / (middle - last_middle);
        }
        last_middle = middle;
    }
    return VXM_OK;
}

/* The survey walks side 0, so that must span the other. */
static vxm_status put_larger_first(vxm_node *node, vxm_flatfield *fields, vxm_error *error)
{
    bool larger[2] = {false, false};
    for (int a = 0; a < VXM_AXES && node->operand_count == 2; a++)
        for (int s = 0; s < 2; s++)
            larger[s] |= node->operands[s].image.shape[a] > node->operands[!s].image.shape[a];
    if (larger[0] && larger[1])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "flat is %s, but dark is %s: give them the same axes",
                        vxm_image_string(&node->operands[0].image).text,
                        vxm_image_string(&node->operands[1].image).text);
    if (larger[1]) {
        const vxm_operand first = node->operands[0];
        node->operands[0] = node->operands[1];
        node->operands[1] = first;
        fields->operand[FLAT] = 1;
        fields->operand[DARK] = 0;
    }
    return VXM_OK;
}

static vxm_status bind(vxm_node *node, const vxm_argument *given, vxm_strings *warnings,
                       vxm_error *error)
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
    const bool blends = interpolates(node, values);
    VXM_TRY(vxm_node_table(node,
                           (int64_t)sizeof(vxm_flatfield) +
                               blends * node->in.shape[VXM_Z] * (int64_t)sizeof(vxm_blend),
                           error));
    vxm_flatfield *fields = node->table;
    for (int field = FLAT; field <= DARK; field++) {
        fields->number[field] = values[field].numbers[0];
        if (fields->number[field] != 0 && !values[PREPARED].choice &&
            node->binder->has_changed_constants)
            VXM_TRY(make_frame(node, &fields->number[field], &values[field], error));
        fields->operand[field] = values[field].image ? node->operand_count : -1;
        if (blends && field == FLAT)
            VXM_TRY(bind_series(node, values, &node->operands[node->operand_count++], error));
        else if (values[field].image)
            VXM_TRY(
                bind_field(node, values, field, "", &node->operands[node->operand_count++], error));
    }
    if (values[INTERPOLATE].choice && !blends)
        VXM_TRY(vxm_strings_add(
            warnings, error,
            "flatfield: the input has one series of flats, so there is nothing to interpolate"));
    VXM_TRY(put_larger_first(node, fields, error));
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = node->in.type == VXM_FLOAT64 ? 64 : 32;
    if (values[MIN].text || values[MAX].text)
        node->program[node->op_count++] =
            (vxm_op){.code = VXM_OP_CLAMP,
                     .a = values[MIN].text ? values[MIN].numbers[0] : -INFINITY,
                     .b = values[MAX].text ? values[MAX].numbers[0] : INFINITY,
                     .operand = -1};
    if (!node->operand_count && fields->number[FLAT] <= fields->number[DARK])
        return vxm_strings_add(warnings, error,
                               "flatfield: the flat is not above the dark at any pixel");
    node->surveys = node->surveys_sides = node->operand_count > 0;
    node->survey_bytes = node->surveys * (int64_t)sizeof(uint64_t);
    return VXM_OK;
}

static bool suits_wide_kernel(const vxm_call *call)
{
    const vxm_view *in = &call->in;
    return (in->type == VXM_UINT16 || in->type == VXM_FLOAT32) && in->count[VXM_X] % 4 == 0 &&
           call->epilogue.type == VXM_FLOAT32 && !call->epilogue.extremum &&
           vxm_view_is_aligned(in, 0, 4 * vxm_item_bytes(in->type)) &&
           vxm_view_is_aligned(&call->out[0], 0, 16);
}

static vxm_status launch_kernel(const vxm_call *call, bool surveying, vxm_error *error)
{
    enum { MAX_DEPTH = 64, ENOUGH_WARPS = 8192, WIDE_DEPTH = 32 };
    const vxm_flatfield *fields = call->node->table;
    vxm_view grid = call->in;
    const vxm_view *out = surveying ? &call->state : &call->out[0];
    vxm_flatfield_arguments arguments = {.in = call->in.layout,
                                         .out = out->layout,
                                         .number = {fields->number[0], fields->number[1]},
                                         .flag = call->table_offset,
                                         .epilogue = call->epilogue,
                                         .in_type = call->in.type,
                                         .width = (int32_t)grid.count[VXM_X],
                                         .frames = (int32_t)grid.count[VXM_Z]};
    vxm_launch launch = vxm_call_launch(
        call, VXM_GPU_MODULE(flatfield, surveying ? 32 : call->node->bits),
        surveying ? "flatfield_count_dim" : "flatfield_correct", &arguments, sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = out->memory;
    if (fields->series)
        arguments.blends = call->table_offset + (int64_t)sizeof *fields +
                           call->first[VXM_Z] * (int64_t)sizeof(vxm_blend);
    bool shared_by_frames = !surveying;
    for (int field = FLAT; field <= DARK; field++) {
        const vxm_view *view = vxm_field_view(call, field, surveying);
        arguments.field_type[field] = view ? (int)view->type : -1;
        launch.buffers[VXM_OPERAND_BUFFER + field] = view ? view->memory : NULL;
        if (view)
            arguments.field[field] = view->layout;
        shared_by_frames &= !arguments.field[field].stride[VXM_Z];
    }
    if (shared_by_frames && suits_wide_kernel(call)) {
        launch.kernel = "flatfield_correct_wide";
        arguments.depth = WIDE_DEPTH;
        grid.count[VXM_Z] = grid.count[VXM_Y];
        grid.count[VXM_Y] = vxm_ceil_div(arguments.frames, WIDE_DEPTH);
        grid.count[VXM_X] /= 4;
        return vxm_launch_over(&call->site, &launch, grid.count, 1, arguments.count, error);
    }
    grid.count[VXM_X] = vxm_ceil_div(arguments.width, (int64_t)VXM_WARP * VXM_BATCH);
    arguments.depth = shared_by_frames
                          ? (int32_t)vxm_min(MAX_DEPTH, 2 + vxm_view_voxels(&grid) / ENOUGH_WARPS)
                          : 1;
    grid.count[VXM_Z] = vxm_ceil_div(arguments.frames, arguments.depth);
    return vxm_launch_over(&call->site, &launch, grid.count, VXM_WARP, arguments.count, error);
}

static vxm_status correct(const vxm_call *call, vxm_error *error)
{
    if (!call->site.device->runs_on_host)
        return launch_kernel(call, false, error);
    return VXM_SIMD_PICK(vxm_flatfield_correct, call->site.isa, call->node->bits)(call, error);
}

static vxm_status count_dim(const vxm_call *call, vxm_error *error)
{
    if (!call->site.device->runs_on_host)
        return launch_kernel(call, true, error);
    return VXM_SIMD_PICK(vxm_flatfield_count_dim, call->site.isa, call->node->bits)(call, error);
}

static void merge(const vxm_node *node, void *state, const void *other)
{
    *(uint64_t *)state += *(const uint64_t *)other;
}

static vxm_status warn_of_dim(vxm_node *node, vxm_findings *findings, vxm_error *error)
{
    const unsigned long long dim = *(const uint64_t *)findings->state;
    node->survey_bytes = 0;
    if (!dim)
        return VXM_OK;
    return vxm_strings_add(
        findings->warnings, error,
        "flatfield: the flat is not above the dark at %llu pixel%s, whose results mean nothing",
        dim, dim == 1 ? "" : "s");
}

static const vxm_survey survey = {{count_dim, count_dim}, merge, warn_of_dim};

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
    .bind = bind,
    .run = {correct, correct},
    .survey = &survey,
    .has_epilogue = true,
};
