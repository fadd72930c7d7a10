#include "steps/compose.h"

#include <string.h>

#include "steps/gaussian/gaussian.h"

extern const vxm_step vxm_step_add, vxm_step_subtract, vxm_step_multiply, vxm_step_divide,
    vxm_step_convert, vxm_step_crop, vxm_step_expr, vxm_step_fill_nan, vxm_step_gaussian,
    vxm_step_project;

vxm_status vxm_convert(vxm_value **image, vxm_type type, vxm_error *error)
{
    return vxm_apply(&vxm_step_convert, image, &(vxm_argument){.choice = (int)type}, error);
}

vxm_status vxm_fill_nan(vxm_value **image, double number, vxm_error *error)
{
    return vxm_apply(&vxm_step_fill_nan, image, &(vxm_argument){.count = 1, .numbers = {number}},
                     error);
}

vxm_status vxm_combine(vxm_value **image, int code, const vxm_argument *operand, vxm_error *error)
{
    static const vxm_step *const steps[] = {&vxm_step_add, &vxm_step_subtract, &vxm_step_multiply,
                                            &vxm_step_divide};
    return vxm_apply(steps[code - VXM_OP_ADD], image, operand, error);
}

vxm_status vxm_combine_with_number(vxm_value **image, int code, double number, vxm_error *error)
{
    return vxm_combine(image, code, &(vxm_argument){.count = 1, .numbers = {number}}, error);
}

vxm_status vxm_combine_with_image(vxm_value **image, int code, vxm_value *other, vxm_error *error)
{
    return vxm_combine(image, code, &(vxm_argument){.image = other}, error);
}

vxm_status vxm_add_program(vxm_value **image, vxm_type type, vxm_value *other,
                           const vxm_op *program, int count, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_per_voxel, image, &node, error));
    node->out.type = type;
    node->bits = type == VXM_FLOAT64 || node->in.type == VXM_FLOAT64 ? 64 : 32;
    for (; node->op_count < count; node->op_count++) {
        node->program[node->op_count] = program[node->op_count];
        node->program[node->op_count].narrow = type == VXM_FLOAT32;
    }
    return other ? vxm_add_operand(node, other, NULL, error) : VXM_OK;
}

vxm_status vxm_evaluate(vxm_value **image, const char *formula, vxm_error *error)
{
    return vxm_apply(&vxm_step_expr, image, (vxm_argument[2]){{.text = formula}}, error);
}

vxm_status vxm_gaussian(vxm_value **image, const vxm_argument *sigma, int border, vxm_error *error)
{
    const vxm_argument values[VXM_MAX_PARAMETERS] = {
        *sigma, {.count = 1, .numbers = {VXM_USUAL_TRUNCATE}}, {.choice = border}};
    return vxm_apply(&vxm_step_gaussian, image, values, error);
}

vxm_status vxm_crop(vxm_value **image, char letter, const vxm_argument *slice, vxm_error *error)
{
    vxm_argument values[VXM_MAX_PARAMETERS] = {{.text = NULL}};
    for (int p = 0; p < vxm_step_crop.parameter_count; p++)
        if (vxm_step_crop.parameters[p].name[0] == letter)
            values[p] =
                (vxm_argument){.text = slice->text ? slice->text : "", .slice = slice->slice};
    return vxm_apply(&vxm_step_crop, image, values, error);
}

vxm_status vxm_crop_range(vxm_value **image, int axis, int64_t start, int64_t count,
                          vxm_error *error)
{
    const vxm_argument range = {
        .slice = {start, start + count, 1, .has_start = true, .has_stop = true}};
    return count == (*image)->image->shape[axis]
               ? VXM_OK
               : vxm_crop(image, (*image)->image->letter[axis], &range, error);
}

vxm_status vxm_project(vxm_value **image, int op, char letter, vxm_error *error)
{
    return vxm_apply(&vxm_step_project, image, (vxm_argument[]){{.choice = op}, {.choice = letter}},
                     error);
}

vxm_status vxm_project_over(vxm_value **image, int op, const char *letters, vxm_error *error)
{
    VXM_TRY(vxm_convert(image, VXM_FLOAT64, error));
    for (; *letters; letters++)
        if (memchr((*image)->image->letter, *letters, VXM_AXES))
            VXM_TRY(vxm_project(image, op, *letters, error));
    return VXM_OK;
}
