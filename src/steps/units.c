#include "steps/units.h"

#include <stdio.h>
#include <string.h>

/* Headers hold spacings as float32 or as fractions, so 2.4 mm may come to 2.9999999 voxels. */
static const double stored_precision = 1e-6;
/* How far the sides of a pixel may differ for it to count as square. */
static const double squareness = 1e-3;

static double rounded(double voxels, vxm_length rounding)
{
    if (fabs(voxels - round(voxels)) <= stored_precision * fabs(voxels))
        voxels = round(voxels);
    if (rounding == VXM_ODD_LENGTH)
        return 2 * floor(voxels / 2) + 1;
    return rounding == VXM_WHOLE_LENGTH ? fmax(1, round(voxels * (1 + stored_precision))) : voxels;
}

static bool is_space(const vxm_image *image, int axis)
{
    return vxm_spatial_number(image->letter[axis]) >= 0;
}

static vxm_status warn_if_implied(const char *step, const vxm_value *value, int axis,
                                  vxm_error *error)
{
    const vxm_source_facts *facts = vxm_facts_of(value);
    const vxm_image *source = vxm_source_of(value)->image;
    const int source_axis = vxm_source_axis(value, axis);
    int a = 0;
    while (a < source->ndim && source->order[a] != source_axis)
        a++;
    /* The file may call its stack axis z or t, whatever the job calls it. */
    if (!facts->metadata->z_spacing_is_implied || a == source->ndim ||
        a != vxm_stack_position(facts->stored) || value->image->shape[axis] == 1)
        return VXM_OK;
    vxm_error warning;
    vxm_set_message(&warning,
                    "%s: %s does not state its z spacing, and %s %s is only its format's default: "
                    "confirm or correct it with --spacing",
                    step, facts->name, vxm_number_string(source->spacing[source_axis]).text,
                    source->unit);
    vxm_strings *warnings = value->node->graph->warnings;
    for (size_t w = 0; w < warnings->count; w++)
        if (!strcmp(warnings->items[w], warning.message))
            return VXM_OK;
    return vxm_strings_add(warnings, error, "%s", warning.message);
}

vxm_status vxm_warn_if_implied(const vxm_value *value, int axis, vxm_error *error)
{
    return warn_if_implied(value->node->graph->step, value, axis, error);
}

/* The length, which is in the argument's unit, in voxels along one of the six axes. */
static vxm_status count_voxels(const vxm_step *step, const char *name, const vxm_argument *value,
                               double length, const vxm_value *input, int axis, double *voxels,
                               vxm_error *error)
{
    const vxm_image *image = input->image;
    const double ratio = vxm_length_ratio(value->unit, image->unit);
    *voxels = 0;
    if (length == 0)
        return VXM_OK;
    if (!is_space(image, axis))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s: the image, %s, has no %c axis to measure that along: give 0 for "
                        "it, or one or two numbers",
                        name, value->text, vxm_image_string(image).text, "zyx"[axis - VXM_Z]);
    /* A single slice needs no thickness. */
    if (image->spacing[axis] == 0 && image->letter[axis] == 'z' && image->shape[axis] == 1)
        return VXM_OK;
    if (!(image->spacing[axis] > 0) || !*image->unit)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s: the image has no voxel size %s %c: set one with --spacing, or give "
                        "the %s in voxels",
                        name, value->text, image->spacing[axis] > 0 ? "with a unit along" : "along",
                        image->letter[axis], name);
    if (ratio == 0)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "%s %s: the image's voxel size is in '%s', which is no known unit of "
                        "length: set it with --spacing, or give the %s in voxels",
                        name, value->text, image->unit, name);
    *voxels = length * ratio / image->spacing[axis];
    return warn_if_implied(step->name, input, axis, error);
}

/* The given lengths along z, y and x. Unlike a plain number, one with a unit is for z too. */
static void spread_lengths(const vxm_argument *value, const vxm_image *image, bool has_one_number,
                           double *zyx)
{
    vxm_spread_numbers(image, value, 0, zyx);
    if (value->count == 3)
        zyx[0] = value->numbers[0];
    else if (value->count == 1 && !has_one_number && is_space(image, VXM_Z))
        zyx[0] = value->numbers[0];
}

/* A parameter of one number is for both axes of a frame, so they must come to the same. */
static vxm_status take_one(const char *name, const vxm_argument *value, const vxm_image *image,
                           double *zyx, vxm_error *error)
{
    int axes[2];
    vxm_image_frame_axes(image, axes);
    const double last = axes[1] < 0 ? 0 : zyx[axes[1] - VXM_Z],
                 first = axes[0] < 0 ? last : zyx[axes[0] - VXM_Z];
    zyx[0] = last;
    if (fabs(first - last) <= squareness * last)
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "%s %s is %g voxels along %c but %g along %c, and the step takes one number "
                    "for both: give it in voxels",
                    name, value->text, first, image->letter[axes[0]], last, image->letter[axes[1]]);
}

/* So that a later message shows what the length came to. */
static vxm_status add_voxels_to_text(vxm_graph *graph, vxm_argument *value, vxm_error *error)
{
    const size_t size = strlen(value->text) + 64;
    char *text = vxm_graph_allocate(graph, (int64_t)size);
    if (!text)
        return VXM_FAIL_MEMORY(error);
    const double *numbers = value->numbers;
    if (value->count == 1)
        snprintf(text, size, "%s (%g voxels)", value->text, numbers[0]);
    else
        snprintf(text, size, "%s (%g x %g x %g voxels)", value->text, numbers[0], numbers[1],
                 numbers[2]);
    value->text = text;
    return VXM_OK;
}

static vxm_status convert(const vxm_step *step, const vxm_parameter *parameter,
                          const vxm_value *input, vxm_argument *value, vxm_error *error)
{
    const bool has_one_number = parameter->kind == VXM_NUMBER || parameter->kind == VXM_INTEGER;
    double zyx[3];
    spread_lengths(value, input->image, has_one_number, zyx);
    for (int w = 0; w < 3; w++)
        VXM_TRY(
            count_voxels(step, parameter->name, value, zyx[w], input, VXM_Z + w, &zyx[w], error));
    if (has_one_number)
        VXM_TRY(take_one(parameter->name, value, input->image, zyx, error));
    value->count = has_one_number ? 1 : 3;
    for (int i = 0; i < value->count; i++)
        value->numbers[i] = rounded(zyx[i], parameter->length);
    *value->unit = '\0';
    VXM_TRY(add_voxels_to_text(input->node->graph, value, error));
    for (int i = 0; i < value->count; i++)
        VXM_TRY(vxm_check_number(parameter, value->text, value->numbers[i], error));
    return VXM_OK;
}

vxm_status vxm_convert_lengths(const vxm_step *step, const vxm_value *image, vxm_argument *values,
                               vxm_error *error)
{
    if (!vxm_has_units(step, values))
        return VXM_OK;
    for (int p = 0; p < step->parameter_count; p++)
        if (*values[p].unit)
            VXM_TRY(convert(step, &step->parameters[p], image, &values[p], error));
    return step->check ? step->check(values, error) : VXM_OK;
}
