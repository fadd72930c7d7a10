#include "kernel/simd.h"
#include "steps/moments/moments.cl"
#include "steps/moments/moments.h"

VXM_GPU_MODULES(moments);

vxm_status VXM_SIMD(vxm_take_moments)(const vxm_call *call, vxm_error *error)
{
    const vxm_moments *moments = call->node->table;
    const vxm_moment_line *lines = (const vxm_moment_line *)(moments + 1);
    int64_t count[VXM_AXES];
    vxm_moment_arguments a = {
        .in_type = call->in.type,
        .out_type = call->out[0].type,
        .in = call->in.layout,
        .out = call->out[0].layout,
        .window = {call->window[VXM_Z], call->window[VXM_Y], call->window[VXM_X]},
        .sums = -1,
        .cells = vxm_count_with_borders(call->node, call->out[0].count, count),
        .lines = call->table_offset + (int64_t)sizeof *moments,
        .count = 1,
        .result = moments->result};
    vxm_dense_strides(VXM_AXES, count, 1, a.stride);
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(moments), NULL, &a, sizeof a);
    VXM_TRY(vxm_run_segments(&call->site, &launch, ITEMS(lay_out_voxels), count, 1, error));
    for (int turn = 0; turn < moments->turns; turn++) {
        a.line_count = moments->is_ball ? moments->line_count : 1;
        a.step = a.stride[moments->is_ball ? VXM_X : moments->axes[turn]];
        for (int axis = VXM_Z; axis < VXM_AXES; axis++) {
            if (!moments->is_ball && axis != moments->axes[turn])
                continue;
            a.corner += call->node->footprint[axis].width / 2 * a.stride[axis];
            count[axis] = call->out[0].count[axis];
        }
        int64_t taps = 0;
        for (int n = 0; n < a.line_count; n++)
            taps += lines++->count;
        a.each_count = a.count;
        a.count *= taps;
        a.next_sums = (1 + 2 * turn) * a.cells;
        a.is_last = turn + 1 == moments->turns;
        VXM_TRY(vxm_run_segments(&call->site, &launch, ITEMS(sum_windows), count, taps, error));
        a.sums = a.next_sums;
        a.lines += (int64_t)sizeof *lines;
    }
    return VXM_OK;
}
