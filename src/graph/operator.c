#include "graph/operator.h"

vxm_launch vxm_call_launch(const vxm_call *call, const vxm_gpu_module *module, const char *kernel,
                           const void *arguments, size_t argument_bytes)
{
    return (vxm_launch){.module = module,
                        .kernel = kernel,
                        .buffers = {call->in.memory, call->out[0].memory, call->table,
                                    call->scratch, call->operand[0].memory,
                                    call->operand[1].memory},
                        .arguments = arguments,
                        .argument_bytes = argument_bytes};
}

int64_t vxm_indices_bytes(const vxm_node *node, const int64_t *out)
{
    int64_t positions[3];
    for (int w = 0; w < 3; w++)
        positions[w] = out[VXM_Z + w] + node->footprint[VXM_Z + w].width - 1;
    return vxm_place_indices(positions).bytes;
}
