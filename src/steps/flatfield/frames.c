#include "steps/flatfield/frames.h"

#include <string.h>

#include "steps/axes.h"
#include "steps/bin/bin.h"

/* False if flats and darks cannot go through the step. */
static bool arguments_for_frames(const vxm_application *made, const vxm_image *frames,
                                 vxm_argument *values)
{
    const vxm_image_info info = vxm_info_of(made->input);
    const vxm_image in = vxm_image_from_info(&info);
    memcpy(values, made->values, (size_t)made->step->parameter_count * sizeof *values);
    return made->step->for_frames && made->step->for_frames(values, &in, frames);
}

static vxm_status replay(const vxm_value *data, const vxm_value *start, bool whole,
                         vxm_value **frames, vxm_error *error)
{
    if (data == start || vxm_kind_of(data) == VXM_SOURCE)
        return VXM_OK;
    const vxm_application *made = data->made_by;
    const vxm_step *step = made->step;
    VXM_TRY(replay(made->input, start, whole, frames, error));
    if (data->node->op == &vxm_move_operator)
        return VXM_OK;
    vxm_argument values[VXM_MAX_PARAMETERS];
    if (!arguments_for_frames(made, (*frames)->image, values))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "flats and darks cannot go through the %s before it, only through crop and "
                        "bin along y and x, and filters of single frames: move that step behind, "
                        "or prepare them alike and say prepared=true",
                        step->name);
    if (whole)
        VXM_TRY(vxm_place_axes(frames, step->filters_frames, error));
    return vxm_apply(step, frames, whole ? made->values : values, error);
}

static bool leads_to(const vxm_value *ancestor, const vxm_value *value)
{
    while (value != ancestor && value->node->input)
        value = value->node->input;
    return value == ancestor;
}

/* Whether the node only picks frames or merges them, as one prepares flats. */
static bool leaves_frames_alone(const vxm_node *node)
{
    bool merges = false;
    for (int a = 0; a < VXM_AXES; a++) {
        const vxm_footprint *footprint = &node->footprint[a];
        if (a >= VXM_Y && (footprint->origin || footprint->step != 1 || footprint->width != 1))
            return false;
        merges |= !footprint->step;
    }
    return merges || node->op->selects;
}

vxm_status vxm_replay_steps(const vxm_value *data, bool whole, vxm_value **frames, vxm_error *error)
{
    /* Flats that were named in the pipeline have been through its steps up to where they branch
     * off. A final move, with the flips below it, only turns a file to lie as the data does. */
    const vxm_value *start = *frames;
    const bool is_turned = start->node->op == &vxm_move_operator;
    while (is_turned && start->node->op->selects)
        start = start->node->input;
    const vxm_node *own_step = NULL;
    for (; start->node->input && !leads_to(start, data); start = start->node->input)
        own_step = leaves_frames_alone(start->node) ? own_step : start->node;
    const vxm_value *source = leads_to(start, data) ? start : vxm_source_of(data);
    if (own_step && data != source)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "it has been through a %s of its own, and would now go through the data's "
                        "steps too: say prepared=true if it needs none of them",
                        own_step->step);
    /* A crop or a bin would hide that the frames never matched. */
    for (int a = VXM_Y; a < VXM_AXES && data != source; a++)
        if ((*frames)->image->shape[a] != source->image->shape[a])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "it is %s, but the input is %s: give frames of the input's size, or "
                            "say prepared=true if they have been through the steps before",
                            vxm_image_string((*frames)->image).text,
                            vxm_image_string(source->image).text);
    return replay(data, source, whole, frames, error);
}

bool vxm_can_replay_steps(const vxm_value *data, const vxm_image *frames)
{
    vxm_argument values[VXM_MAX_PARAMETERS];
    for (; vxm_kind_of(data) != VXM_SOURCE; data = data->made_by->input)
        if (!data->made_by || (data->node->op != &vxm_move_operator &&
                               !arguments_for_frames(data->made_by, frames, values)))
            return false;
    return !memcmp(&frames->shape[VXM_Y], &data->image->shape[VXM_Y], 2 * sizeof(int64_t));
}

bool vxm_steps_change_constants(const vxm_value *data)
{
    bool changes = false;
    for (const vxm_node *node = data->node; node->input; node = node->input->node) {
        changes |= vxm_sums_blocks(node);
        /* fill-nan has a constant border too, but leaves finite values alone. */
        for (int a = 0; a < VXM_AXES; a++)
            changes |=
                node->footprint[a].border == VXM_CONSTANT && strcmp(node->name, "fill-nan") != 0;
    }
    return changes;
}

double vxm_frame_number(const vxm_value *data, int64_t z)
{
    const vxm_grid grid = vxm_grid_of(data, vxm_source_of(data)->image->order[0]);
    const double at = vxm_grid_index(&grid, z), beyond = at - floor(at);
    const int64_t *frame = &vxm_facts_of(data)->frame_numbers[(int64_t)at];
    return (double)frame[0] + (beyond > 0 ? beyond * (double)(frame[1] - frame[0]) : 0);
}
