#include "steps/reconstruct/batch.h"

/* Small slices are taken together until they fill a GPU, or the CPU's last cache. */
#define GPU_BATCH_BYTES (256 * VXM_MIB)
#define CPU_BATCH_BYTES (8 * VXM_MIB)

int64_t vxm_batch_size(int64_t slice_count, int64_t slice_bytes, int cpu_multiple, int thread_count)
{
    const int64_t fitting = (thread_count ? CPU_BATCH_BYTES : GPU_BATCH_BYTES) / slice_bytes;
    return vxm_min(slice_count, vxm_round_up(vxm_max(fitting, 1),
                                             thread_count ? cpu_multiple : VXM_SLICES_A_THREAD));
}

vxm_status vxm_for_each_batch(const vxm_call *call, int64_t batch_size, vxm_batch_fn *take,
                              vxm_error *error)
{
    const vxm_view *in = &call->in, *out = &call->out[0];
    const bool sweeps = call->node->footprint[VXM_P].step == 0;
    int64_t index[VXM_AXES] = {0};
    do {
        const int64_t scan[VXM_AXES] = {sweeps ? 0 : index[VXM_P], index[VXM_T], index[VXM_C]};
        for (int64_t first = 0; first < out->count[VXM_Z]; first += batch_size) {
            const int32_t count = (int32_t)vxm_min(batch_size, out->count[VXM_Z] - first);
            vxm_batch batch = {
                .axis = sweeps ? (int)(call->first[VXM_P] + index[VXM_P]) : 0,
                .rows = {.in = vxm_view_offset(in, scan) + first * in->layout.stride[VXM_Y],
                         .in_view_stride = in->layout.stride[VXM_Z],
                         .in_slice_stride = in->layout.stride[VXM_Y],
                         .view_count = (int32_t)in->count[VXM_Z],
                         .slice_count = count},
                .box = {.out = vxm_view_offset(out, index) + first * out->layout.stride[VXM_Z],
                        .slice_stride = out->layout.stride[VXM_Z],
                        .row_stride = out->layout.stride[VXM_Y],
                        .first_row = (int32_t)call->first[VXM_Y],
                        .first_column = (int32_t)call->first[VXM_X],
                        .slice_count = count,
                        .row_count = (int32_t)out->count[VXM_Y],
                        .column_count = (int32_t)out->count[VXM_X]}};
            VXM_TRY(take(call, &batch, error));
        }
    } while (vxm_next_index(VXM_Z, out->count, index));
    return VXM_OK;
}
