/* The wavelet filter's operator: its scratch memory, and its launches on a GPU. */
#include "steps/stripes/wavelet.h"

VXM_GPU_MODULES(stripe_wavelet);

/* Returns the bytes. */
static int64_t lay_out_gpu(const vxm_wavelet *wavelet, const int64_t *in, vxm_wavelet_arguments *a)
{
    const int64_t profiles = vxm_count_sinograms(in) * wavelet->components;
    const int64_t runs = vxm_ceil_div(in[VXM_Z], VXM_PROJECTED_RUN);
    int64_t bytes = 0;
    a->runs = vxm_reserve(&bytes, vxm_size_mul(profiles, runs * in[VXM_X]), sizeof(float));
    a->profiles = vxm_reserve(&bytes, vxm_size_mul(profiles, wavelet->pitch), sizeof(float));
    return bytes;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const vxm_wavelet *wavelet = node->table;
    if (!thread_count)
        return lay_out_gpu(wavelet, in, &(vxm_wavelet_arguments){.level = 0});
    const int64_t profiles = vxm_sinograms_at_once(in, thread_count) * wavelet->components;
    return (profiles * wavelet->pitch + thread_count * vxm_wavelet_room(wavelet)) *
           (int64_t)sizeof(float);
}

static vxm_status run_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_wavelet_on_cpu, call->site.isa, 32)(call, error);
}

/* With that many warps for each sinogram. */
static vxm_status start(const vxm_call *call, const char *kernel, const vxm_wavelet_arguments *a,
                        int64_t warps, vxm_error *error)
{
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(stripe_wavelet, 32), kernel, a, sizeof *a);
    launch.threads = VXM_BLOCK_THREADS;
    launch.blocks = vxm_ceil_div(a->sinogram_count * warps, VXM_BLOCK_THREADS / VXM_WARP);
    return call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error);
}

/* A thread for each value of one halving, of the profiles that reach the level. */
static vxm_status start_on_profiles(const vxm_call *call, const char *kernel,
                                    const vxm_wavelet_arguments *a, int halving, vxm_error *error)
{
    const vxm_wavelet *wavelet = call->node->table;
    const int64_t profiles = wavelet->components - wavelet->first[a->level];
    return start(call, kernel, a, profiles * vxm_ceil_div(wavelet->width[halving], VXM_WARP),
                 error);
}

static vxm_status run_gpu(const vxm_call *call, vxm_error *error)
{
    enum { WARP_COLUMNS = VXM_WARP * VXM_WAVELET_COLUMNS };
    const vxm_wavelet *wavelet = call->node->table;
    vxm_wavelet_arguments a = {.in = call->in.layout,
                               .out = call->out[0].layout,
                               .wavelet = call->table_offset,
                               .sinogram_count = (int32_t)vxm_count_sinograms(call->in.count),
                               .views = (int32_t)call->in.count[VXM_Z],
                               .width = (int32_t)call->in.count[VXM_X],
                               .first_view = (int32_t)call->first[VXM_Z],
                               .first_column = (int32_t)call->first[VXM_X],
                               .view_count = (int32_t)call->out[0].count[VXM_Z],
                               .column_count = (int32_t)call->out[0].count[VXM_X]};
    vxm_list_sinograms(&call->in, a.sinograms);
    lay_out_gpu(wavelet, call->in.count, &a);

    const int64_t parts = vxm_ceil_div(wavelet->components, VXM_WEIGHT_SET) *
                          vxm_ceil_div(a.views, VXM_PROJECTED_RUN);
    VXM_TRY(start(call, "project_views", &a, parts * vxm_ceil_div(a.width, WARP_COLUMNS), error));
    VXM_TRY(start_on_profiles(call, "sum_runs", &a, 0, error));
    for (a.level = 0; a.level < wavelet->depth; a.level++)
        VXM_TRY(start_on_profiles(call, "halve_profiles", &a, a.level + 1, error));
    for (a.level = wavelet->depth - 1; a.level >= 0; a.level--)
        VXM_TRY(start_on_profiles(call, "double_profiles", &a, a.level, error));
    const int64_t sets =
        vxm_ceil_div(a.first_view + a.view_count, VXM_WEIGHT_SET) - a.first_view / VXM_WEIGHT_SET;
    return start(call, "subtract_profiles", &a, sets * vxm_ceil_div(a.column_count, WARP_COLUMNS),
                 error);
}

const vxm_operator vxm_wavelet_operator = {.run = {run_cpu, run_gpu},
                                           .scratch_bytes = scratch_bytes};
