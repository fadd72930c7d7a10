/* Choosing and launching the GPU kernel of a median. */
#include <stdlib.h>
#include <string.h>

#include "steps/median/median.h"

VXM_GPU_MODULES(median);
VXM_GPU_MODULES(median_333);
VXM_GPU_MODULES(median_3);
VXM_GPU_MODULES(median_5);
VXM_GPU_MODULES(median_7);
VXM_GPU_MODULES(median_9);
VXM_GPU_MODULES(median_planes);
VXM_GPU_MODULES(median_small);

/* For the GPU's search: the keys of every position, with rows to spare for its last thread. */
static vxm_view padded_view(const vxm_node *node, const int64_t *out, void *scratch, int64_t offset)
{
    const vxm_median *median = node->table;
    int64_t count[VXM_AXES];
    memcpy(count, out, sizeof count);
    for (int w = 0; w < 3; w++)
        count[VXM_Z + w] += median->size[w] - 1 + (w == 1 ? VXM_SEARCH_ROWS - 1 : 0);
    return vxm_dense_view(scratch, offset, node->bits == 64 ? VXM_FLOAT64 : VXM_UINT32, count);
}

/* NULL if the window has a network of its own, or too many voxels. */
static const char *choose_small_kernel(const vxm_median *median)
{
    const int64_t voxels = (int64_t)median->size[0] * median->size[1] * median->size[2];
#define NAME_IF_ENOUGH(size) voxels <= (size) ? "small_median_" #size:
    return vxm_median_has_network(median) ? NULL : VXM_SMALL_KERNELS(NAME_IF_ENOUGH) NULL;
}

/* False if a place in a volume of the view may not fit an int32, as in a part of a huge array. */
static bool find_voxel_strides(const vxm_view *view, int32_t *strides)
{
    int64_t reach = 0;
    for (int a = VXM_Z; a <= VXM_X; a++) {
        const int64_t stride = view->layout.stride[a] / vxm_item_bytes(view->type);
        reach += llabs(stride) * (view->count[a] - 1);
        strides[a - VXM_Z] = (int32_t)stride;
    }
    return reach <= INT32_MAX;
}

typedef struct plane_kernel {
    const char *name;
    int rows, columns, strip;
} plane_kernel;

/* Without a name if the window is too large for all. */
static plane_kernel choose_plane_kernel(const vxm_median *median)
{
    enum { WIDEST_STRIP = 128, NARROWEST_STRIP = 8 };
#define ENTRY(rows, columns) {"median_planes_" #rows "_" #columns, rows, columns, WIDEST_STRIP},
    static const plane_kernel kernels[] = {VXM_PLANE_KERNELS(ENTRY)};
    const int32_t *size = median->size;
    for (size_t k = 0; k < VXM_COUNT_OF(kernels) && median->item <= 4; k++) {
        plane_kernel chosen = kernels[k];
        if (size[1] >= chosen.rows || (int64_t)size[0] * size[2] > chosen.columns)
            continue;
        for (; chosen.strip >= NARROWEST_STRIP; chosen.strip /= 2)
            if ((chosen.strip + size[2] - 1) * size[0] * (8 * median->item + 1) <= VXM_PLANE_WORDS)
                return chosen;
    }
    return (plane_kernel){.name = NULL};
}

int64_t vxm_median_gpu_scratch(const vxm_node *node, const int64_t *out)
{
    if (vxm_median_has_network(node->table) || choose_plane_kernel(node->table).name)
        return 0;
    const vxm_view padded = padded_view(node, out, NULL, 0);
    /* The GPU counts them in 32 bits, so more must not fit. */
    const int64_t voxels = vxm_view_voxels(&padded), penalty = voxels > INT32_MAX ? 1024 : 1;
    return vxm_size_mul(voxels, penalty * node->bits / 8);
}

static bool suits_wide_kernel(const vxm_call *call)
{
    const vxm_median *median = call->node->table;
    return median->item == 2 && !median->outliers && median->size[0] == 1 && median->size[1] == 3 &&
           call->out[0].count[VXM_X] % VXM_WIDE_COLUMNS == 0 &&
           vxm_view_is_aligned(&call->out[0], 0, 16) &&
           vxm_view_is_aligned(&call->in, vxm_window_index(&call->window[VXM_X], 1), 16);
}

vxm_status vxm_median_on_gpu(const vxm_call *call, vxm_error *error)
{
    static const char *const networks[][5] = {
        {"median_333", "median_3", "median_5", "median_7", "median_9"},
        {"packed_median_333", "packed_median_3", "packed_median_5", "packed_median_7",
         "packed_median_9"}};
    const vxm_median *median = call->node->table;
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    vxm_view out = call->out[0];
    const vxm_view padded = padded_view(call->node, out.count, call->scratch, indices.bytes);
    vxm_median_arguments arguments = {
        .median = *median,
        .in = call->in.layout,
        .out = out.layout,
        .padded = padded.layout,
        .indices = {indices.offset[0], indices.offset[1], indices.offset[2]},
        .height = (int32_t)out.count[VXM_Y],
        .width = (int32_t)out.count[VXM_X],
        .one = 1,
        .minus_one = UINT32_MAX};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(median, call->node->bits), "pad_keys",
                                        &arguments, sizeof arguments);
    if (choose_small_kernel(median) && find_voxel_strides(&call->in, arguments.voxel_strides)) {
        launch.module = VXM_GPU_MODULE(median_small, call->node->bits);
        launch.kernel = choose_small_kernel(median);
        out.count[VXM_Y] = out.count[VXM_Z];
        out.count[VXM_Z] = vxm_ceil_div(arguments.height, VXM_SMALL_ROWS);
        return vxm_launch_over(&call->site, &launch, out.count, 1, arguments.count, error);
    }
    const plane_kernel planes = choose_plane_kernel(median);
    if (!vxm_median_has_network(median) && planes.name) {
        launch.module = VXM_GPU_MODULE(median_planes, 32);
        launch.kernel = planes.name;
        arguments.strip = planes.strip;
        out.count[VXM_Y] = vxm_ceil_div(arguments.height, planes.rows + 1 - median->size[1]);
        out.count[VXM_X] = vxm_ceil_div(arguments.width, planes.strip);
        return vxm_launch_over(&call->site, &launch, out.count, VXM_BLOCK_THREADS, arguments.count,
                               error);
    }
    if (!vxm_median_has_network(median)) {
        VXM_TRY(vxm_launch_over(&call->site, &launch, padded.count, 1, arguments.count, error));
        launch.kernel = "search_medians";
        out.count[VXM_Y] = vxm_ceil_div(arguments.height, VXM_SEARCH_ROWS);
        return vxm_launch_over(&call->site, &launch, out.count, 1, arguments.count, error);
    }
    const bool deep = median->size[0] > 1, packed = median->item < 4;
    const vxm_gpu_module *modules[] = {VXM_GPU_MODULE(median_333, 32), VXM_GPU_MODULE(median_3, 32),
                                       VXM_GPU_MODULE(median_5, 32), VXM_GPU_MODULE(median_7, 32),
                                       VXM_GPU_MODULE(median_9, 32)};
    const int window = deep ? 0 : median->size[1] / 2;
    launch.module = modules[window];
    if (suits_wide_kernel(call)) {
        launch.kernel = "wide_median_3";
        out.count[VXM_Y] = vxm_ceil_div(arguments.height, VXM_WIDE_ROWS);
        out.count[VXM_X] /= VXM_WIDE_COLUMNS;
        return vxm_launch_over(&call->site, &launch, out.count, 1, arguments.count, error);
    }
    launch.kernel = networks[packed][window];
    launch.threads = VXM_MEDIAN_THREADS(median->size[1], median->size[0]);
    out.count[VXM_Y] =
        vxm_ceil_div(arguments.height, VXM_MEDIAN_ROWS(median->size[1]) * (1 + packed));
    out.count[VXM_X] = vxm_ceil_div(arguments.width, launch.threads);
    return vxm_launch_over(&call->site, &launch, out.count, launch.threads, arguments.count, error);
}
