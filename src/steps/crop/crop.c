#include <stdlib.h>
#include <string.h>

#include "steps/step.h"

// clang-format off
#define SLICE(letter, what) {.name = (letter), .kind = VXM_SLICE, .help = "The " what " to keep."}
// clang-format on

static const vxm_parameter parameters[] = {
    SLICE("z", "frames of the stack axis"),
    SLICE("y", "rows"),
    SLICE("x", "columns"),
    SLICE("t", "time points"),
    SLICE("c", "channels"),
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

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&cropping, image, &node, error));
    bool cropped[VXM_AXES] = {false};
    for (size_t p = 0; p < VXM_COUNT_OF(parameters); p++) {
        const vxm_slice *slice = &values[p].slice;
        int axis;
        if (!values[p].text)
            continue;
        VXM_TRY(vxm_image_axis(&node->in, parameters[p].name[0], &axis, error));
        if (cropped[axis])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "z and t both mean the stack axis of %s: give one of them",
                            vxm_image_string(&node->in).text);
        cropped[axis] = true;
        vxm_footprint *footprint = &node->footprint[axis];
        const int64_t count = resolve(slice, node->in.shape[axis], &footprint->origin);
        if (!count)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "%s=%s selects nothing of %s: indices there run from 0 to %lld",
                            parameters[p].name, values[p].text, vxm_image_string(&node->in).text,
                            (long long)node->in.shape[axis] - 1);
        footprint->step = count > 1 ? slice->step : 1;
        node->out.shape[axis] = count;
        node->out.spacing[axis] *= (double)llabs(slice->step);
        if (slice->is_index)
            vxm_image_drop_axis(&node->out, axis);
    }
    return VXM_OK;
}

const vxm_step vxm_step_crop = {
    .name = "crop",
    .summary = "Keep a part of the image",
    .help = "Each axis takes a Python slice such as 10:-10, ::2 or ::-1, or a single index, which "
            "drops the axis. The type is kept, and a step multiplies the voxel size. At the head "
            "of a pipeline, only what is kept is read.",
    .example = "crop z=::2 y=10:-10",
    VXM_PARAMETERS(parameters),
    .build = build,
    .for_frames = for_frames,
};
