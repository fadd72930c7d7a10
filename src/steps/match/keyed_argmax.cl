/* A thread for each pixel or, where its scores lie side by side, a warp. The state is in `scratch`.
 */
#include "kernel/gpu.h"
#include "steps/match/match_shared.h"

/* Build only for: 64 bits. */

KERNEL(argmax_take, VXM_BLOCK_THREADS, const vxm_argmax_arguments a)
{
    SHARED double scores[VXM_BLOCK_THREADS];
    SHARED int32_t positions[VXM_BLOCK_THREADS];
    uint32_t index[VXM_AXES];
    const int lane = THREAD % a.lanes;
    const bool inside = unflatten(a.lanes > 1 ? GRID_WARP : GRID_THREAD, a.count, index);
    double best = a.above;
    int32_t position = -1;
    if (inside) {
        const double own =
            a.map_type < 0 ? a.key : value_at(operand1 + offset_at(&a.map, index), a.map_type);
        GLOBAL const char *from = in + offset_at(&a.in, index);
        for (int k = lane; k < a.depth; k += a.lanes) {
            const double score = value_at(operand0 + a.keys + k * a.key_step, a.keys_type) == own
                                     ? value_at(from + k * a.in_step, a.in_type)
                                     : best;
            position = score > best ? k : position;
            best = score > best ? score : best;
        }
    }
    scores[THREAD] = best;
    positions[THREAD] = position;
    BARRIER();
    if (!inside || lane)
        return;
    for (int other = THREAD + 1; other < THREAD + a.lanes; other++) {
        if (scores[other] > best || (scores[other] == best && positions[other] < position)) {
            best = scores[other];
            position = positions[other];
        }
    }
    GLOBAL double *held = (GLOBAL double *)(scratch + offset_at(&a.state, index)),
                  *place = held + a.state_pitch / 8;
    if (position >= 0 && (*place == 0 || best > *held)) {
        *held = best;
        *place = a.first + position + 1;
    }
}

KERNEL(argmax_finish, VXM_BLOCK_THREADS, const vxm_argmax_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    const double place =
        *(GLOBAL const double *)(scratch + offset_at(&a.state, index) + a.state_pitch);
    *(GLOBAL int32_t *)(out + offset_at(&a.out, index)) = place == 0 ? a.none : (int32_t)place - 1;
}
