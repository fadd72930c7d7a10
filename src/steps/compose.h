/* Common steps as functions, for the steps that are built of others. Each replaces `*image` by its
 * result, and leaves the remaining axes at their places. */
#ifndef VXM_STEPS_COMPOSE_H
#define VXM_STEPS_COMPOSE_H

#include "steps/project/project_shared.h"
#include "steps/step.h"

vxm_status vxm_convert(vxm_value **image, vxm_type type, vxm_error *error);
vxm_status vxm_fill_nan(vxm_value **image, double number, vxm_error *error);
/* `code` is VXM_OP_ADD or one of the three after it, and `operand` a number or an image. */
vxm_status vxm_combine(vxm_value **image, int code, const vxm_argument *operand, vxm_error *error);
vxm_status vxm_combine_with_number(vxm_value **image, int code, double number, vxm_error *error);
vxm_status vxm_combine_with_image(vxm_value **image, int code, vxm_value *other, vxm_error *error);
/* Adds a per-voxel node with these instructions, which computes in `type`, a float. Those whose
 * `operand` is 0 take `other`, which lies at the image's places. */
vxm_status vxm_add_program(vxm_value **image, vxm_type type, vxm_value *other,
                           const vxm_op *program, int count, vxm_error *error);
/* As `expr`, in which the image is a. */
vxm_status vxm_evaluate(vxm_value **image, const char *formula, vxm_error *error);
vxm_status vxm_gaussian(vxm_value **image, const vxm_argument *sigma, int border, vxm_error *error);
/* Along the axis with that letter. A slice that is an index drops it. */
vxm_status vxm_crop(vxm_value **image, char letter, const vxm_argument *slice, vxm_error *error);
/* Along one of the six axes, which stays. It adds no node if the range is all of it. */
vxm_status vxm_crop_range(vxm_value **image, int axis, int64_t start, int64_t count,
                          vxm_error *error);
/* `op` is VXM_SUM or the like. */
vxm_status vxm_project(vxm_value **image, int op, char letter, vxm_error *error);
/* In float64, along each of these axes that the image has, in turn. */
vxm_status vxm_project_over(vxm_value **image, int op, const char *letters, vxm_error *error);

#endif
