#include "kernel/simd.h"
#include "steps/rolling_ball/rolling_ball.cl"
#include "steps/rolling_ball/rolling_ball.h"

/* Build only for: 32 bits. */

VXM_GPU_MODULES(rolling_ball);

vxm_status VXM_SIMD(vxm_roll_ball)(const vxm_call *call, vxm_error *error)
{
    const vxm_ball *ball = call->node->table;
    int64_t count[VXM_AXES];
    vxm_ball_arguments a = {.ball = *ball,
                            .in = call->in.layout,
                            .out = call->out[0].layout,
                            .cells = vxm_count_ball_cells(ball, call->out[0].count, count),
                            .cap = call->table_offset + (int64_t)sizeof *ball,
                            .type = call->in.type};
    vxm_dense_strides(VXM_AXES, count, 1, a.stride);
    for (int w = 0; w < 2; w++) {
        a.length[w] = call->node->in.shape[VXM_Y + w];
        a.first_in[w] = call->window[VXM_Y + w].range_start[0];
        a.held[w] = call->in.count[VXM_Y + w];
        a.first_out[w] = call->first[VXM_Y + w];
        a.first_cell[w] = a.first_out[w] / ball->shrink - 1 - 2 * (int64_t)ball->reach;
    }
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(rolling_ball), NULL, &a, sizeof a);
    const int64_t width = 2 * (int64_t)ball->reach + 1;
    VXM_TRY(vxm_run_segments(&call->site, &launch, ITEMS(shrink_frames), count,
                             16 * (int64_t)ball->shrink, error));
    for (a.dilates = 0; a.dilates < 2; a.dilates++) {
        count[VXM_Y] -= width - 1;
        count[VXM_X] -= width - 1;
        a.rolled_rows = count[VXM_Y];
        int64_t strips[VXM_AXES];
        memcpy(strips, count, sizeof strips);
        strips[VXM_Y] = vxm_ceil_div(count[VXM_Y], VXM_BALL_ROWS);
        VXM_TRY(call->site.device->runs_on_host
                    ? vxm_run_segments(&call->site, &launch, ITEMS(roll_ball), count,
                                       1 + width * width / 16, error)
                    : vxm_run_items(&call->site, &launch, GPU_ITEMS(roll_ball), strips, 1, error));
    }
    return vxm_run_segments(&call->site, &launch, ITEMS(enlarge_background), call->out[0].count, 8,
                            error);
}
