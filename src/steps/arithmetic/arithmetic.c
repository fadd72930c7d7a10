/* add, subtract, multiply and divide. */
#include <float.h>

#include "steps/step.h"

static const vxm_parameter parameters[] = {
    {.name = "operand",
     .kind = VXM_OPERAND,
     .required = true,
     .bare = true,
     .is_placed = true,
     .help = "A number, one frame (used for every frame) or an image of the same shape. An image "
             "repeats along any axis besides y and x that it lacks. Write ./5 for a file named 5."},
};

static vxm_status align(const vxm_argument *value, const vxm_image *image, vxm_image *operand,
                        vxm_error *error)
{
    if (vxm_align_operand(value->image, image, operand))
        return VXM_OK;
    return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                    "operand %s is %s but the image is %s: give a number, one frame of that size "
                    "or an image of the same shape",
                    value->text, vxm_shape_string(value->image).text, vxm_image_string(image).text);
}

static vxm_status bind(vxm_node *node, const vxm_argument *operand, int code, vxm_error *error)
{
    node->out.type = vxm_computed_type(node->in.type);
    vxm_op op = {.code = code, .operand = -1, .narrow = node->out.type == VXM_FLOAT32};
    bool narrow = vxm_fits_float32(node->in.type);
    if (operand->image) {
        node->operands[node->operand_count++].input = operand->input;
        VXM_TRY(align(operand, &node->in, &node->operands[0].image, error));
        op.operand = 0;
        narrow &= vxm_fits_float32(operand->image->type);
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
    static vxm_status bind_##step(vxm_node *node, const vxm_argument *values,                 \
                                  vxm_strings *warnings, vxm_error *error)                    \
    {                                                                                         \
        return bind(node, values, code, error);                                               \
    }                                                                                         \
    const vxm_step vxm_step_##step = {                                                        \
        .name = #step,                                                                        \
        .summary = (summary_text),                                                            \
        .help = "The result is float32, or float64 for float64 data, so integers never wrap " \
                "around. An operand image is streamed along with the data.",                  \
        .example = (example_text),                                                            \
        VXM_PARAMETERS(parameters),                                                           \
        .bind = bind_##step,                                                                  \
        VXM_PER_VOXEL}

ARITHMETIC_STEP(add, VXM_OP_ADD, "Add a number or an image", "add 100");
ARITHMETIC_STEP(subtract, VXM_OP_SUBTRACT, "Subtract a number or an image", "subtract dark.tif");
ARITHMETIC_STEP(multiply, VXM_OP_MULTIPLY, "Multiply by a number or an image", "multiply 0.5");
ARITHMETIC_STEP(divide, VXM_OP_DIVIDE, "Divide by a number or an image", "divide flat.tif");
