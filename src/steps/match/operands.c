#include "steps/match/operands.h"

#include <string.h>

vxm_status vxm_signal_axis(const vxm_value *image, const vxm_argument *value, int *axis,
                           vxm_error *error)
{
    const vxm_image *in = image->image;
    const bool has_time = memchr(in->letter, 't', VXM_AXES) != NULL;
    if (!value->text && !has_time && vxm_facts_of(image)->is_medical)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the scan, %s, has no t axis: join its files with --join t, or give axis=",
                        vxm_image_string(in).text);
    if (value->text || has_time || in->ndim > 2 || !in->ndim)
        return vxm_image_axis(in,
                              (char)(value->text ? value->choice
                                     : has_time  ? 't'
                                                 : 'z'),
                              axis, error);
    *axis = in->order[in->ndim - 1];
    return VXM_OK;
}

vxm_status vxm_find_echo_axis(const vxm_value *scan, const vxm_argument *given, int *axis,
                              vxm_error *error)
{
    /* A scan has fewer echoes than columns, so such a t is the x of an array from nibabel. */
    const vxm_image *in = scan->image;
    const bool is_doubtful =
        !given->text || (given->choice == 't' && in->shape[in->order[0]] > in->shape[VXM_X]);
    if (vxm_facts_of(scan)->axes_are_guessed && is_doubtful)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the array does not say which axis has the echoes: name its axes "
                        "(nibabel's are xyzt), or give axis=x for the last");
    return vxm_signal_axis(scan, given, axis, error);
}

/* The positions of the axes that are longer than 1. */
static int long_axes(const vxm_image_info *info, int *positions)
{
    int count = 0;
    for (int a = 0; a < info->ndim; a++)
        if (info->shape[a] > 1)
            positions[count++] = a;
    return count;
}

/* Puts each of the operand's long axes at one of the six, and the others at those that are left. */
static vxm_status add_operand(vxm_node *node, vxm_value *value, const int *positions,
                              const int *axes, int count, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(value);
    vxm_image image = {.type = info.type, .shape = {1, 1, 1, 1, 1, 1}, .ndim = info.ndim};
    for (int i = 0; i < count; i++) {
        image.order[positions[i]] = axes[i];
        image.shape[axes[i]] = info.shape[positions[i]];
        image.letter[axes[i]] = info.axes[positions[i]];
    }
    for (int a = 0, spare = 0; a < info.ndim; a++) {
        if (info.shape[a] > 1)
            continue;
        while (image.letter[spare])
            spare++;
        image.order[a] = spare;
        image.letter[spare] = info.axes[a];
    }
    return vxm_add_operand(node, value, &image, error);
}

vxm_status vxm_add_list(vxm_node *node, const vxm_argument *value, const char *name,
                        int64_t entries, int64_t length, vxm_error *error)
{
    if (!value->image)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s must be a file or an array, not the number %s", name, value->text);
    const vxm_image_info list = vxm_info_of(value->image), *info = &list;
    int positions[VXM_MAX_AXES];
    const int count = long_axes(info, positions), rows = count - (length > 1);
    const int64_t found = rows == 1 ? info->shape[positions[0]] : 1;
    const bool suits =
        rows >= 0 && rows <= 1 && (length == 1 || info->shape[positions[rows]] == length);
    if (entries && (!suits || found != entries))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, but %lld keys are needed: give one list of that many", name,
                        value->text, vxm_shape_string(info).text, (long long)entries);
    if (!suits)
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT, "%s %s is %s, but the signals in %s have %lld samples: %s",
            name, value->text, vxm_shape_string(info).text, vxm_image_string(&node->in).text,
            (long long)length,
            count == 2 && info->shape[positions[0]] == length
                ? "transpose it, so that each row is an entry"
            : count > 2 ? "reshape it to two axes, with a row for each entry"
                        : "give a row of that length for each entry, or choose another axis");
    VXM_TRY(add_operand(node, value->image, positions, (const int[]){rows ? VXM_Y : VXM_X, VXM_X},
                        count, error));
    for (int a = 0; a < VXM_AXES; a++)
        node->operands[node->operand_count - 1].access[a] = VXM_WHOLE;
    return VXM_OK;
}

/* Whether the operand's long axes have the names of the result's. Otherwise they count by their
 * places. */
static bool goes_by_name(const vxm_argument *value, const int *positions, int count,
                         const vxm_image_info *result)
{
    const vxm_image_info map = vxm_info_of(value->image);
    bool named = !vxm_facts_of(value->image)->axes_are_guessed;
    for (int i = 0; i < count; i++)
        named &= vxm_length_along(result, map.axes[positions[i]]) > 1;
    return named;
}

vxm_status vxm_add_map(vxm_node *node, const vxm_argument *value, const char *name,
                       vxm_error *error)
{
    const vxm_image_info map = vxm_info_of(value->image), result = vxm_image_to_info(&node->out);
    int positions[VXM_MAX_AXES], ours[VXM_MAX_AXES], axes[VXM_MAX_AXES];
    const int count = long_axes(&map, positions);
    const bool by_name = goes_by_name(value, positions, count, &result);
    bool suits = count == long_axes(&result, ours);
    for (int i = 0; i < count && suits; i++) {
        axes[i] =
            node->out.order[by_name ? vxm_axis_position(&result, map.axes[positions[i]]) : ours[i]];
        suits = node->out.shape[axes[i]] == map.shape[positions[i]];
    }
    if (!suits)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s is %s, but the data without its %c axis is %s: give one value for "
                        "each of those voxels, in that order",
                        name, value->text, vxm_shape_string(&map).text,
                        node->in.letter[node->reduction.axis], vxm_shape_string(&result).text);
    return add_operand(node, value->image, positions, axes, count, error);
}
