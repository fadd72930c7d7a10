#include "kernel/simd.h"
#include "steps/denoise_tv/chambolle.cl"
#include "steps/denoise_tv/chambolle.h"

VXM_GPU_MODULES(chambolle);

vxm_status VXM_SIMD(vxm_iterate_chambolle)(const vxm_call *call, vxm_chambolle *arguments,
                                           const int64_t *count, vxm_error *error)
{
    int64_t items[VXM_AXES];
    memcpy(items, count, sizeof items);
    items[VXM_Z] = vxm_ceil_div(count[VXM_Z], VXM_TV_PLANES);
    items[VXM_X] = vxm_ceil_div(count[VXM_X], call->site.device->runs_on_host ? RUN : 1);
    arguments->depth = (int32_t)count[VXM_Z];
    arguments->items.width = (uint32_t)count[VXM_X];
    vxm_launch launch =
        vxm_call_launch(call, OWN_MODULE(chambolle), NULL, arguments, sizeof *arguments);
    return vxm_run_items(&call->site, &launch, ITEMS(iterate_chambolle), items,
                         VXM_TV_PLANES * vxm_min(count[VXM_X], RUN), error);
}
