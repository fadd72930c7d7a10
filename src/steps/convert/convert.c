#include "steps/step.h"

static const vxm_parameter parameters[] = {
    {.name = "type",
     .kind = VXM_CHOICE,
     .choices = vxm_type_names,
     .required = true,
     .bare = true,
     .help = "The type of the result."},
};

static vxm_status build(vxm_value **image, const vxm_argument *values, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    const vxm_type type = (vxm_type)values[0].choice;
    vxm_op op = {.code = type < VXM_FLOAT32 ? VXM_OP_ROUND : VXM_OP_KEEP,
                 .operand = -1,
                 .narrow = type == VXM_FLOAT32};
    vxm_type_range(type, &op.a, &op.b);
    node->out.type = type;
    node->meaning = vxm_meaning_of(node->input) & ~(unsigned)VXM_IS_COUNTED;
    node->bits = vxm_fits_float32(node->in.type) && vxm_fits_float32(type) ? 32 : 64;
    node->program[node->op_count++] = op;
    return VXM_OK;
}

const vxm_step vxm_step_convert = {
    .name = "convert",
    .summary = "Change the voxel type",
    .help = "Values are never rescaled. Converting to an integer type rounds half to even, "
            "saturates at the ends of the type's range, and turns NaN into 0.",
    .example = "convert uint16",
    VXM_PARAMETERS(parameters),
    .build = build,
    .keeps_scale = vxm_always,
};
