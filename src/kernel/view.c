#include "kernel/view.h"

#include <stdlib.h>
#include <string.h>

VXM_GPU_MODULES(common);

enum { INDEX_PADDING = 320 };

vxm_view vxm_dense_view(void *memory, int64_t offset, vxm_type type, const int64_t *count)
{
    vxm_view view = {.memory = memory, .layout.offset = offset, .type = type};
    memcpy(view.count, count, sizeof view.count);
    vxm_dense_strides(VXM_AXES, count, vxm_item_bytes(type), view.layout.stride);
    return view;
}

void vxm_unflatten(int64_t flat, const int64_t *count, int64_t *index)
{
    for (int a = VXM_AXES - 1; a >= 0; a--) {
        index[a] = count[a] > 1 ? flat % count[a] : 0;
        if (count[a] > 1)
            flat /= count[a];
    }
}

void vxm_merge_axes(vxm_view *const *views, int view_count)
{
    int inner = VXM_X;
    for (int a = VXM_X - 1; a >= 0; a--) {
        if (views[0]->count[a] == 1)
            continue;
        bool continues = true;
        for (int v = 0; v < view_count; v++) {
            const int64_t *stride = views[v]->layout.stride;
            continues &= stride[a] == stride[inner] * views[v]->count[inner];
        }
        if (!continues) {
            inner = a;
            continue;
        }
        for (int v = 0; v < view_count; v++) {
            views[v]->count[inner] *= views[v]->count[a];
            views[v]->count[a] = 1;
        }
    }
}

vxm_status vxm_launch_over(const vxm_site *site, vxm_launch *launch, const int64_t *count,
                           int64_t threads_each, uint32_t *gpu_count, vxm_error *error)
{
    for (int a = 0; a < VXM_AXES; a++)
        gpu_count[a] = (uint32_t)count[a];
    if (!launch->threads)
        launch->threads = VXM_BLOCK_THREADS;
    launch->blocks = vxm_ceil_div(vxm_product(count, VXM_AXES) * threads_each, launch->threads);
    return site->device->ops->launch(site->device, site->queue, launch, error);
}

static vxm_status copy_on_host(const vxm_site *site, const vxm_view *to, const vxm_view *from,
                               vxm_error *error)
{
    static const uint64_t zero;
    static const int64_t in_place[VXM_AXES];
    return vxm_copy_strided(&site->threads, VXM_AXES, to->count, vxm_type_size(to->type),
                            vxm_view_at(to, NULL), to->layout.stride,
                            from ? vxm_view_at(from, NULL) : (const char *)&zero,
                            from ? from->layout.stride : in_place, error);
}

/* The axis along which the view's voxels are adjacent, if it is long enough to fill a warp's
 * accesses; else -1. */
static int row_axis(const vxm_view *view)
{
    for (int a = VXM_X; a >= 0; a--)
        if (llabs(view->layout.stride[a]) == vxm_item_bytes(view->type) &&
            view->count[a] >= VXM_WARP / 2)
            return a;
    return -1;
}

/* A float64 goes as two words. */
static vxm_status transpose(const vxm_site *site, const vxm_view *to, const vxm_view *from,
                            vxm_error *error)
{
    const int x = row_axis(from), y = row_axis(to);
    const int64_t item = vxm_item_bytes(to->type);
    vxm_transpose_arguments arguments = {.height = (int32_t)to->count[y],
                                         .width = (int32_t)to->count[x],
                                         .item = (int32_t)vxm_min(item, 4)};
    int64_t count[VXM_AXES];
    for (int a = 0, others = 0; a < VXM_AXES; a++) {
        const int place = a == x ? VXM_X : a == y ? VXM_Y : others++;
        arguments.in.stride[place] = from->layout.stride[a];
        arguments.out.stride[place] = to->layout.stride[a];
        count[place] = vxm_ceil_div(to->count[a], place < VXM_Y ? 1 : VXM_TRANSPOSED_SIDE);
    }
    vxm_launch launch = {.module = VXM_GPU_MODULE(common, 32),
                         .kernel = "transpose",
                         .buffers = {from->memory, to->memory},
                         .arguments = &arguments,
                         .argument_bytes = sizeof arguments};
    for (int64_t done = 0; done < item; done += 4) {
        arguments.in.offset = from->layout.offset + done;
        arguments.out.offset = to->layout.offset + done;
        VXM_TRY(vxm_launch_over(site, &launch, count, VXM_BLOCK_THREADS, arguments.count, error));
    }
    return VXM_OK;
}

vxm_status vxm_copy_view(const vxm_site *site, const vxm_view *to, const vxm_view *from,
                         vxm_error *error)
{
    if (site->device->runs_on_host)
        return copy_on_host(site, to, from, error);
    vxm_view out = *to, in = from ? *from : *to;
    vxm_merge_axes((vxm_view *[]){&out, &in}, 2);
    if (row_axis(&in) >= 0 && row_axis(&out) >= 0 && row_axis(&in) != row_axis(&out))
        return transpose(site, &out, &in, error);
    vxm_copy_arguments arguments = {.in = in.layout,
                                    .out = out.layout,
                                    .item = (int32_t)vxm_type_size(out.type),
                                    .zero = !from};
    vxm_launch launch = {.module = VXM_GPU_MODULE(common, 32),
                         .kernel = "copy",
                         .buffers = {from ? in.memory : NULL, out.memory},
                         .arguments = &arguments,
                         .argument_bytes = sizeof arguments};
    return vxm_launch_over(site, &launch, out.count, 1, arguments.count, error);
}

vxm_status vxm_peek(const vxm_site *site, void *host, void *memory, int64_t offset, int64_t bytes,
                    vxm_error *error)
{
    if (!site->device->runs_on_host)
        return site->device->ops->peek(site->device, host, memory, offset, bytes, error);
    memcpy(host, (const char *)memory + offset, (size_t)bytes);
    return VXM_OK;
}

typedef struct ranges {
    int64_t count, grain;
    vxm_range_fn *take;
    const void *user;
} ranges;

static vxm_status take_range(void *user, int64_t task, int thread, vxm_error *error)
{
    const ranges *all = user;
    all->take(all->user, task * all->grain, vxm_min((task + 1) * all->grain, all->count), thread);
    return VXM_OK;
}

vxm_status vxm_for_ranges(const vxm_site *site, int64_t count, int64_t grain, vxm_range_fn *take,
                          const void *user, vxm_error *error)
{
    ranges all = {count, vxm_max(grain, 1), take, user};
    return vxm_parallel(&site->threads, vxm_ceil_div(count, all.grain), take_range, &all, error);
}

vxm_indices vxm_place_indices(const int64_t *positions)
{
    vxm_indices indices = {.bytes = 0};
    for (int w = 0; w < 3; w++) {
        indices.offset[w] = indices.bytes;
        indices.bytes += vxm_round_up((positions[w] + INDEX_PADDING) * 4, 256);
    }
    return indices;
}

vxm_status vxm_write_indices(const vxm_site *site, const vxm_window *windows, void *scratch,
                             vxm_indices *indices, vxm_error *error)
{
    *indices = vxm_place_indices(
        (int64_t[]){windows[0].positions, windows[1].positions, windows[2].positions});
    vxm_index_arguments arguments = {.start[3] = (int32_t)(indices->bytes / 4)};
    for (int w = 0; w < 3; w++) {
        arguments.window[w] = windows[w];
        arguments.start[w] = (int32_t)(indices->offset[w] / 4);
    }
    if (site->device->runs_on_host) {
        for (int w = 0; w < 3; w++)
            for (int32_t at = arguments.start[w]; at < arguments.start[w + 1]; at++)
                ((int32_t *)scratch)[at] = vxm_window_index(&windows[w], at - arguments.start[w]);
        return VXM_OK;
    }
    vxm_held_indices *held = site->held;
    held->used = true;
    if (held->valid && !memcmp(held->windows, windows, sizeof held->windows))
        return VXM_OK;
    memcpy(held->windows, windows, sizeof held->windows);
    const vxm_launch launch = {.module = VXM_GPU_MODULE(common, 32),
                               .kernel = "window_indices",
                               .buffers = {[VXM_SCRATCH_BUFFER] = scratch},
                               .arguments = &arguments,
                               .argument_bytes = sizeof arguments,
                               .blocks = vxm_ceil_div(arguments.start[3], VXM_BLOCK_THREADS),
                               .threads = VXM_BLOCK_THREADS};
    return site->device->ops->launch(site->device, site->queue, &launch, error);
}

vxm_status vxm_run_items(const vxm_site *site, vxm_launch *launch, vxm_item_kernel kernel,
                         const int64_t *count, int64_t effort, vxm_error *error)
{
    enum { TASK_EFFORT = 1 << 17 };
    vxm_items *items = (vxm_items *)launch->arguments;
    items->total = (uint32_t)vxm_product(count, VXM_AXES);
    launch->kernel = kernel.name;
    launch->threads = VXM_BLOCK_THREADS;
    if (!items->total)
        return VXM_OK;
    if (!site->device->runs_on_host)
        return vxm_launch_over(site, launch, count, 1, items->count, error);
    for (int a = 0; a < VXM_AXES; a++)
        items->count[a] = (uint32_t)count[a];
    return vxm_for_ranges(site, items->total, TASK_EFFORT / effort, kernel.on_cpu, launch, error);
}

vxm_status vxm_run_segments(const vxm_site *site, vxm_launch *launch, vxm_item_kernel kernel,
                            const int64_t *count, int64_t effort, vxm_error *error)
{
    const bool on_host = site->device->runs_on_host;
    const int64_t segment = on_host ? VXM_CPU_SEGMENT : VXM_GPU_SEGMENT,
                  step = on_host ? 1 : VXM_WARP;
    int64_t segments[VXM_AXES];
    memcpy(segments, count, sizeof segments);
    segments[VXM_X] =
        count[VXM_X] / (segment * step) * step + vxm_min(count[VXM_X] % (segment * step), step);
    ((vxm_items *)launch->arguments)->width = (uint32_t)count[VXM_X];
    return vxm_run_items(site, launch, kernel, segments,
                         effort * vxm_clamp(count[VXM_X], 1, segment), error);
}

vxm_status vxm_clear_bytes(const vxm_site *site, void *memory, int64_t offset, int64_t bytes,
                           vxm_error *error)
{
    const vxm_view words =
        vxm_dense_view(memory, offset, VXM_UINT32, (int64_t[]){1, 1, 1, 1, 1, bytes / 4});
    return vxm_copy_view(site, &words, NULL, error);
}
