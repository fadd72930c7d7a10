#include <stdlib.h>
#include <string.h>

#include "steps/crop/gather.h"

// clang-format off
#define SLICE(letter, what) {.name = (letter), .kind = VXM_SLICE, .help = "The " what " to keep."}
// clang-format on

static const vxm_parameter parameters[] = {
    SLICE("z", "frames of the stack axis"),
    SLICE("y", "rows"),
    SLICE("x", "columns"),
    SLICE("t", "time points"),
    {.name = "c",
     .kind = VXM_CHANNELS,
     .help = "The channels to keep: also a name, or a list such as 0,2 or GFP,DAPI."},
    SLICE("p", "positions"),
};

/* Python's rules; the count may be 0. */
static int64_t resolve(const vxm_slice *slice, int64_t length, int64_t *first)
{
    int64_t start = slice->start < 0 ? slice->start + length : slice->start;
    int64_t stop = slice->stop < 0 ? slice->stop + length : slice->stop;
    if (slice->is_index) {
        *first = start;
        return start >= 0 && start < length;
    }
    const bool forwards = slice->step > 0;
    const int64_t low = forwards ? 0 : -1, high = length + low;
    start = slice->has_start ? vxm_clamp(start, low, high) : forwards ? low : high;
    stop = slice->has_stop ? vxm_clamp(stop, low, high) : forwards ? high : low;
    *first = start;
    return vxm_ceil_div(vxm_max(0, forwards ? stop - start : start - stop), llabs(slice->step));
}

static bool for_frames(vxm_argument *values, const vxm_image *data, const vxm_image *frames)
{
    for (size_t p = 0; p < VXM_COUNT_OF(parameters); p++)
        if (!strchr(frames->letter[VXM_C] ? "yxc" : "yx", parameters[p].name[0]))
            values[p].text = NULL;
    return true;
}

static vxm_status pick(const vxm_call *call, vxm_error *error)
{
    vxm_view picked = call->in;
    for (int a = 0; a < VXM_AXES; a++) {
        const int64_t step = call->node->footprint[a].step;
        vxm_view_narrow(&picked, a, step < 0 ? picked.count[a] - 1 : 0, call->out[0].count[a]);
        picked.layout.stride[a] *= step;
    }
    return vxm_copy_view(&call->site, &call->out[0], &picked, error);
}

static const vxm_operator cropping = {.run = {pick, pick}, .selects = true};

/* An evenly spaced list of channels is a slice, which a reader can take. For any other list the
 * slice spans it, and `*uneven` is set to it. */
static vxm_status span_of_list(const vxm_argument *list, const vxm_image *image, vxm_slice *slice,
                               const vxm_argument **uneven, vxm_error *error)
{
    const double *channels = list->numbers, step = list->count > 1 ? channels[1] - channels[0] : 1;
    int64_t lowest = INT64_MAX, highest = 0;
    for (int i = 0; i < list->count; i++) {
        lowest = vxm_min(lowest, (int64_t)channels[i]);
        highest = vxm_max(highest, (int64_t)channels[i]);
        if (step == 0 || channels[i] != channels[0] + i * step)
            *uneven = list;
    }
    /* The indices are the data's, and flats may have fewer channels. */
    const int64_t length = image->shape[VXM_C];
    if (highest >= length)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "c=%s needs channel %lld, which %s lacks",
                        list->text, (long long)highest, vxm_image_string(image).text);
    *slice = (vxm_slice){lowest, highest + 1, *uneven ? 1 : (int64_t)step, .has_start = true,
                         .has_stop = true};
    if (slice->step < 0) {
        slice->start = highest;
        slice->stop = lowest - 1 - length;
    }
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&cropping, image, &node, error));
    bool cropped[VXM_AXES] = {false};
    const vxm_argument *list = NULL;
    for (size_t p = 0; p < VXM_COUNT_OF(parameters); p++) {
        vxm_slice slice = values[p].slice;
        int axis;
        if (!values[p].text)
            continue;
        VXM_TRY(vxm_image_axis(&node->in, parameters[p].name[0], &axis, error));
        if (cropped[axis])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "z and t both mean the stack axis of %s: give one of them",
                            vxm_image_string(&node->in).text);
        cropped[axis] = true;
        if (values[p].count)
            VXM_TRY(span_of_list(&values[p], &node->in, &slice, &list, error));
        vxm_footprint *footprint = &node->footprint[axis];
        const int64_t count = resolve(&slice, node->in.shape[axis], &footprint->origin);
        if (!count)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s=%s selects nothing of %s: indices there run from 0 to %lld",
                            parameters[p].name, values[p].text, vxm_image_string(&node->in).text,
                            (long long)node->in.shape[axis] - 1);
        footprint->step = count > 1 ? slice.step : 1;
        node->out.shape[axis] = count;
        node->out.spacing[axis] *= (double)llabs(slice.step);
        if (slice.is_index)
            vxm_image_drop_axis(&node->out, axis);
    }
    if (!list)
        return VXM_OK;
    int64_t channels[VXM_MAX_NUMBERS];
    for (int i = 0; i < list->count; i++)
        channels[i] = (int64_t)list->numbers[i] - node->footprint[VXM_C].origin;
    return vxm_gather_channels(image, channels, list->count, error);
}

const vxm_step vxm_step_crop = {
    .name = "crop",
    .summary = "Keep a part of the image",
    .help = "Each axis takes a Python slice such as 10:-10, ::2 or ::-1, or a single index, which "
            "drops the axis. A channel's name counts as its index, and a list of channels keeps "
            "the axis. The type is kept, and a step multiplies the voxel size. At the head "
            "of a pipeline, only what is kept is read.",
    .example = "crop z=::2 y=10:-10",
    VXM_PARAMETERS(parameters),
    .build = build,
    .for_frames = for_frames,
    .keeps_scale = vxm_always,
};
