#include "steps/step.h"

static const vxm_parameter parameters[] = {
    {.name = "floor",
     .kind = VXM_NUMBER,
     .highest = 1e30,
     .default_text = "1e-6",
     .bare = true,
     .help = "Lower values count as this, so that the result is finite unless this is 0."},
};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    const double floor = values[0].numbers[0], highest = 0 - log(floor);
    const bool narrow = node->in.type != VXM_FLOAT64;
    node->out.type = vxm_computed_type(node->in.type);
    node->bits = vxm_fits_float32(node->in.type) ? 32 : 64;
    node->operations += 30;
    node->program[node->op_count++] = (vxm_op){.code = VXM_OP_NEGLOG,
                                               .a = floor,
                                               .b = narrow ? (float)highest : highest,
                                               .operand = -1,
                                               .narrow = narrow};
    return VXM_OK;
}

const vxm_step vxm_step_neglog = {
    .name = "neglog",
    .summary = "Take the negative natural logarithm",
    .help = "-ln(max(value, floor)), which turns transmission into attenuation. NaN stays NaN. The "
            "result is float32, or float64 for float64 data.",
    .example = "neglog",
    VXM_PARAMETERS(parameters),
    .build = build,
};
