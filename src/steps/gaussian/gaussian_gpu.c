/* Choosing and launching the GPU passes of a Gaussian. */
#include <string.h>

#include "steps/gaussian/gaussian.h"
#include "steps/gaussian/gaussian_shared.h"

VXM_GPU_MODULES(gaussian);
VXM_GPU_MODULES(gaussian_volumes);

/* Several times what the largest cards run at once, so that the last wave costs little. */
enum { ENOUGH_BLOCKS = 6000, PLANE = -1 };

typedef struct pass_list {
    int axis[3]; /* or PLANE, for x and y at once */
    int count;
} pass_list;

static pass_list choose_passes(const vxm_node *node)
{
    const int64_t *radius = ((const vxm_blur *)node->table)->radius;
    pass_list passes = {.count = 0};
    if (radius[0])
        passes.axis[passes.count++] = VXM_Z;
    if (node->bits == 32 && radius[2] && vxm_max(radius[1], radius[2]) <= VXM_PLANE_RADIUS) {
        passes.axis[passes.count++] = PLANE;
        return passes;
    }
    if (radius[2])
        passes.axis[passes.count++] = VXM_X;
    if (radius[1] || !passes.count)
        passes.axis[passes.count++] = VXM_Y;
    return passes;
}

static int64_t intermediate_bytes(const vxm_node *node, const int64_t *count)
{
    return vxm_round_up(vxm_size_mul(vxm_product(count, VXM_AXES), node->bits / 8), 256);
}

/* A volume kernel needs none, but whether one suits is known only at the call. */
int64_t vxm_blur_gpu_scratch(const vxm_node *node, const int64_t *in, const int64_t *out)
{
    const pass_list passes = choose_passes(node);
    int64_t count[VXM_AXES], bytes = 0;
    memcpy(count, in, sizeof count);
    for (int p = 0; p + 1 < passes.count; p++) {
        count[passes.axis[p]] = out[passes.axis[p]];
        bytes = vxm_size_add(bytes, intermediate_bytes(node, count));
    }
    return bytes;
}

typedef struct pass_views {
    vxm_view in, out, original;
    vxm_epilogue epilogue;
    bool subtracts;
} pass_views;

static vxm_status launch_pass(const vxm_call *call, const pass_views *views, vxm_launch launch,
                              vxm_blur_pass *pass, const int64_t *count, vxm_error *error)
{
    *pass = (vxm_blur_pass){.in = views->in.layout,
                            .out = views->out.layout,
                            .original = views->original.layout,
                            .epilogue = views->epilogue,
                            .in_type = views->in.type,
                            .original_type = views->subtracts ? (int)views->original.type : -1};
    launch.buffers[VXM_IN_BUFFER] = views->in.memory;
    launch.buffers[VXM_OUT_BUFFER] = views->out.memory;
    launch.buffers[VXM_OPERAND_BUFFER] = views->original.memory;
    return vxm_launch_over(&call->site, &launch, count, launch.threads ? launch.threads : 1,
                           pass->count, error);
}

static void swap_axes(vxm_view *view, int a, int b)
{
    const vxm_view before = *view;
    view->count[a] = before.count[b];
    view->count[b] = before.count[a];
    view->layout.stride[a] = before.layout.stride[b];
    view->layout.stride[b] = before.layout.stride[a];
}

static vxm_status filter_lines(const vxm_call *call, pass_views views, int axis,
                               const vxm_indices *indices, vxm_error *error)
{
    const vxm_blur *blur = call->node->table;
    vxm_line_arguments arguments = {.in_step = views.in.layout.stride[axis],
                                    .out_step = views.out.layout.stride[axis],
                                    .original_step = views.original.layout.stride[axis],
                                    .indices = indices->offset[axis - VXM_Z],
                                    .weights = call->table_offset + blur->weights[axis - VXM_Z],
                                    .slot = axis == VXM_X ? VXM_X : VXM_Y,
                                    .length = (int32_t)views.out.count[axis],
                                    .radius = (int32_t)blur->radius[axis - VXM_Z],
                                    .height = (int32_t)views.out.count[VXM_Y]};
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(gaussian, call->node->bits),
                                        "blur_lines", &arguments, sizeof arguments);
    if (axis == VXM_X && call->node->bits == 32 && arguments.height >= VXM_PLANE_ROWS / 4) {
        launch.kernel = "blur_rows";
        launch.threads = VXM_PLANE_THREADS;
        views.out.count[VXM_Y] = vxm_ceil_div(arguments.height, VXM_PLANE_ROWS);
        views.out.count[VXM_X] = vxm_ceil_div(arguments.length, VXM_PLANE_COLUMNS);
        return launch_pass(call, &views, launch, &arguments.pass, views.out.count, error);
    }
    views.in.layout.stride[axis] = 0;
    views.out.layout.stride[axis] *= VXM_BATCH;
    views.original.layout.stride[axis] *= VXM_BATCH;
    views.out.count[axis] = vxm_ceil_div(arguments.length, VXM_BATCH);
    /* Batches that share input then run together, and find it in the cache. */
    swap_axes(&views.in, axis, arguments.slot);
    swap_axes(&views.out, axis, arguments.slot);
    swap_axes(&views.original, axis, arguments.slot);
    return launch_pass(call, &views, launch, &arguments.pass, views.out.count, error);
}

static bool suits_stack_kernel(const vxm_call *call)
{
    const vxm_view *in = &call->in;
    return call->node->bits == 32 &&
           ((const vxm_blur *)call->node->table)->radius[0] <= VXM_STACK_RADIUS &&
           (in->type == VXM_UINT16 || in->type == VXM_FLOAT32) && in->count[VXM_X] % 4 == 0 &&
           vxm_view_is_aligned(in, 0, 4 * vxm_item_bytes(in->type));
}

static vxm_status filter_stacks(const vxm_call *call, const pass_views *views,
                                const vxm_indices *indices, vxm_error *error)
{
#define NAME(radius) "blur_stacks_" #radius,
    static const char *const kernels[] = {VXM_STACK_RADII(NAME)};
    const vxm_blur *blur = call->node->table;
    const int64_t radius = blur->radius[0], frames = views->out.count[VXM_Z];
    vxm_view grid = views->out;
    grid.count[VXM_X] /= 4;
    grid.count[VXM_Z] = 1;
    const int64_t runs =
        vxm_ceil_div((int64_t)ENOUGH_BLOCKS * VXM_PLANE_THREADS, vxm_view_voxels(&grid));
    vxm_stack_arguments arguments = {.in_step = views->in.layout.stride[VXM_Z],
                                     .out_step = views->out.layout.stride[VXM_Z],
                                     .indices = indices->offset[0],
                                     .frames = (int32_t)frames,
                                     .depth =
                                         (int32_t)vxm_max(vxm_ceil_div(frames, runs), 8 * radius)};
    for (int64_t k = 0; k <= 2 * radius; k++)
        arguments.weights[k] =
            ((const float *)((const char *)blur + blur->weights[0]))[2 * radius - k];
    grid.count[VXM_Z] = vxm_ceil_div(frames, arguments.depth);
    return launch_pass(call, views,
                       vxm_call_launch(call, VXM_GPU_MODULE(gaussian, 32), kernels[radius - 1],
                                       &arguments, sizeof arguments),
                       &arguments.pass, grid.count, error);
}

static void copy_weights(float *to, const vxm_blur *blur, int w)
{
    memcpy(to, (const char *)blur + blur->weights[w],
           (size_t)(2 * blur->radius[w] + 1) * sizeof *to);
}

static vxm_status filter_planes(const vxm_call *call, const pass_views *views,
                                const vxm_indices *indices, vxm_error *error)
{
    const vxm_blur *blur = call->node->table;
    const int64_t *out = views->out.count;
    const int64_t strips = vxm_ceil_div(out[VXM_X], VXM_PLANE_COLUMNS);
    const int64_t cuts = vxm_ceil_div(ENOUGH_BLOCKS, vxm_product(out, VXM_Y) * strips);
    const int64_t block_height =
        vxm_round_up(vxm_max(vxm_ceil_div(out[VXM_Y], cuts), 4 * blur->radius[1]), VXM_PLANE_ROWS);
    vxm_plane_arguments arguments = {.y_indices = indices->offset[1],
                                     .x_indices = indices->offset[2],
                                     .height = (int32_t)out[VXM_Y],
                                     .width = (int32_t)out[VXM_X],
                                     .y_radius = (int32_t)blur->radius[1],
                                     .x_radius = (int32_t)blur->radius[2],
                                     .block_height = (int32_t)block_height};
    copy_weights(arguments.y_weights, blur, 1);
    copy_weights(arguments.x_weights, blur, 2);
    vxm_launch launch = vxm_call_launch(call, VXM_GPU_MODULE(gaussian, 32), "blur_planes",
                                        &arguments, sizeof arguments);
    launch.threads = VXM_PLANE_THREADS;
    /* With z fastest, the blocks that raise one part of a projection find it in the cache. */
    const int64_t count[VXM_AXES] = {out[VXM_P], out[VXM_T],
                                     out[VXM_C], vxm_ceil_div(out[VXM_Y], block_height),
                                     strips,     out[VXM_Z]};
    return launch_pass(call, views, launch, &arguments.pass, count, error);
}

typedef struct volume_kernel {
    const char *names[2 * VXM_EPILOGUES];
    int radius, z_radius, columns, frames, least_useful_percent;
} volume_kernel;

static bool suits_volume_kernels(const vxm_call *call)
{
    const vxm_blur *blur = call->node->table;
    const vxm_view *in = &call->in;
    const int64_t item = vxm_item_bytes(in->type), frame = in->layout.stride[VXM_Z];
    return call->site.device->suits_large_kernels && call->node->bits == 32 &&
           (in->type == VXM_UINT16 || in->type == VXM_FLOAT32) && blur->radius[0] &&
           call->window[VXM_Z].border != VXM_CONSTANT && in->layout.stride[VXM_X] == item &&
           frame >= 0 && frame % item == 0 && frame / item * in->count[VXM_Z] <= UINT32_MAX &&
           blur->radius[1] == blur->radius[2] &&
           !memcmp((const char *)blur + blur->weights[1], (const char *)blur + blur->weights[2],
                   (size_t)(2 * blur->radius[1] + 1) * sizeof(float));
}

/* A multiprocessor runs one block at a time. Returns 0 if no height keeps them busy enough. */
static int64_t volume_block_height(const vxm_call *call, const volume_kernel *kernel)
{
    const int64_t *out = call->out[0].count, units = call->site.device->multiprocessors;
    const int64_t run_up = 2 * ((const vxm_blur *)call->node->table)->radius[1] + VXM_VOLUME_STAGES;
    const int64_t blocks = vxm_product(out, VXM_Z) * vxm_ceil_div(out[VXM_Z], kernel->frames) *
                           vxm_ceil_div(out[VXM_X], kernel->columns);
    const int64_t useful_turns = vxm_product(out, VXM_AXES) / kernel->frames / kernel->columns;
    int64_t best = 0, fewest_turns = 100 * useful_turns / kernel->least_useful_percent / units;
    /* More cuts fill the waves better, until their run-ups alone cost too much. */
    for (int64_t cuts = 1; blocks * (out[VXM_Y] + cuts * run_up) < fewest_turns * units; cuts++) {
        const int64_t height = vxm_ceil_div(out[VXM_Y], cuts);
        const int64_t turns = vxm_ceil_div(blocks * cuts, units) * (height + run_up);
        if (turns < fewest_turns) {
            fewest_turns = turns;
            best = height;
        }
    }
    return best;
}

/* NULL where separate passes are needed, or faster. */
static const volume_kernel *choose_volume_kernel(const vxm_call *call, int64_t *block_height)
{
#define NAME_OF(radius, z_radius, columns, frames, type, epilogue) \
    "blur_volumes_" #radius "_" #z_radius "_" #type "_" #epilogue,
#define KERNEL_OF(radius, z_radius, columns, frames, percent)        \
    {{VXM_VOLUME_FORMS(NAME_OF, radius, z_radius, columns, frames)}, \
     radius,                                                         \
     z_radius,                                                       \
     columns,                                                        \
     frames,                                                         \
     percent},
    static const volume_kernel kernels[] = {VXM_VOLUME_SHAPES(KERNEL_OF)};
    const int64_t *radius = ((const vxm_blur *)call->node->table)->radius,
                  *out = call->out[0].count;
    if (!suits_volume_kernels(call))
        return NULL;
    for (const volume_kernel *k = kernels; k < kernels + sizeof kernels / sizeof *k; k++) {
        if (radius[0] > k->z_radius || radius[1] > k->radius ||
            radius[1] < k->radius - VXM_VOLUME_SLACK || out[VXM_X] < k->columns ||
            out[VXM_Z] < k->frames)
            continue;
        *block_height = volume_block_height(call, k);
        return *block_height ? k : NULL;
    }
    return NULL;
}

static int epilogue_of(const pass_views *views)
{
    const vxm_epilogue *epilogue = &views->epilogue;
    if (!epilogue->op_count && views->subtracts && epilogue->extremum)
        return VXM_SUBTRACTED_AND_PROJECTED;
    return epilogue->op_count || views->subtracts || epilogue->extremum ||
                   epilogue->type != VXM_FLOAT32
               ? VXM_ANY_EPILOGUE
               : VXM_STORED;
}

static vxm_status filter_volumes(const vxm_call *call, const volume_kernel *kernel,
                                 int64_t block_height, const vxm_indices *indices, vxm_error *error)
{
    const vxm_blur *blur = call->node->table;
    const int64_t *out = call->out[0].count;
    const pass_views views = {call->in, call->out[0], vxm_blur_original(call), call->epilogue,
                              blur->subtracts};
    vxm_volume_arguments arguments = {
        .indices = {indices->offset[0], indices->offset[1], indices->offset[2]},
        .frames = (int32_t)out[VXM_Z],
        .height = (int32_t)out[VXM_Y],
        .width = (int32_t)out[VXM_X],
        .z_radius = (int32_t)blur->radius[0],
        .radius = (int32_t)blur->radius[1],
        .block_height = (int32_t)block_height,
        .frame_voxels = (uint32_t)(call->in.layout.stride[VXM_Z] / vxm_item_bytes(call->in.type))};
    copy_weights(arguments.z_weights, blur, 0);
    copy_weights(arguments.weights, blur, 1);
    vxm_launch launch = vxm_call_launch(
        call, VXM_GPU_MODULE(gaussian_volumes, 32),
        kernel->names[(call->in.type == VXM_FLOAT32) * VXM_EPILOGUES + epilogue_of(&views)],
        &arguments, sizeof arguments);
    launch.threads = VXM_BLOCK_THREADS;
    const int64_t count[VXM_AXES] = {out[VXM_P],
                                     out[VXM_T],
                                     out[VXM_C],
                                     vxm_ceil_div(out[VXM_Y], block_height),
                                     vxm_ceil_div(out[VXM_X], kernel->columns),
                                     vxm_ceil_div(out[VXM_Z], kernel->frames)};
    return launch_pass(call, &views, launch, &arguments.pass, count, error);
}

vxm_status vxm_blur_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_node *node = call->node;
    const vxm_blur *blur = node->table;
    const vxm_type real = node->bits == 64 ? VXM_FLOAT64 : VXM_FLOAT32;
    const pass_list passes = choose_passes(node);
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    int64_t block_height;
    const volume_kernel *kernel = choose_volume_kernel(call, &block_height);
    if (kernel)
        return filter_volumes(call, kernel, block_height, &indices, error);
    pass_views views = {.out = call->in, .original = vxm_blur_original(call)};
    int64_t used = indices.bytes;
    for (int p = 0; p < passes.count; p++) {
        const int axis = passes.axis[p];
        views.in = views.out;
        if (p + 1 < passes.count) {
            views.out.count[axis] = call->out[0].count[axis];
            views.out = vxm_dense_view(call->scratch, used, real, views.out.count);
            views.epilogue = (vxm_epilogue){.type = real};
            used += intermediate_bytes(node, views.out.count);
        } else {
            views.out = call->out[0];
            views.epilogue = call->epilogue;
            views.subtracts = blur->subtracts;
        }
        const bool marches = axis == VXM_Z && p + 1 < passes.count && suits_stack_kernel(call);
        VXM_TRY(axis == PLANE ? filter_planes(call, &views, &indices, error)
                : marches     ? filter_stacks(call, &views, &indices, error)
                              : filter_lines(call, views, axis, &indices, error));
    }
    return VXM_OK;
}
