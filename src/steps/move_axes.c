/* A node that moves axes to other places among the six, as t to the stack axis once z is dropped.
 * Every voxel keeps its value and its index along each named axis. */
#include "steps/step.h"

static vxm_status bind(vxm_node *node, const vxm_argument *places, vxm_strings *warnings,
                       vxm_error *error)
{
    for (int a = 0; a < VXM_AXES; a++)
        node->follows[a] = (int)places->numbers[a];
    node->out = vxm_image_moved(&node->in, node->follows);
    node->revision = 1;
    return VXM_OK;
}

static vxm_status copy(const vxm_call *call, vxm_error *error)
{
    vxm_view moved = call->in;
    for (int a = 0; a < VXM_AXES; a++) {
        moved.count[call->node->follows[a]] = call->in.count[a];
        moved.layout.stride[call->node->follows[a]] = call->in.layout.stride[a];
    }
    return vxm_copy_view(&call->site, &call->out[0], &moved, error);
}

const vxm_step vxm_step_move_axes = {
    .name = "move axes", .bind = bind, .run = {copy, copy}, .selects = true};
