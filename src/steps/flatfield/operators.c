/* The two operators of `flatfield`: the correction, and the count of pixels where flat <= dark. */
#include "steps/flatfield/flatfield.h"

VXM_GPU_MODULES(flatfield);

static bool suits_wide_kernel(const vxm_call *call)
{
    const vxm_view *in = &call->in;
    return (in->type == VXM_UINT16 || in->type == VXM_FLOAT32) && in->count[VXM_X] % 4 == 0 &&
           call->epilogue.type == VXM_FLOAT32 && !call->epilogue.extremum &&
           vxm_view_is_aligned(in, 0, 4 * vxm_item_bytes(in->type)) &&
           vxm_view_is_aligned(&call->out[0], 0, 16);
}

static vxm_status launch_kernel(const vxm_call *call, bool counting, vxm_error *error)
{
    enum { MAX_DEPTH = 64, ENOUGH_WARPS = 8192, WIDE_DEPTH = 32 };
    const vxm_flatfield *fields = call->node->table;
    vxm_view grid = call->in;
    const vxm_view *out = counting ? &call->state : &call->out[0];
    vxm_flatfield_arguments arguments = {.in = call->in.layout,
                                         .out = out->layout,
                                         .number = {fields->number[0], fields->number[1]},
                                         .flag = call->table_offset,
                                         .epilogue = call->epilogue,
                                         .in_type = call->in.type,
                                         .width = (int32_t)grid.count[VXM_X],
                                         .frames = (int32_t)grid.count[VXM_Z]};
    vxm_launch launch = vxm_call_launch(
        call, VXM_GPU_MODULE(flatfield, counting ? 32 : call->node->bits),
        counting ? "flatfield_count_dim" : "flatfield_correct", &arguments, sizeof arguments);
    launch.buffers[VXM_OUT_BUFFER] = out->memory;
    if (fields->series)
        arguments.blends = call->table_offset + (int64_t)sizeof *fields +
                           call->first[VXM_Z] * (int64_t)sizeof(vxm_blend);
    bool shared_by_frames = !counting;
    for (int field = VXM_FLAT; field <= VXM_DARK_FIELD; field++) {
        const vxm_view *view = vxm_field_view(call, field, counting);
        arguments.field_type[field] = view ? (int)view->type : -1;
        launch.buffers[VXM_OPERAND_BUFFER + field] = view ? view->memory : NULL;
        if (view)
            arguments.field[field] = view->layout;
        shared_by_frames &= !arguments.field[field].stride[VXM_Z];
    }
    if (shared_by_frames && suits_wide_kernel(call)) {
        launch.kernel = "flatfield_correct_wide";
        arguments.depth = WIDE_DEPTH;
        grid.count[VXM_Z] = grid.count[VXM_Y];
        grid.count[VXM_Y] = vxm_ceil_div(arguments.frames, WIDE_DEPTH);
        grid.count[VXM_X] /= 4;
        return vxm_launch_over(&call->site, &launch, grid.count, 1, arguments.count, error);
    }
    grid.count[VXM_X] = vxm_ceil_div(arguments.width, (int64_t)VXM_WARP * VXM_BATCH);
    arguments.depth = shared_by_frames
                          ? (int32_t)vxm_min(MAX_DEPTH, 2 + vxm_view_voxels(&grid) / ENOUGH_WARPS)
                          : 1;
    grid.count[VXM_Z] = vxm_ceil_div(arguments.frames, arguments.depth);
    return vxm_launch_over(&call->site, &launch, grid.count, VXM_WARP, arguments.count, error);
}

static vxm_status correct(const vxm_call *call, vxm_error *error)
{
    if (!call->site.device->runs_on_host)
        return launch_kernel(call, false, error);
    return VXM_SIMD_PICK(vxm_flatfield_correct, call->site.isa, call->node->bits)(call, error);
}

static vxm_status count_dim(const vxm_call *call, vxm_error *error)
{
    if (!call->site.device->runs_on_host)
        return launch_kernel(call, true, error);
    return VXM_SIMD_PICK(vxm_flatfield_count_dim, call->site.isa, call->node->bits)(call, error);
}

static void merge(const vxm_node *node, void *state, const void *other)
{
    *(uint64_t *)state += *(const uint64_t *)other;
}

const vxm_operator vxm_flatfield_correcting = {
    .run = {correct, correct}, .has_epilogue = true, .needs_float64 = true};
const vxm_operator vxm_dim_counting = {.kind = VXM_GLOBAL_REDUCTION,
                                       .run = {count_dim, count_dim},
                                       .merge = merge,
                                       .needs_float64 = true};
