#include "graph/image.h"

#include <string.h>

static const char letters[] = "ptczyx";

static int axis_of_letter(char letter, bool time_stacks)
{
    return letter == 't' && time_stacks ? VXM_Z : (int)(strchr(letters, letter) - letters);
}

vxm_image vxm_image_from_info(const vxm_image_info *info)
{
    vxm_image image = {.type = info->type, .shape = {1, 1, 1, 1, 1, 1}, .ndim = info->ndim};
    const bool time_stacks = vxm_axis_position(info, 'z') < 0;
    for (int a = 0; a < info->ndim; a++) {
        const int axis = axis_of_letter(info->axes[a], time_stacks);
        image.order[a] = axis;
        image.letter[axis] = info->axes[a];
        image.shape[axis] = info->shape[a];
        image.spacing[axis] = info->spacing[a];
    }
    memcpy(image.unit, info->unit, sizeof image.unit);
    return image;
}

vxm_image_info vxm_image_to_info(const vxm_image *image)
{
    vxm_image_info info = {.size = sizeof info, .type = image->type, .ndim = image->ndim};
    for (int a = 0; a < image->ndim; a++) {
        info.axes[a] = image->letter[image->order[a]];
        info.shape[a] = image->shape[image->order[a]];
        info.spacing[a] = image->spacing[image->order[a]];
    }
    memcpy(info.unit, image->unit, sizeof info.unit);
    return info;
}

vxm_string vxm_image_string(const vxm_image *image)
{
    const vxm_image_info info = vxm_image_to_info(image);
    return vxm_shape_string(&info);
}

vxm_status vxm_image_axis(const vxm_image *image, char letter, int *axis, vxm_error *error)
{
    *axis = axis_of_letter(letter, image->letter[VXM_Z] == 't');
    if (image->letter[*axis])
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the image, %s, has no %s%c axis%s",
                    vxm_image_string(image).text, *axis == VXM_Z ? "t or " : "", letter,
                    image->ndim > 2 ? " (--axes renames them)" : "");
}

void vxm_image_drop_axis(vxm_image *image, int axis)
{
    int kept = 0;
    for (int a = 0; a < image->ndim; a++)
        if (image->order[a] != axis)
            image->order[kept++] = image->order[a];
    image->ndim = kept;
    image->shape[axis] = 1;
    image->spacing[axis] = 0;
    image->letter[axis] = 0;
}

void vxm_image_add_axis(vxm_image *image, int axis, char letter, int64_t length)
{
    int at = 0;
    while (at < image->ndim &&
           strchr(letters, image->letter[image->order[at]]) < strchr(letters, letter))
        at++;
    memmove(image->order + at + 1, image->order + at,
            (size_t)(image->ndim++ - at) * sizeof *image->order);
    image->order[at] = axis;
    image->letter[axis] = letter;
    image->shape[axis] = length;
}

vxm_image vxm_image_moved(const vxm_image *image, const int *to)
{
    vxm_image moved = *image;
    for (int a = 0; a < VXM_AXES; a++) {
        moved.shape[to[a]] = image->shape[a];
        moved.spacing[to[a]] = image->spacing[a];
        moved.letter[to[a]] = image->letter[a];
    }
    for (int a = 0; a < image->ndim; a++)
        moved.order[a] = to[image->order[a]];
    return moved;
}

void vxm_image_frame_axes(const vxm_image *image, int *axes)
{
    axes[0] = axes[1] = -1;
    for (int a = VXM_X, left = 2; a >= VXM_Z && left; a--)
        if (image->letter[a] && image->letter[a] != 't')
            axes[--left] = a;
}

void vxm_type_range(vxm_type type, double *lowest, double *highest)
{
    static const double ranges[][2] = {
        {0, UINT8_MAX},  {INT8_MIN, INT8_MAX},   {0, UINT16_MAX},       {INT16_MIN, INT16_MAX},
        {0, UINT32_MAX}, {INT32_MIN, INT32_MAX}, {-INFINITY, INFINITY}, {-INFINITY, INFINITY}};
    *lowest = ranges[type][0];
    *highest = ranges[type][1];
}
