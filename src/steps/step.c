#include "steps/step.h"

#include <stdlib.h>

const char *const vxm_border_names[] = {"reflect", "mirror", "nearest", "wrap", "constant", NULL};

vxm_status vxm_node_table(vxm_node *node, int64_t bytes, vxm_error *error)
{
    node->table = calloc(1, (size_t)bytes);
    node->table_bytes = bytes;
    return node->table ? VXM_OK : VXM_FAIL_MEMORY(error);
}

vxm_status vxm_spread_zyx(const vxm_node *node, const vxm_value *value, double neutral, double *zyx,
                          vxm_error *error)
{
    const int last = value->count - 1;
    zyx[0] = value->count == 3 ? value->numbers[0] : neutral;
    zyx[1] = node->in.letter[VXM_Y] ? value->numbers[last ? last - 1 : 0] : neutral;
    zyx[2] = node->in.letter[VXM_X] ? value->numbers[last] : neutral;
    int axis;
    if (value->count == 3 && (zyx[0] != neutral || node->in.stack_letter) &&
        vxm_image_axis(&node->in, 'z', &axis, error) != VXM_OK)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "%s: give one or two numbers, not %s",
                        error ? error->message : "", value->text);
    return VXM_OK;
}

vxm_launch vxm_call_launch(const vxm_call *call, const vxm_gpu_module *module, const char *kernel,
                           const void *arguments, size_t argument_bytes)
{
    return (vxm_launch){.module = module,
                        .kernel = kernel,
                        .buffers = {call->in.memory, call->out[0].memory, call->table,
                                    call->scratch, call->side[0].memory, call->side[1].memory},
                        .arguments = arguments,
                        .argument_bytes = argument_bytes};
}
