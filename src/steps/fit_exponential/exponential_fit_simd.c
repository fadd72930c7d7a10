#include "kernel/simd.h"
#include "steps/fit_exponential/exponential_fit.cl"

VXM_GPU_MODULES(exponential_fit);

vxm_status VXM_SIMD(vxm_fit_exponentials)(const vxm_call *call, vxm_error *error)
{
    const vxm_exponential_fit *fit = call->node->table;
    vxm_exponential_arguments a = {.items.width = (uint32_t)call->out[0].count[VXM_X],
                                   .fit = *fit,
                                   .in = call->in.layout,
                                   .echo_step = call->in.layout.stride[fit->axis],
                                   .times = call->table_offset + (int64_t)sizeof *fit,
                                   .in_type = call->in.type,
                                   .result_count = call->node->result_count};
    for (int r = 0; r < a.result_count; r++)
        a.out[r] = call->out[r].layout;
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(exponential_fit), NULL, &a, sizeof a);
    launch.buffers[VXM_SCRATCH_BUFFER] = call->out[1].memory;
    launch.buffers[VXM_OPERAND_BUFFER] = call->out[2].memory;
    int64_t count[VXM_AXES];
    memcpy(count, call->out[0].count, sizeof count);
    count[VXM_X] = vxm_ceil_div(count[VXM_X], GROUP_ON(&call->site));
    return vxm_run_items(&call->site, &launch, ITEMS(fit_exponentials), count,
                         (int64_t)GROUP * fit->echo_count * (fit->round_count + 1), error);
}
