#include "steps/volumes.h"

#include <ctype.h>
#include <string.h>

#include "io/meta/placement.h"
#include "steps/axes.h"

const char *const vxm_connectivity_names[] = {
    [VXM_FACE] = "face", [VXM_EDGE] = "edge", [VXM_FULL] = "full", NULL};

/* How far the sides of a voxel may differ for it to count as a cube. */
#define CUBE_TOLERANCE 0.01

static vxm_status check_over(const vxm_image *image, const char *text, vxm_error *error)
{
    if (text[strspn(text, "tzyxTZYX,")] || !text[strspn(text, ",")])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "over must be some of the letters t, z, y and x, not '%s'", text);
    for (const char *at = text; *at; at++)
        if (*at != ',' && !memchr(image->letter, tolower((unsigned char)*at), VXM_AXES))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "over=%s: the image, %s, has no %c axis: leave that out, or name the "
                            "axes with --axes",
                            text, vxm_image_string(image).text, tolower((unsigned char)*at));
    return VXM_OK;
}

static bool is_usual_axis(const vxm_value *value, int axis)
{
    const unsigned meaning = vxm_meaning_of(value);
    const char letter = value->image->letter[axis];
    return letter == 't' ? (meaning & VXM_JOINS_TIME) != 0
           : letter == 'z'
               ? value->image->shape[axis] > 1 && !(meaning & (VXM_IS_PER_FRAME | VXM_JOINS_TIME))
               : letter == 'y' || letter == 'x';
}

vxm_status vxm_find_volume_axes(const vxm_value *value, const vxm_argument *over,
                                vxm_volume_axes *volume, vxm_error *error)
{
    const char *text = over ? over->text : NULL;
    if (text)
        VXM_TRY(check_over(value->image, text, error));
    *volume = (vxm_volume_axes){.count = 0};
    for (int a = 0; a < VXM_AXES; a++) {
        const char letter = value->image->letter[a];
        if (!letter || !(text ? strchr(text, letter) || strchr(text, toupper(letter))
                              : is_usual_axis(value, a)))
            continue;
        if (volume->count == 3)
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "an object extends along at most three axes: give over=zyx or over=tyx");
        volume->axes[volume->count++] = a;
    }
    if (!volume->count)
        *volume = (vxm_volume_axes){1, {VXM_X}};
    return VXM_OK;
}

bool vxm_is_volume_axis(const vxm_volume_axes *volume, int axis)
{
    for (int i = 0; i < volume->count; i++)
        if (volume->axes[i] == axis)
            return true;
    return false;
}

vxm_status vxm_find_label_axes(const vxm_value *value, const vxm_argument *over,
                               vxm_volume_axes *volume, vxm_error *error)
{
    VXM_TRY(vxm_find_volume_axes(value, over, volume, error));
    for (int a = VXM_Y; a < VXM_AXES; a++)
        if (value->image->letter[a] && !vxm_is_volume_axis(volume, a))
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                            "over=%s leaves out %c, but labels are numbered within whole frames: "
                            "give over=yx, zyx or tyx",
                            over->text, value->image->letter[a]);
    return VXM_OK;
}

unsigned vxm_labels_over(const vxm_image *image, const vxm_volume_axes *volume)
{
    const bool parts_z = image->letter[VXM_Z] == 'z' && image->shape[VXM_Z] > 1 &&
                         !vxm_is_volume_axis(volume, VXM_Z);
    return VXM_IS_LABELS | (parts_z ? VXM_IS_PER_FRAME : 0) |
           (image->letter[volume->axes[0]] == 't' ? VXM_JOINS_TIME : 0);
}

vxm_status vxm_take_whole_volumes(vxm_node *node, const vxm_volume_axes *volume,
                                  const vxm_sweeps *sweeps, vxm_error *error)
{
    for (int i = 0; i < volume->count; i++) {
        const int axis = volume->axes[i];
        node->footprint[axis] = vxm_whole_axis(node->in.shape[axis]);
        for (int n = 0; n < node->operand_count; n++)
            node->operands[n].access[axis] = VXM_WHOLE;
    }
    if (volume->count == 1)
        return VXM_OK;
    vxm_sweeps *copy = vxm_graph_allocate(node->graph, sizeof *copy);
    if (!copy)
        return VXM_FAIL_MEMORY(error);
    *copy = *sweeps;
    copy->is_inner &=
        volume->count == 3 && node->in.shape[volume->axes[1]] > node->in.shape[volume->axes[0]];
    copy->axis = volume->axes[copy->is_inner];
    node->sweeps = copy;
    return VXM_OK;
}

void vxm_put_volume_last(const vxm_volume_axes *volume, const int64_t *numbers, int64_t *moved)
{
    for (int a = 0; a < VXM_AXES; a++)
        if (!vxm_is_volume_axis(volume, a))
            *moved++ = numbers[a];
    for (int i = 0; i < volume->count; i++)
        *moved++ = numbers[volume->axes[i]];
}

vxm_view vxm_with_volume_last(const vxm_volume_axes *volume, vxm_view view)
{
    vxm_view moved = view;
    vxm_put_volume_last(volume, view.count, moved.count);
    vxm_put_volume_last(volume, view.layout.stride, moved.layout.stride);
    return moved;
}

vxm_view vxm_wanted_part(const vxm_call *call, const vxm_volume_axes *volume, int64_t *first)
{
    int64_t within[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        within[a] = vxm_is_volume_axis(volume, a) ? call->first[a] : 0;
    vxm_put_volume_last(volume, within, first);
    return vxm_with_volume_last(volume, call->out[0]);
}

int vxm_volume_slot(const vxm_volume_axes *volume, int position)
{
    return position + 1 == volume->count ? 2 : position;
}

void vxm_volume_shape(const vxm_volume_axes *volume, const int64_t *count, int64_t *shape)
{
    shape[0] = shape[1] = 1;
    for (int i = 0; i < volume->count; i++)
        shape[vxm_volume_slot(volume, i)] = count[volume->axes[i]];
}

vxm_status vxm_find_voxel_size(const vxm_value *value, const vxm_volume_axes *volume,
                               bool *is_known, vxm_error *error)
{
    const vxm_image *image = value->image;
    int known = 0;
    char missing = 0;
    for (int i = 0; i < volume->count; i++) {
        const int axis = volume->axes[i];
        if (image->letter[axis] != 't' && image->spacing[axis] > 0)
            known++;
        else
            missing = image->letter[axis];
    }
    *is_known = known == volume->count;
    if (*is_known || !known)
        return VXM_OK;
    if (missing == 't')
        return vxm_warn_of_step(value, error, "objects extend along t, so the result is in voxels");
    return vxm_warn_of_step(value, error,
                            "the image has no voxel size along %c, so the result is in voxels: set "
                            "one with --spacing",
                            missing);
}

vxm_status vxm_convert_length_unit(const vxm_image *image, const vxm_volume_axes *volume,
                                   const char *name, const char *text, const char *unit,
                                   double *ratio, vxm_error *error)
{
    *ratio = vxm_length_ratio(unit, image->unit);
    for (const int *axis = volume->axes; axis < volume->axes + volume->count; axis++)
        if (!(*ratio > 0 && image->spacing[*axis] > 0) || image->letter[*axis] == 't')
            return VXM_FAIL(
                error, VXM_ERROR_ARGUMENT,
                "%s %s: the image has no voxel size with a unit of length along %c: set "
                "one with --spacing, or give it in voxels",
                name, text, image->letter[*axis]);
    return VXM_OK;
}

vxm_status vxm_spread_over_volume(const vxm_value *value, const vxm_volume_axes *volume,
                                  const vxm_argument *size, double *zyx, vxm_error *error)
{
    const vxm_image *image = value->image;
    vxm_spread_numbers(image, size, 0, zyx);
    double shortest = INFINITY, longest = 0;
    for (int a = VXM_Z; a < VXM_AXES; a++) {
        if (!vxm_is_volume_axis(volume, a) || !image->letter[a]) {
            zyx[a - VXM_Z] = 0;
        } else if (size->count == 1 && image->letter[a] != 't') {
            zyx[a - VXM_Z] = size->numbers[0];
            shortest = fmin(shortest, image->spacing[a]);
            longest = fmax(longest, image->spacing[a]);
        }
    }
    if (!(shortest > 0 && longest > (1 + CUBE_TOLERANCE) * shortest && size->numbers[0] > 0 &&
          size->text))
        return VXM_OK;
    return vxm_warn_of_step(
        value, error,
        "%s is in voxels along each axis, but their sides range from %.4g to %.4g %s: "
        "give a length with its unit",
        size->text, shortest, longest, image->unit);
}

vxm_status vxm_check_same_grid(const vxm_value *other, const char *name, const vxm_value *data,
                               const vxm_volume_axes *volume, vxm_image *laid_out, vxm_error *error)
{
    bool fits = vxm_align_operand(other, data, laid_out);
    for (int i = 0; i < volume->count; i++)
        fits &= laid_out->shape[volume->axes[i]] == data->image->shape[volume->axes[i]];
    if (fits)
        return VXM_OK;
    return VXM_FAIL(
        error, VXM_ERROR_ARGUMENT,
        "%s lies on another grid: it is %s, but the image is %s: crop or bin both alike", name,
        vxm_image_string(other->image).text, vxm_image_string(data->image).text);
}

/* Where a value lies along one axis: in its unit, or else in the voxels of its source. */
typedef struct extent {
    int64_t length;
    double origin, voxel;
    bool is_stated, is_reversed, has_form;
} extent;

static vxm_status find_extent(const vxm_value *value, char letter, extent *found, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(value);
    const int a = vxm_axis_position(&info, letter), i = vxm_spatial_number(letter);
    *found = (extent){.length = 1};
    if (a < 0)
        return VXM_OK;
    vxm_metadata metadata;
    const vxm_status status = vxm_metadata_of(value, &metadata, error);
    if (status == VXM_OK)
        *found =
            (extent){info.shape[a],
                     metadata.origin[i],
                     info.spacing[a] > 0 ? info.spacing[a] : metadata.steps[i],
                     metadata.has_origin && !metadata.origin_is_assumed,
                     vxm_grid_of(value, vxm_source_axis(value, value->image->order[a])).step < 0,
                     vxm_best_form(&metadata) != NULL};
    vxm_metadata_clear(&metadata);
    return status;
}

/* Whether a file with an origin could be a crop of one without. */
static bool is_cut_from(const extent *part, const extent *whole)
{
    const double first = part->origin / part->voxel;
    return part->is_stated && !whole->is_stated && first >= 0 &&
           first + (double)part->length < (double)whole->length + 0.5;
}

static vxm_status check_place_along(char letter, const vxm_value *other, const char *name,
                                    const vxm_value *data, vxm_error *error)
{
    extent ours, theirs, our_whole, their_whole;
    VXM_TRY(find_extent(data, letter, &ours, error));
    VXM_TRY(find_extent(other, letter, &theirs, error));
    VXM_TRY(find_extent(vxm_whole_of(data), letter, &our_whole, error));
    VXM_TRY(find_extent(vxm_whole_of(other), letter, &their_whole, error));
    if (ours.length == 1 || ours.length != theirs.length || our_whole.length == 1 ||
        their_whole.length == 1)
        return VXM_OK;
    const bool is_one = vxm_whole_of(data) == vxm_whole_of(other);
    /* Two affines were compared when the operand was bound. */
    if (!is_one && (ours.is_reversed || theirs.is_reversed || (ours.has_form && theirs.has_form)))
        return VXM_OK;
    const bool is_known = is_one || (ours.is_stated && theirs.is_stated);
    if (!is_known && our_whole.length == their_whole.length) {
        ours.origin -= our_whole.origin;
        theirs.origin -= their_whole.origin;
    } else if (!is_known && !is_cut_from(&our_whole, &their_whole) &&
               !is_cut_from(&their_whole, &our_whole)) {
        return VXM_OK;
    }
    /* Either may have a wrong voxel size or none, so it is enough to agree in voxels or in length.
     * Half a voxel lets a bin pair with a crop of the same step. */
    const double ratio = vxm_length_ratio(other->image->unit, data->image->unit),
                 by_length = (theirs.origin * (ratio > 0 ? ratio : 1) - ours.origin) / ours.voxel,
                 shift = theirs.origin / theirs.voxel - ours.origin / ours.voxel;
    if (is_one &&
        (ours.is_reversed != theirs.is_reversed || fabs(theirs.voxel / ours.voxel - 1) > 1e-6))
        return VXM_FAIL(
            error, VXM_ERROR_ARGUMENT,
            "%s lies on another grid: it has another step along %c: crop or bin both alike", name,
            letter);
    if (!(fabs(shift) > 0.5 && fabs(by_length) > 0.5))
        return VXM_OK;
    /* Once --spacing has changed one of them, its origin mixes both voxel sizes. */
    if (!is_known || fabs(theirs.voxel * (ratio > 0 ? ratio : 1) / ours.voxel - 1) > 1e-3)
        return vxm_warn_of_step(
            data, error,
            "%s seems to be shifted by %.4g voxels along %c: check that both are cropped alike",
            name, shift, letter);
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s lies on another grid: it is shifted by %.4g voxels along %c: crop both "
                    "alike, or save it as .npy to pair the voxels as stored",
                    name, shift, letter);
}

vxm_status vxm_check_same_place(const vxm_value *other, const char *name, const vxm_value *data,
                                vxm_error *error)
{
    for (const char *letter = "zyx"; *letter; letter++)
        VXM_TRY(check_place_along(*letter, other, name, data, error));
    return VXM_OK;
}
