/* Vo's filters on a GPU: the scratch memory, and the order of the launches. */
#include "steps/stripes/stripes.h"
#include "steps/stripes/vo_shared.h"

VXM_GPU_MODULES(stripe_columns);
VXM_GPU_MODULES(stripe_medians);
VXM_GPU_MODULES(stripe_sort);

typedef struct sliding_kernel {
    const char *name;
    int slots;
} sliding_kernel;

/* Without slots if the window is too large for registers. */
static sliding_kernel choose_sliding_kernel(int size)
{
#define ENTRY(slots) {"slide_" #slots, slots},
    static const sliding_kernel kernels[] = {VXM_WINDOW_SLOTS(ENTRY)};
    for (size_t k = 0; k < VXM_COUNT_OF(kernels); k++)
        if (size <= kernels[k].slots)
            return kernels[k];
    return (sliding_kernel){"slide_any", 0};
}

/* Filling the window costs each segment as much as `size` outputs. A window in memory also takes
 * scratch, so its segments are no shorter than that. */
static int64_t most_segments(int64_t width, int size)
{
    return vxm_max(1, choose_sliding_kernel(size).slots ? width / vxm_ceil_div(size, 4)
                                                        : width / size);
}

static int64_t window_values(int64_t lines, int64_t width, int size)
{
    if (choose_sliding_kernel(size).slots)
        return 0;
    return vxm_size_mul(vxm_round_up(lines * most_segments(width, size), VXM_SLIDING_THREADS),
                        size);
}

typedef struct vo_run {
    const vxm_call *call;
    vxm_vo_arguments arguments;
    int64_t ratio_order, windows, bytes; /* in the scratch buffer */
} vo_run;

static vo_run lay_out(const vxm_vo *vo, const int64_t *in)
{
    const int64_t sinograms = vxm_count_sinograms(in), views = in[VXM_Z], width = in[VXM_X];
    const int64_t columns = sinograms * width, pitch = vxm_round_up(views, 8);
    vo_run run = {.arguments = {.snr = vo->snr,
                                .sinogram_count = (int32_t)sinograms,
                                .views = (int32_t)views,
                                .width = (int32_t)width,
                                .pitch = (int32_t)pitch,
                                .fills_dead = vo->fills_dead}};
    vxm_vo_arguments *a = &run.arguments;
    int64_t *end = &run.bytes;
    const int64_t sorted = vo->levels_large || vo->smooths_sorted ? columns * pitch : 0;
    a->values = vxm_reserve(end, columns * pitch, sizeof(float));
    a->smooth = vxm_reserve(end, sorted, sizeof(float));
    a->order = vxm_reserve(end, sorted, sizeof(uint32_t));
    a->runs = vxm_reserve(end, columns * vxm_ceil_div(views, VXM_ROUGH_RUN), sizeof(float));
    a->rough = vxm_reserve(end, columns, sizeof(float));
    a->smooth_rough = vxm_reserve(end, columns, sizeof(float));
    a->ratios = vxm_reserve(end, columns, sizeof(float));
    a->sorted_ratios = vxm_reserve(end, columns, sizeof(float));
    a->gaps = vxm_reserve(end, columns, sizeof(vxm_gap));
    a->divisors = vxm_reserve(end, columns, sizeof(float));
    run.ratio_order = vxm_reserve(end, columns, sizeof(uint32_t));
    run.windows = vxm_reserve(end,
                              vxm_max(window_values(sinograms * views, width, vo->size),
                                      window_values(sinograms * views, width, vo->large)),
                              sizeof(float));
    return run;
}

int64_t vxm_vo_gpu_scratch(const vxm_node *node, const int64_t *in)
{
    return lay_out(node->table, in).bytes;
}

static vxm_status start(const vxm_call *call, vxm_launch launch, int64_t blocks, int threads,
                        vxm_error *error)
{
    launch.blocks = blocks;
    launch.threads = threads;
    return call->site.device->ops->launch(call->site.device, call->site.queue, &launch, error);
}

/* A kernel of stripe_columns.cl. */
static vxm_status start_threads(const vo_run *run, const char *kernel, int64_t threads,
                                vxm_error *error)
{
    const vxm_launch launch = vxm_call_launch(run->call, VXM_GPU_MODULE(stripe_columns, 32), kernel,
                                              &run->arguments, sizeof run->arguments);
    return start(run->call, launch, vxm_ceil_div(threads, VXM_BLOCK_THREADS), VXM_BLOCK_THREADS,
                 error);
}

static vxm_status start_tiles(const vo_run *run, const char *kernel, int views, int columns,
                              vxm_error *error)
{
    const int64_t tiles =
        vxm_ceil_div(views, VXM_TURNED_TILE) * vxm_ceil_div(columns, VXM_TURNED_TILE);
    return start_threads(run, kernel, run->arguments.sinogram_count * tiles * VXM_BLOCK_THREADS,
                         error);
}

static vxm_status sort(const vxm_call *call, vxm_sort_arguments a, vxm_error *error)
{
    a.levels = vxm_sort_levels(a.length);
    const int64_t blocks = vxm_ceil_div((int64_t)a.columns << a.levels, 1 << VXM_SORT_BLOCK_BITS);
    const vxm_gpu_module *module = VXM_GPU_MODULE(stripe_sort, 32);
    const vxm_launch within = vxm_call_launch(call, module, "sort_blocks", &a, sizeof a),
                     across = vxm_call_launch(call, module, "merge_blocks", &a, sizeof a);
    VXM_TRY(start(call, within, blocks, VXM_BLOCK_THREADS, error));
    a.is_numbered = true;
    a.stages = VXM_SORT_GROUP_BITS;
    for (int level = VXM_SORT_BLOCK_BITS + 1; level <= a.levels; level++) {
        a.mirrors = true;
        for (a.shift = level - a.stages; a.shift + a.stages > VXM_SORT_BLOCK_BITS;
             a.shift -= a.stages) {
            VXM_TRY(start(call, across, blocks, VXM_BLOCK_THREADS, error));
            a.mirrors = false;
        }
        VXM_TRY(start(call, within, blocks, VXM_BLOCK_THREADS, error));
    }
    return VXM_OK;
}

/* Long segments while they keep the GPU busy, and short ones where threads would be too few. */
static int64_t count_segments(const vxm_device *device, int64_t lines, int64_t width, int size)
{
    enum { FEW_THREADS = 512, MANY_THREADS = 4096, LONG_SEGMENT = 12 };
    const int64_t units = vxm_max(1, device->multiprocessors);
    const int64_t cheap =
        vxm_min(vxm_ceil_div(units * MANY_THREADS, lines), width / LONG_SEGMENT / size);
    return vxm_min(vxm_max(cheap, vxm_ceil_div(units * FEW_THREADS, lines)),
                   most_segments(width, size));
}

static vxm_status slide(const vo_run *run, vxm_sliding_arguments a, vxm_error *error)
{
    a.windows = run->windows;
    a.sinogram_count = run->arguments.sinogram_count;
    a.width = run->arguments.width;
    const int64_t lines = (int64_t)a.sinogram_count * a.ranks;
    a.segment_length = (int32_t)vxm_ceil_div(
        a.width, count_segments(run->call->site.device, lines, a.width, a.size));
    a.segments = (int32_t)vxm_ceil_div(a.width, a.segment_length);
    const vxm_launch launch = vxm_call_launch(run->call, VXM_GPU_MODULE(stripe_medians, 32),
                                              choose_sliding_kernel(a.size).name, &a, sizeof a);
    return start(run->call, launch, vxm_ceil_div(lines * a.segments, VXM_SLIDING_THREADS),
                 VXM_SLIDING_THREADS, error);
}

static vxm_status sort_and_smooth(const vo_run *run, bool is_numbered, int size, vxm_error *error)
{
    const vxm_vo_arguments *a = &run->arguments;
    const vxm_sort_arguments columns = {.values = a->values,
                                        .order = a->order,
                                        .columns = a->sinogram_count * a->width,
                                        .length = a->views,
                                        .pitch = a->pitch,
                                        .is_numbered = is_numbered};
    VXM_TRY(sort(run->call, columns, error));
    const vxm_sliding_arguments ranks = {
        .from = a->values, .to = a->smooth, .ranks = a->views, .pitch = a->pitch, .size = size};
    return slide(run, ranks, error);
}

static vxm_status find_stripes(const vo_run *run, vxm_error *error)
{
    const vxm_vo_arguments *a = &run->arguments;
    const vxm_sort_arguments ratios = {.values = a->sorted_ratios,
                                       .order = run->ratio_order,
                                       .columns = a->sinogram_count,
                                       .length = a->width,
                                       .pitch = a->width};
    VXM_TRY(sort(run->call, ratios, error));
    return start_threads(run, "find_stripes", (int64_t)a->sinogram_count * VXM_BLOCK_THREADS,
                         error);
}

static vxm_status find_dead_columns(const vo_run *run, int size, vxm_error *error)
{
    const vxm_vo_arguments *a = &run->arguments;
    const int64_t columns = (int64_t)a->sinogram_count * a->width;
    VXM_TRY(start_threads(run, "measure_roughness", columns * vxm_ceil_div(a->views, VXM_ROUGH_RUN),
                          error));
    VXM_TRY(start_threads(run, "sum_roughness", columns, error));
    const vxm_sliding_arguments rough = {
        .from = a->rough, .to = a->smooth_rough, .ranks = 1, .pitch = 1, .size = size};
    VXM_TRY(slide(run, rough, error));
    VXM_TRY(start_threads(run, "compare_roughness", columns, error));
    return find_stripes(run, error);
}

vxm_status vxm_vo_on_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_vo *vo = call->node->table;
    vo_run run = lay_out(vo, call->in.count);
    run.call = call;
    vxm_vo_arguments *a = &run.arguments;
    a->in = call->in.layout;
    a->out = call->out[0].layout;
    a->flag = call->table_offset;
    a->first_view = (int32_t)call->first[VXM_Z];
    a->first_column = (int32_t)call->first[VXM_X];
    a->view_count = (int32_t)call->out[0].count[VXM_Z];
    a->column_count = (int32_t)call->out[0].count[VXM_X];
    vxm_list_sinograms(&call->in, a->sinograms);
    const int64_t columns = (int64_t)a->sinogram_count * a->width;

    if (vo->fills_dead)
        VXM_TRY(find_dead_columns(&run, vo->large, error));
    VXM_TRY(start_tiles(&run, "read_columns", a->views, a->width, error));
    a->fills_dead = false;
    a->result = a->values;
    if (vo->levels_large) {
        VXM_TRY(sort_and_smooth(&run, false, vo->large, error));
        VXM_TRY(start_threads(&run, "compare_means", columns * VXM_WARP, error));
        VXM_TRY(find_stripes(&run, error));
        VXM_TRY(start_threads(&run, "level_columns", columns * VXM_WARP, error));
        a->result = a->smooth;
    }
    if (vo->smooths_sorted) {
        VXM_TRY(sort_and_smooth(&run, vo->levels_large, vo->size, error));
        a->result = a->values;
    }
    if (vo->levels_large || vo->smooths_sorted)
        VXM_TRY(start_threads(
            &run, "unsort_columns",
            columns * vxm_ceil_div(a->views, VXM_UNSORTED_VIEWS) * VXM_BLOCK_THREADS, error));
    return start_tiles(&run, "write_columns", a->view_count, a->column_count, error);
}
