/* add, subtract, multiply and divide. */
#include <float.h>

#include "steps/axes.h"

static const vxm_parameter parameters[] = {
    {.name = "operand",
     .kind = VXM_OPERAND,
     .required = true,
     .bare = true,
     .is_placed = true,
     .help =
         "A number, a file, or the name of a result. Axes pair by name, and either image repeats "
         "along an axis that it lacks or has of length 1. Write ./5 for a file named 5."},
};

static vxm_status add_image(vxm_node *node, const vxm_argument *operand, vxm_error *error)
{
    const vxm_image_info info = vxm_info_of(operand->image);
    vxm_image laid_out;
    if (vxm_align_operand(operand->image, node->input, &laid_out))
        return vxm_add_operand(node, operand->image, &laid_out, error);
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "operand %s is %s but the image is %s: give a number, one frame of that size "
                    "or an image of the same shape",
                    operand->text, vxm_shape_string(&info).text, vxm_image_string(&node->in).text);
}

static vxm_status build(vxm_value **image, const vxm_argument *operand, int code, vxm_error *error)
{
    if (operand->image)
        VXM_TRY(vxm_broadcast_to(image, operand->image, error));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    node->out.type = vxm_computed_type(node->in.type);
    vxm_op op = {.code = code, .operand = -1, .narrow = node->out.type == VXM_FLOAT32};
    bool narrow = vxm_fits_float32(node->in.type);
    if (operand->image) {
        VXM_TRY(add_image(node, operand, error));
        op.operand = 0;
        narrow &= vxm_fits_float32(operand->image->image->type);
    } else {
        const double size = fabs(operand->numbers[0]);
        narrow &= size == 0 || !isfinite(size) || (size >= FLT_MIN && size <= FLT_MAX);
        op.a = narrow ? (float)operand->numbers[0] : operand->numbers[0];
    }
    node->bits = narrow ? 32 : 64;
    node->program[node->op_count++] = op;
    return VXM_OK;
}

#define ARITHMETIC_STEP(step, code, summary_text, example_text)                               \
    static vxm_status build_##step(vxm_value **image, const vxm_argument *values,             \
                                   vxm_error *error)                                          \
    {                                                                                         \
        return build(image, values, code, error);                                             \
    }                                                                                         \
    const vxm_step vxm_step_##step = {                                                        \
        .name = #step,                                                                        \
        .summary = (summary_text),                                                            \
        .help = "The result is float32, or float64 for float64 data, so integers never wrap " \
                "around. An operand image is streamed along with the data.",                  \
        .example = (example_text),                                                            \
        VXM_PARAMETERS(parameters),                                                           \
        .build = build_##step}

ARITHMETIC_STEP(add, VXM_OP_ADD, "Add a number or an image", "add 100");
ARITHMETIC_STEP(subtract, VXM_OP_SUBTRACT, "Subtract a number or an image", "subtract dark.tif");
ARITHMETIC_STEP(multiply, VXM_OP_MULTIPLY, "Multiply by a number or an image", "multiply 0.5");
ARITHMETIC_STEP(divide, VXM_OP_DIVIDE, "Divide by a number or an image", "divide flat.tif");
