/* Each iteration is a node with a window of 3. Between them, the parts of the state lie along an
 * axis that is not smoothed, so the planner fuses and cuts them as it does any chain of filters. */
#include "steps/compose.h"
#include "steps/denoise_tv/chambolle.h"
#include "steps/volumes.h"

enum { WEIGHT, ITERATIONS, OVER };

static const vxm_parameter parameters[] = {
    [WEIGHT] =
        {.name = "weight",
         .kind = VXM_NUMBER,
         .lowest = 1e-18,
         .highest = 1e18,
         .required = true,
         .bare = true,
         .help =
             "In the data's units. Start from the noise's standard deviation; more smooths more."},
    [ITERATIONS] = {.name = "iterations",
                    .kind = VXM_INTEGER,
                    .lowest = 1,
                    .highest = 1000,
                    .default_text = "50",
                    .help = "Each carries the smoothing one voxel farther."},
    [OVER] = {.name = "over",
              .kind = VXM_TEXT,
              .help = "The axes to smooth along: yx works frame by frame, and tyx across time too. "
                      "Default: those of z, y and x that the image has."},
};

typedef struct iteration {
    int32_t flag;
    int part_axis, part_count;
    int axes[3]; /* of the field's components; -1 for one that there is not */
    double weight;
} iteration;

static bool is_smoothed(const iteration *self, int axis)
{
    return axis == self->axes[0] || axis == self->axes[1] || axis == self->axes[2];
}

/* The place of each axis in the kernel's views: the field's at z, y and x, and the others in order
 * at those that are left. */
static void find_places(const iteration *self, int *places)
{
    for (int a = VXM_Y, spare = VXM_Y; a >= 0; a--) {
        while (spare >= VXM_Z && self->axes[spare - VXM_Z] >= 0)
            spare--;
        places[a] = a == self->axes[0] ? VXM_Z : a == self->axes[1] ? VXM_Y : spare--;
    }
    places[VXM_X] = VXM_X;
}

static void describe_parts(const vxm_call *call, int64_t index, vxm_chambolle *a)
{
    const vxm_node *node = call->node;
    const iteration *self = node->table;
    const int axis = self->part_axis;
    const int64_t length = node->like->image->shape[axis];
    for (int part = 0, number = 0; part < VXM_TV_PARTS; part++) {
        const bool is_there = part == VXM_TV_IMAGE || self->axes[part - VXM_TV_FIELD] >= 0;
        const int64_t at = number * length + index, within = at - call->first[axis];
        a->in_parts[part] = is_there && at < node->in.shape[axis]
                                ? number * length * call->in.layout.stride[axis]
                                : -1;
        a->out_parts[part] = is_there && within >= 0 && within < call->out[0].count[axis]
                                 ? within * call->out[0].layout.stride[axis]
                                 : -1;
        number += is_there;
    }
}

static vxm_status iterate(const vxm_call *call, vxm_error *error)
{
    const vxm_node *node = call->node;
    const iteration *self = node->table;
    const double step = 0.5 / (self->part_count - 1);
    const int64_t length = node->like->image->shape[self->part_axis];
    vxm_chambolle a = {.in.offset = call->in.layout.offset,
                       .out.offset = call->out[0].layout.offset,
                       .flag = call->table_offset,
                       .step = step,
                       .step_by_weight = step / self->weight,
                       .first_with_before = {INT32_MAX, INT32_MAX, INT32_MAX},
                       .finishes = node->out.shape[self->part_axis] == length};
    int places[VXM_AXES];
    int64_t count[VXM_AXES];
    find_places(self, places);
    for (int axis = 0; axis < VXM_AXES; axis++) {
        const int place = places[axis];
        const int64_t first = call->first[axis];
        count[place] = axis == self->part_axis ? 1 : call->out[0].count[axis];
        a.in.stride[place] = call->in.layout.stride[axis];
        a.out.stride[place] = call->out[0].layout.stride[axis];
        if (!is_smoothed(self, axis))
            continue;
        a.in.offset += (first - call->window[axis].range_start[0]) * a.in.stride[place];
        a.first_with_before[place - VXM_Z] = first == 0;
        a.end_with_after[place - VXM_Z] =
            (int32_t)vxm_min(node->in.shape[axis] - 1 - first, count[place]);
    }
    for (int64_t index = 0; index < length; index++) {
        describe_parts(call, index, &a);
        VXM_TRY(VXM_SIMD_PICK(vxm_iterate_chambolle, call->site.isa, node->bits)(call, &a, count,
                                                                                 error));
        a.in.offset += call->in.layout.stride[self->part_axis];
    }
    return VXM_OK;
}

static vxm_status describe(const vxm_value *image, const vxm_argument *values, iteration *made,
                           vxm_error *error)
{
    vxm_volume_axes volume;
    VXM_TRY(vxm_find_volume_axes(image, &values[OVER], &volume, error));
    const bool has_x = volume.axes[volume.count - 1] == VXM_X;
    if (volume.count - has_x > 2)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "over=%s: three axes must include x",
                        values[OVER].text);
    *made = (iteration){.part_axis = VXM_P,
                        .part_count = 1 + volume.count,
                        .axes = {-1, -1, has_x ? VXM_X : -1},
                        .weight = values[WEIGHT].numbers[0]};
    for (int i = 0; i < volume.count - has_x; i++)
        made->axes[i + 2 - (volume.count - has_x)] = volume.axes[i];
    for (int a = VXM_T; a < VXM_Z; a++)
        if (!is_smoothed(made, a) && image->image->shape[a] < image->image->shape[made->part_axis])
            made->part_axis = a;
    return VXM_OK;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    static const vxm_operator iterating = {.run = {iterate, iterate}};
    iteration each;
    VXM_TRY(describe(*image, values, &each, error));
    const vxm_type type = vxm_computed_type((*image)->image->type);
    if ((*image)->image->type != type)
        VXM_TRY(vxm_convert(image, type, error));
    const vxm_value *data = *image;
    const int axis = each.part_axis, count = (int)values[ITERATIONS].numbers[0];
    for (int i = 1; i <= count; i++) {
        vxm_node *node;
        VXM_TRY(vxm_add_node(&iterating, image, &node, error));
        VXM_TRY(vxm_node_table(node, sizeof each, error));
        *(iteration *)node->table = each;
        for (int a = 0; a < VXM_AXES; a++)
            if (is_smoothed(&each, a))
                node->footprint[a] =
                    (vxm_footprint){.origin = -1, .step = 1, .width = 3, .border = VXM_NEAREST};
        node->footprint[axis] = vxm_whole_axis(node->in.shape[axis]);
        node->grain[axis] = node->out.shape[axis] =
            data->image->shape[axis] * (i < count ? each.part_count : 1);
        node->like = data;
        node->bits = type == VXM_FLOAT64 ? 64 : 32;
        node->operations = 80 * (double)data->image->shape[axis] / (double)node->in.shape[axis];
        if (i == 1)
            node->refusal = "the image holds a NaN, an infinity or a value beyond 1e18, which "
                            "would spoil all around it: put fill-nan before this step";
    }
    return VXM_OK;
}

const vxm_step vxm_step_denoise_tv = {
    .name = "denoise-tv",
    .summary = "Smooth noise and keep edges, by total variation",
    .help = "Chambolle's algorithm, in three dimensions on a volume, as "
            "skimage.restoration.denoise_tv_chambolle with eps=0 on the values as they are. The "
            "result is float32, or float64 for float64 data. A NaN is refused.",
    .example = "denoise-tv 20 iterations=10",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
