#include "steps/fft/spectra.h"

VXM_GPU_MODULES(spectra);

int64_t vxm_transform_bytes(int64_t length, int64_t points, int thread_count)
{
    return thread_count ? thread_count * length * VXM_FFT_MAX_LANES * (int64_t)sizeof(vxm_complex)
                        : vxm_fft_spill_bytes(length, points / length);
}

vxm_status vxm_transform(const vxm_call *call, const vxm_spectra *spectra, int axis, bool inverts,
                         int64_t plan, int64_t spare, vxm_error *error)
{
    if (spectra->count[axis] == 1)
        return VXM_OK;
    vxm_lines lines = {.batch = {.fft = call->table_offset + plan, .spill = spare},
                       .offset = spectra->offset,
                       .inverts = inverts};
    int64_t line_count = 1;
    for (int a = 0, other = 0; a <= VXM_OF_COLUMNS; a++) {
        const int64_t stride = a == VXM_OF_COLUMNS ? 1 : spectra->stride[a];
        if (a == axis) {
            lines.step = stride;
            continue;
        }
        lines.stride[other] = stride;
        line_count *= lines.count[other++] = spectra->count[a];
    }
    if (call->site.device->runs_on_host)
        return VXM_SIMD_OF(vxm_transform_lines, call->site.isa, 32)(call, &lines, error);
    vxm_launch launch =
        vxm_call_launch(call, &vxm_module_spectra_32, "transform_lines", &lines, sizeof lines);
    return vxm_fft_launch(&call->site, &launch, &lines.batch, spectra->count[axis], line_count,
                          error);
}
