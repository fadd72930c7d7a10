#include "kernel/simd.h"
#include "steps/bin/bin.h"
#include "steps/bin/pick.cl"

/* Build only for: baseline. */

VXM_GPU_MODULES(pick);

vxm_status VXM_SIMD(vxm_pick)(const vxm_call *call, vxm_error *error)
{
    const int op = *(const int *)call->node->table;
    vxm_pick_arguments a = {.in = call->in.layout,
                            .out = call->out[0].layout,
                            .type = call->in.type,
                            .takes_lowest = op == VXM_BIN_MIN};
    int64_t effort = 1;
    for (int w = 0; w < 3; w++) {
        a.factor[w] = (int32_t)call->node->footprint[VXM_Z + w].width;
        a.width[w] = op == VXM_BIN_NEAREST ? 1 : a.factor[w];
        a.in.offset += (a.factor[w] - a.width[w]) / 2 * a.in.stride[VXM_Z + w];
        effort *= a.width[w];
    }
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(pick), NULL, &a, sizeof a);
    return vxm_run_segments(&call->site, &launch, ITEMS(pick_voxels), call->out[0].count, effort,
                            error);
}
