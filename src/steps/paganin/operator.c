/* The scratch memory of `paganin`, and the launches of its GPU kernels. */
#include "steps/paganin/paganin.h"

VXM_GPU_MODULES(paganin);

/* How many frames are transformed together is a compromise: each round should occupy the device,
 * and their spectra should take little memory. */
enum { CPU_POINTS = 1 << 19, CPU_ROWS_PER_THREAD = 128, GPU_POINTS = 1 << 25 };

static int64_t frames_of(const int64_t *count)
{
    return vxm_product(count, VXM_Y);
}

vxm_paganin_scratch vxm_paganin_lay_out_scratch(const vxm_paganin *filter, const int64_t *in,
                                                int thread_count)
{
    const int64_t rows = vxm_round_up(filter->height, VXM_FFT_MAX_LANES),
                  points = rows * (filter->half_width + VXM_FFT_MAX_LANES);
    const int64_t wanted = vxm_max(CPU_POINTS / points,
                                   vxm_ceil_div((int64_t)thread_count * CPU_ROWS_PER_THREAD, rows));
    return (vxm_paganin_scratch){vxm_min(wanted, frames_of(in)),
                                 points * (int64_t)sizeof(vxm_complex),
                                 vxm_max(filter->half_width + 1, filter->padded_height) *
                                     VXM_FFT_MAX_LANES * (int64_t)sizeof(vxm_complex)};
}

/* The scratch memory of a GPU: the spectra of some frames, and then the lines that spill. */
typedef struct gpu_scratch {
    int64_t group, groups, frames, spectra_bytes;
} gpu_scratch;

static gpu_scratch lay_out_on_gpu(const vxm_paganin *filter, const int64_t *in)
{
    gpu_scratch layout = {.group = vxm_max(1, VXM_FFT_SHARED / filter->half_width)};
    layout.groups = vxm_ceil_div(filter->height, layout.group);
    const int64_t columns = filter->half_width + 1, rows = layout.groups * layout.group;
    layout.frames =
        vxm_clamp(GPU_POINTS / (columns * vxm_max(rows, filter->padded_height)), 1, frames_of(in));
    layout.spectra_bytes = layout.frames * rows * columns * (int64_t)sizeof(vxm_complex);
    return layout;
}

static int64_t scratch_bytes(const vxm_node *node, const int64_t *in, const int64_t *out,
                             int thread_count)
{
    const vxm_paganin *filter = node->table;
    if (thread_count) {
        const vxm_paganin_scratch layout = vxm_paganin_lay_out_scratch(filter, in, thread_count);
        return layout.frames * layout.frame_bytes + thread_count * layout.line_bytes;
    }
    const gpu_scratch layout = lay_out_on_gpu(filter, in);
    return layout.spectra_bytes +
           vxm_max(vxm_fft_spill_bytes(filter->half_width, layout.frames * filter->height),
                   vxm_fft_spill_bytes(filter->padded_height,
                                       layout.frames * (filter->half_width + 1)));
}

static vxm_status launch_round(const vxm_call *call, vxm_paganin_arguments *arguments,
                               const char *kernel, int64_t fft, int64_t line_count,
                               vxm_error *error)
{
    vxm_launch launch =
        vxm_call_launch(call, &vxm_module_paganin_32, kernel, arguments, sizeof *arguments);
    arguments->batch.fft = call->table_offset + fft;
    const vxm_fft *plan = (const vxm_fft *)((const char *)call->node->table + fft);
    return vxm_fft_launch(&call->site, &launch, &arguments->batch, plan->length, line_count, error);
}

static vxm_status run_on_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_paganin *filter = call->node->table;
    const vxm_view *out = &call->out[0];
    const gpu_scratch layout = lay_out_on_gpu(filter, call->in.count);
    const int64_t top = call->first[VXM_Y], first_group = top / layout.group,
                  groups_out = vxm_ceil_div(top + out->count[VXM_Y], layout.group) - first_group;
    vxm_paganin_arguments arguments = {
        /* Member by member, since a worker on the CPU may be raising the flag. */
        .filter = {.height = filter->height,
                   .width = filter->width,
                   .half_width = filter->half_width,
                   .column_terms = filter->column_terms,
                   .row_terms = filter->row_terms},
        .batch.spill = layout.spectra_bytes,
        .in = call->in.layout,
        .out = out->layout,
        .epilogue = call->epilogue,
        .table = call->table_offset,
        .group = (int32_t)layout.group,
        .groups = (int32_t)layout.groups,
        .first_group = (int32_t)first_group,
        .groups_out = (int32_t)groups_out,
        .top = (int32_t)top,
        .left = (int32_t)call->first[VXM_X],
        .rows = (int32_t)out->count[VXM_Y],
        .columns = (int32_t)out->count[VXM_X]};
    for (int a = 0; a < VXM_AXES; a++)
        arguments.count[a] = a < VXM_Y ? (uint32_t)call->in.count[a] : 1;
    for (int64_t first = 0; first < frames_of(call->in.count); first += layout.frames) {
        const int64_t frames = vxm_min(layout.frames, frames_of(call->in.count) - first);
        arguments.first_frame = (uint32_t)first;
        VXM_TRY(launch_round(call, &arguments, "paganin_transform_rows", filter->row_fft,
                             frames * layout.groups * layout.group, error));
        VXM_TRY(launch_round(call, &arguments, "paganin_filter_columns", filter->column_fft,
                             frames * (filter->half_width + 1), error));
        VXM_TRY(launch_round(call, &arguments, "paganin_restore_rows", filter->row_fft,
                             frames * groups_out * layout.group, error));
    }
    return VXM_OK;
}

static vxm_status run_on_cpu(const vxm_call *call, vxm_error *error)
{
    return VXM_SIMD_OF(vxm_paganin_on_cpu, call->site.isa, 32)(call, error);
}

const vxm_operator vxm_paganin_filtering = {
    .run = {run_on_cpu, run_on_gpu}, .scratch_bytes = scratch_bytes, .has_epilogue = true};
