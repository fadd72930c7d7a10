#include "steps/step.h"

enum { MIN, MAX };

static const vxm_parameter parameters[] = {
    [MIN] = {.name = "min",
             .kind = VXM_NUMBER,
             .lowest = -INFINITY,
             .highest = INFINITY,
             .bare = true,
             .help = "The lowest value to keep."},
    [MAX] = {.name = "max",
             .kind = VXM_NUMBER,
             .lowest = -INFINITY,
             .highest = INFINITY,
             .help = "The highest value to keep."},
};

static vxm_status check(const vxm_argument *values, vxm_error *error)
{
    if (!values[MIN].text && !values[MAX].text)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "give min, max or both, as in 'clip 0 max=255'");
    if (values[MIN].text && values[MAX].text && values[MIN].numbers[0] > values[MAX].numbers[0])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "min %s is above max %s: swap them",
                        values[MIN].text, values[MAX].text);
    return VXM_OK;
}

static double bound_of_type(double bound, vxm_type type, double (*to_integer)(double))
{
    if (type >= VXM_FLOAT32)
        return type == VXM_FLOAT32 ? (float)bound : bound;
    double lowest, highest;
    vxm_type_range(type, &lowest, &highest);
    /* Adding 0 removes a -0, which no integer is. */
    return fmin(fmax(to_integer(bound), lowest), highest) + 0.0;
}

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    const vxm_type type = node->in.type;
    const vxm_op op = {
        .code = VXM_OP_CLAMP,
        .a = bound_of_type(values[MIN].text ? values[MIN].numbers[0] : -INFINITY, type, ceil),
        .b = bound_of_type(values[MAX].text ? values[MAX].numbers[0] : INFINITY, type, floor),
        .operand = -1};
    if (op.a > op.b)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "no %s lies between %s and %s: put 'convert float32' first",
                        vxm_type_name(type), values[MIN].text, values[MAX].text);
    node->bits = vxm_fits_float32(type) ? 32 : 64;
    node->program[node->op_count++] = op;
    return VXM_OK;
}

const vxm_step vxm_step_clip = {
    .name = "clip",
    .summary = "Limit the values to a range",
    .help = "Either bound may be left out. The type is kept, and NaN stays NaN. For integer data "
            "the bounds move inwards to whole numbers.",
    .example = "clip 0 max=4095",
    VXM_PARAMETERS(parameters),
    .check = check,
    .build = build,
    .keeps_scale = vxm_always,
};
