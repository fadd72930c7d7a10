/* The arguments of the kernels that resample, and their launch. */
#include "steps/resample/kernels.h"

#include <stddef.h>
#include <string.h>

VXM_GPU_MODULES(warp);

/* Positions are cut to 24 bits of fraction. Half of the last one rounds them, so that a position
 * which is whole but for the matrix's rounding has a single tap. */
enum { ROUNDING = 1 << 7 };

static vxm_slope slope_of(double entry)
{
    const double scaled = entry * 0x1p32, high = floor(scaled);
    return (vxm_slope){.high = (int64_t)high,
                       .low = (uint32_t)fmin((scaled - high) * 0x1p32, UINT32_MAX)};
}

static vxm_warp_axis axis_of(const vxm_call *call, int w)
{
    const vxm_warp_table *table = call->node->table;
    const double *row = table->mapping.matrix[w];
    const double half = table->interpolation == VXM_NEAREST_TAP ? 0.5 : 0;
    return (vxm_warp_axis){.slopes = {slope_of(row[0]), slope_of(row[1]), slope_of(row[2])},
                           .offset = vxm_fixed_position(row[3] + half) + ROUNDING,
                           .stride = call->in.layout.stride[VXM_Z + w],
                           .length = (int32_t)call->node->in.shape[VXM_Z + w],
                           .first_held = (int32_t)call->window[VXM_Z + w].first,
                           .held = (int32_t)call->in.count[VXM_Z + w],
                           .place = w};
}

/* The fill is a value of the type. */
static uint64_t bits_of_voxel(double fill, vxm_type type)
{
    uint64_t bits = 0;
    if (type == VXM_FLOAT64)
        memcpy(&bits, &fill, sizeof fill);
    else if (type == VXM_FLOAT32)
        memcpy(&bits, &(float){(float)fill}, sizeof(float));
    else
        bits = (uint64_t)(int64_t)fill;
    return bits;
}

/* A patch spans x and another moving axis. A run lies along an axis on which the taps stay the
 * same, if one is long enough. */
static void choose_axes(const vxm_warp_table *table, vxm_warp *warp)
{
    enum { SHORTEST_RUN = 4 };
    warp->across = table->moves[0] && !table->moves[1] ? VXM_Z : VXM_Y;
    warp->run = warp->across;
    for (int a = 0; a < VXM_AXES; a++) {
        const bool varies = table->shift_strides[a] || (a >= VXM_Z && table->moves[a - VXM_Z]);
        if (!varies && a != warp->across &&
            warp->count[a] >= SHORTEST_RUN * (a == VXM_X ? VXM_WARP : 1))
            warp->run = a;
    }
}

static vxm_warp arguments_of(const vxm_call *call)
{
    const vxm_warp_table *table = call->node->table;
    const bool picks = table->interpolation == VXM_NEAREST_TAP;
    vxm_warp warp = {.in = call->in.layout,
                     .out = call->out[0].layout,
                     .shifts.offset =
                         table->frame_count
                             ? call->table_offset + (int64_t)offsetof(vxm_warp_table, shifts)
                             : -1,
                     .epilogue = call->epilogue,
                     .fill = table->fill,
                     .fill_bits = picks ? bits_of_voxel(table->fill, call->in.type) : 0,
                     .repeats_edges = table->repeats_edges,
                     .in_type = call->in.type};
    for (int w = 2; w >= 0; w--) {
        warp.first[w] = (uint32_t)call->first[VXM_Z + w];
        if (table->moves[w]) {
            warp.axes[2 - warp.moving_count++] = axis_of(call, w);
            warp.in.stride[VXM_Z + w] = 0;
        }
    }
    for (int s = 0; s < 3 - warp.moving_count; s++)
        warp.axes[s] = (vxm_warp_axis){.length = 1, .held = 1, .place = -1};
    for (int a = 0; a < VXM_AXES; a++) {
        warp.count[a] = (uint32_t)call->out[0].count[a];
        warp.shifts.stride[a] = table->shift_strides[a];
        warp.shifts.offset += call->first[a] * table->shift_strides[a];
    }
    choose_axes(table, &warp);
    return warp;
}

static vxm_status run_on_cpu(const vxm_call *call, vxm_error *error)
{
    static const int tap_counts[] = {
        [VXM_NEAREST_TAP] = 1, [VXM_LINEAR_TAPS] = 2, [VXM_CUBIC_TAPS] = 4};
    const vxm_warp warp = arguments_of(call);
    const vxm_warp_table *table = call->node->table;
    return VXM_SIMD_PICK(vxm_warp_on_cpu, call->site.isa,
                         call->node->bits)(call, &warp, tap_counts[table->interpolation], error);
}

static vxm_status run_on_gpu(const vxm_call *call, vxm_error *error)
{
    const vxm_warp_table *table = call->node->table;
    vxm_warp warp = arguments_of(call);
    /* A square patch has the fewest taps, but a run along x is best served by whole warps. */
    warp.lane_bits = warp.run == VXM_X ? 5 : 4;
    const int64_t lanes = 1 << warp.lane_bits, rows = VXM_BLOCK_THREADS / lanes;
    warp.run_step = (int32_t)(warp.run == VXM_X ? lanes : warp.run == warp.across ? rows : 1);
    int64_t blocks[VXM_AXES];
    for (int a = 0; a < VXM_AXES; a++)
        blocks[a] =
            vxm_ceil_div(warp.count[a], (a == warp.run ? VXM_BATCH : 1) * (a == VXM_X ? lanes
                                                                           : a == warp.across ? rows
                                                                                              : 1));
    const char *kernel = table->interpolation == VXM_NEAREST_TAP  ? "warp_nearest"
                         : table->interpolation == VXM_CUBIC_TAPS ? "warp_cubic"
                         : warp.run == warp.across                ? "warp_linear"
                                                                  : "warp_linear_runs";
    vxm_launch launch =
        vxm_call_launch(call, VXM_GPU_MODULE(warp, call->node->bits), kernel, &warp, sizeof warp);
    return vxm_launch_over(&call->site, &launch, blocks, VXM_BLOCK_THREADS, warp.blocks, error);
}

const vxm_operator vxm_interpolating = {.run = {run_on_cpu, run_on_gpu}, .has_epilogue = true};
const vxm_operator vxm_picking_nearest = {.run = {run_on_cpu, run_on_gpu}};
