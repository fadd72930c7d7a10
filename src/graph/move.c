/* The node that moves axes to other places among the six, as t to the stack axis once z is dropped.
 * Every voxel keeps its value and its index along each axis. */
#include "graph/graph.h"

static vxm_status copy(const vxm_call *call, vxm_error *error)
{
    vxm_view moved = call->in;
    for (int a = 0; a < VXM_AXES; a++) {
        moved.count[call->node->follows[a]] = call->in.count[a];
        moved.layout.stride[call->node->follows[a]] = call->in.layout.stride[a];
    }
    return vxm_copy_view(&call->site, &call->out[0], &moved, error);
}

const vxm_operator vxm_move_operator = {.run = {copy, copy}, .selects = true};

const vxm_operator vxm_copy_operator = {.run = {copy, copy}};

/* No reader can do this in its place, as it can a plain copy. */
const vxm_operator vxm_transpose_operator = {.run = {copy, copy}};

vxm_status vxm_add_move(vxm_value **image, const vxm_image *laid_out, vxm_error *error)
{
    vxm_node *node;
    VXM_TRY(vxm_add_node(&vxm_move_operator, image, &node, error));
    node->name = "move axes";
    const vxm_image *in = &node->in;
    for (int i = 0; i < in->ndim; i++)
        node->follows[in->order[i]] = laid_out->order[i];
    /* An absent axis may still be long in the nodes before, so it needs a place too. */
    for (int a = 0, spare = 0; a < VXM_AXES; a++) {
        while (!in->letter[a] && laid_out->letter[spare])
            spare++;
        if (!in->letter[a])
            node->follows[a] = spare++;
    }
    node->out = vxm_image_moved(in, node->follows);
    for (int a = 0; a < VXM_AXES; a++)
        node->out.letter[a] = laid_out->letter[a];
    return VXM_OK;
}
