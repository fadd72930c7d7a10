#include "kernel/simd.h"
#include "steps/lookup/lookup.cl"

/* Build only for: baseline. */

VXM_GPU_MODULES(lookup);

vxm_status VXM_SIMD(vxm_look_up)(const vxm_call *call, vxm_error *error)
{
    vxm_view in = call->in, out = call->out[0];
    vxm_merge_axes((vxm_view *[]){&in, &out}, 2);
    vxm_lookup_arguments a = {.in = in.layout,
                              .out = out.layout,
                              .rows = call->table_offset,
                              .row_count =
                                  (int32_t)(call->node->table_bytes / (int64_t)sizeof(real)),
                              .in_type = in.type};
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(lookup), NULL, &a, sizeof a);
    return vxm_run_segments(&call->site, &launch, ITEMS(look_up), out.count, 1, error);
}
