/* Running the kernels of the global statistics on each group of a tile. */
#include <float.h>

#include "steps/measure/statistics.h"

VXM_GPU_MODULES(statistics);

enum { BLOCKS_A_MULTIPROCESSOR = 4, LEAST_WARPS_A_BLOCK = 64, RUN = VXM_WARP * VXM_BATCH };

vxm_status vxm_each_group(const vxm_call *call, vxm_group_fn *take, vxm_error *error)
{
    const vxm_image *groups = &((const vxm_statistics *)call->node->table)->groups;
    int64_t count[VXM_AXES], index[VXM_AXES] = {0};
    for (int a = 0; a < VXM_AXES; a++)
        count[a] = groups->letter[a] ? call->in.count[a] : 1;
    do {
        vxm_call part = *call;
        int64_t group = 0;
        for (int i = 0; i < groups->ndim; i++) {
            const int a = groups->order[i];
            group = group * groups->shape[a] + call->first[a] + index[a];
            vxm_view_narrow(&part.in, a, index[a], 1);
            vxm_view_narrow(&part.out[0], a, index[a], 1);
        }
        VXM_TRY(take(&part, group, error));
    } while (vxm_next_index(VXM_AXES, count, index));
    return VXM_OK;
}

/* Allows for the rounding of the estimate, of `low`, and of the edges themselves. */
static double margin_for(const vxm_bins *bins, int bits)
{
    const double epsilon = bits == 32 ? FLT_EPSILON : DBL_EPSILON,
                 reach = fmax(-bins->low, bins->high);
    const double rounded = bits == 32 ? (float)bins->low : bins->low;
    if (bits == 32 && !(bins->scale > FLT_MIN && bins->scale < FLT_MAX && reach < FLT_MAX / 2))
        return -1;
    return 0.5 - 3 * epsilon * (bins->count + 1) -
           (fabs(bins->low - rounded) + 4 * DBL_EPSILON * reach) * bins->scale;
}

static bool suits_wide_kernel(const vxm_view *in, const vxm_gathering *gathering, int work)
{
    const bool counts_values =
        work == VXM_TAKE_DIGITS && vxm_type_size(in->type) == 2 && gathering->bins.count == 1 << 16;
    return (counts_values || (work == VXM_TAKE_BINS && in->type == VXM_FLOAT32)) &&
           vxm_view_voxels(in) == in->count[VXM_X] && in->count[VXM_X] >= RUN &&
           vxm_view_is_aligned(in, 0, 16);
}

/* A few blocks stay on each multiprocessor, and keep their own counts until the end. */
static vxm_status launch_kernel(const vxm_call *call, const vxm_gathering *gathering, int work,
                                int bits, vxm_error *error)
{
    vxm_view rows = call->in;
    const bool wide = suits_wide_kernel(&rows, gathering, work);
    const int64_t rest = wide ? rows.count[VXM_X] % RUN : 0;
    if (rest) {
        vxm_call end = *call;
        rows.count[VXM_X] -= rest;
        vxm_view_narrow(&end.in, VXM_X, rows.count[VXM_X], rest);
        VXM_TRY(launch_kernel(&end, gathering, work, bits, error));
    }
    vxm_statistics_arguments arguments = {
        .gathering = *gathering, .in = rows.layout, .width = (int32_t)rows.count[VXM_X]};
    arguments.gathering.head += call->state.layout.offset;
    arguments.gathering.counts += call->state.layout.offset;
    if (work == VXM_TAKE_BINS)
        arguments.margin = margin_for(&gathering->bins, bits);
    while (arguments.copy_bits < 5 &&
           (int64_t)gathering->bins.count << (arguments.copy_bits + 1) <= VXM_LOCAL_COUNTERS)
        arguments.copy_bits++;
    rows.count[VXM_X] = vxm_ceil_div(arguments.width, RUN);
    for (int a = 0; a < VXM_AXES; a++)
        arguments.count[a] = (uint32_t)rows.count[a];
    arguments.warps = (uint32_t)vxm_view_voxels(&rows);
    const char *kernel = work == VXM_TAKE_BINS     ? (wide ? "count_wide_bins" : "count_bins")
                         : work == VXM_TAKE_DIGITS ? (wide ? "count_wide_digits" : "count_digits")
                         : work == VXM_TAKE_SUMS   ? "take_sums"
                                                   : "take_extremes";
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(statistics, bits), kernel, &arguments,
                                        sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = call->state.memory;
    launch.threads = VXM_BLOCK_THREADS;
    launch.blocks =
        vxm_min(vxm_ceil_div(arguments.warps, LEAST_WARPS_A_BLOCK),
                (BLOCKS_A_MULTIPROCESSOR + wide) * vxm_max(call->site.device->multiprocessors, 1));
    arguments.grid_warps = (uint32_t)launch.blocks * (VXM_BLOCK_THREADS / VXM_WARP);
    return call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error);
}

static vxm_status run_kernel(const vxm_call *call, const vxm_gathering *gathering, int work,
                             vxm_error *error)
{
    const vxm_type type = call->in.type;
    const int key_bits = type == VXM_FLOAT64 ? 64 : 32;
    if (call->site.device->runs_on_host)
        return VXM_SIMD_PICK(vxm_gather, call->site.isa,
                             work & (VXM_TAKE_SUMS | VXM_TAKE_BINS) ? 64 : key_bits)(
            call, gathering, work, error);
    const int bits = work == VXM_TAKE_DIGITS                           ? key_bits
                     : work == VXM_TAKE_BINS && vxm_fits_float32(type) ? 32
                                                                       : 64;
    return launch_kernel(call, gathering, work, bits, error);
}

static vxm_status gather_group(const vxm_call *part, int64_t group, vxm_error *error)
{
    const vxm_statistics *statistics = part->node->table;
    vxm_call call = *part;
    vxm_merge_axes((vxm_view *[]){&call.in}, 1);
    for (int work = VXM_TAKE_EXTREMES; work <= VXM_TAKE_BINS; work *= 2) {
        for (int table = 0;
             statistics->work & work && table < (work == VXM_TAKE_DIGITS ? statistics->tables : 1);
             table++) {
            const vxm_gathering gathering = vxm_statistics_gathering(statistics, group, table);
            if (vxm_statistics_first_alike(statistics, group, table) == table)
                VXM_TRY(run_kernel(&call, &gathering, work, error));
        }
    }
    return VXM_OK;
}

vxm_status vxm_statistics_gather(const vxm_call *call, vxm_error *error)
{
    return vxm_each_group(call, gather_group, error);
}

int64_t vxm_statistics_scratch(const vxm_node *node, const int64_t *in, const int64_t *out,
                               int thread_count)
{
    const int64_t length = ((const vxm_statistics *)node->table)->table_length;
    if (!thread_count || !length)
        return 0;
    return (vxm_counting_threads(vxm_product(in, VXM_AXES), length, thread_count) - 1) *
           vxm_thread_table_bytes(length);
}
