#include "graph/broadcast.h"

static vxm_status repeat(const vxm_call *call, vxm_error *error)
{
    vxm_view repeated = call->in;
    for (int a = 0; a < VXM_AXES; a++) {
        repeated.layout.stride[a] *= call->node->footprint[a].step;
        repeated.count[a] = call->out[0].count[a];
    }
    return vxm_copy_view(&call->site, &call->out[0], &repeated, error);
}

const vxm_operator vxm_broadcast_operator = {.run = {repeat, repeat}};
