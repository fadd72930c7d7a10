#include "steps/axes.h"

#include <string.h>

#include "graph/broadcast.h"

static vxm_image with_usual_places(const vxm_image *image, bool as_frames)
{
    const vxm_image_info info = vxm_image_to_info(image);
    const vxm_image usual = vxm_image_from_info(&info);
    if (!as_frames || usual.letter[VXM_Z] != 'z' || (usual.letter[VXM_Y] && usual.letter[VXM_X]))
        return usual;
    return vxm_image_moved(&usual, usual.letter[VXM_Y]
                                       ? (const int[]){VXM_P, VXM_T, VXM_C, VXM_Y, VXM_X, VXM_Z}
                                       : (const int[]){VXM_P, VXM_T, VXM_C, VXM_Y, VXM_Z, VXM_X});
}

static vxm_status build_move(vxm_value **image, const vxm_argument *as_frames, vxm_error *error)
{
    const vxm_image wanted = with_usual_places((*image)->image, as_frames->choice);
    VXM_TRY(vxm_add_move(image, &wanted, error));
    (*image)->node->revision = 1;
    return VXM_OK;
}

vxm_status vxm_place_axes(vxm_value **image, bool as_frames, vxm_error *error)
{
    /* As a step, so that two branches share the node, and then the steps behind it too. */
    static const vxm_parameter parameter = {.name = "as-frames", .kind = VXM_FLAG};
    static const vxm_step move = {
        .name = "move axes", .parameters = &parameter, .parameter_count = 1, .build = build_move};
    const vxm_image wanted = with_usual_places((*image)->image, as_frames);
    if (!memcmp((*image)->image->letter, wanted.letter, sizeof wanted.letter))
        return VXM_OK;
    return vxm_apply(&move, image, &(vxm_argument){.choice = as_frames}, error);
}

static const int time_and_stack_swapped[] = {VXM_P, VXM_Z, VXM_C, VXM_T, VXM_Y, VXM_X};

/* Puts each of the operand's axes where the image has the axis of the same name. */
static vxm_image align_by_name(const vxm_image_info *info, const vxm_image *image)
{
    const vxm_image operand = vxm_image_from_info(info);
    return operand.letter[VXM_Z] == 't' && image->letter[VXM_T]
               ? vxm_image_moved(&operand, time_and_stack_swapped)
               : operand;
}

bool vxm_align_operand(const vxm_value *value, const vxm_value *data, vxm_image *operand)
{
    const vxm_image_info theirs = vxm_info_of(value), *info = &theirs;
    const vxm_image *image = data->image;
    *operand = align_by_name(info, image);
    bool lines_up = true;
    for (int a = 0; a < VXM_AXES; a++)
        lines_up &= operand->shape[a] == image->shape[a] || operand->shape[a] == 1;
    if (lines_up || vxm_source_of(value) == vxm_source_of(data))
        return lines_up;
    /* Two files of one shape may still name their axes differently. */
    const vxm_image_info ours = vxm_image_to_info(image);
    *operand = *image;
    operand->type = info->type;
    return info->ndim == ours.ndim &&
           memcmp(info->shape, ours.shape, (size_t)ours.ndim * sizeof ours.shape[0]) == 0;
}

vxm_status vxm_broadcast_to(vxm_value **image, const vxm_value *other, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(other);
    vxm_image in = *(*image)->image, theirs;
    if (vxm_align_operand(other, *image, &theirs))
        return VXM_OK;
    /* The image's t gives up the stack axis to a z that comes with another t. */
    const bool moves = in.letter[VXM_Z] == 't' && vxm_image_from_info(&info).letter[VXM_T];
    if (moves)
        in = vxm_image_moved(&in, time_and_stack_swapped);
    theirs = align_by_name(&info, &in);
    for (int a = 0; a < VXM_AXES; a++)
        if (in.shape[a] > 1 && theirs.shape[a] > 1 && in.shape[a] != theirs.shape[a])
            return VXM_OK;
    if (moves)
        VXM_TRY(vxm_add_move(image, &in, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_broadcast_operator, image, &node, error));
    node->name = "broadcast";
    node->table = (void *)other;
    vxm_image *out = &node->out;
    /* Spacings in two units cannot stand side by side. */
    const bool shares_unit = !*out->unit || !strcmp(out->unit, theirs.unit);
    if (shares_unit)
        memcpy(out->unit, theirs.unit, sizeof out->unit);
    for (int a = 0; a < VXM_AXES; a++) {
        if (theirs.shape[a] <= in.shape[a])
            continue;
        if (!out->letter[a])
            vxm_image_add_axis(out, a, theirs.letter[a], 1);
        out->shape[a] = theirs.shape[a];
        out->spacing[a] = shares_unit || theirs.letter[a] == 't' ? theirs.spacing[a] : 0;
        node->footprint[a] = vxm_whole_axis(1);
    }
    if (!memcmp(out->shape, other->image->shape, sizeof out->shape) &&
        !memcmp(out->letter, other->image->letter, sizeof out->letter))
        node->like = other;
    return VXM_OK;
}

vxm_status vxm_check_guessed_axes(const vxm_value *value, const char *user, vxm_error *error)
{
    enum { SMALLEST_PICTURE = 16 };
    const vxm_image_info source = vxm_info_of(vxm_source_of(value)), *info = &source;
    const int last = info->ndim - 1;
    if (!vxm_facts_of(value)->axes_are_guessed || last < 2 || info->shape[last] < 3 ||
        info->shape[last] > 4 ||
        vxm_min(info->shape[last - 1], info->shape[last - 2]) < SMALLEST_PICTURE)
        return VXM_OK;
    static const char *const with_colours[] = {"yxc", "zyxc", "tzyxc", "ptzyxc"};
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s needs the names of the axes, but the input, %s, has none, and its last may "
                    "be colours: give --axes %s (in Python, axes=) if so, or else --axes %s",
                    user, vxm_shape_string(info).text, with_colours[last - 2], info->axes);
}
