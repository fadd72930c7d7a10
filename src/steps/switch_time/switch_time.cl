/* One thread for each pixel. */
#include "kernel/gpu.h"
#include "steps/switch_time/switch_time_shared.h"

/* Build only for: 64 bits. */

CROWDED_KERNEL(switch_scan, VXM_BLOCK_THREADS, 6, const vxm_switch_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *from = in + offset_at(&a.in, index);
    const int width = a.switching.width;
    const int64_t apart = width * a.in_step;
    double difference = 0, highest = 0, lowest = 0;
    int rise = width, fall = width;
    WITH_VOXEL_TYPE(
        a.in_type,
        UNROLL_BY_4 for (int k = 0; k < width; k++) difference +=
        (double)VOXEL_AT(from + apart + k * a.in_step) - (double)VOXEL_AT(from + k * a.in_step);
        highest = lowest = difference;
        UNROLL_BY_4 for (int k = width + 1; k <= a.switching.length - width; k++) {
            difference = slide(difference, VOXEL_AT(from), VOXEL_AT(from + apart),
                               VOXEL_AT(from + 2 * apart));
            from += a.in_step;
            rise = difference > highest ? k : rise;
            fall = difference < lowest ? k : fall;
            highest = difference > highest ? difference : highest;
            lowest = difference < lowest ? difference : lowest;
        })
    extremes found = {highest, lowest, (double)rise, (double)fall};
    if (is_finite(difference))
        mend_absorbed(&found, &a.switching, in + offset_at(&a.in, index), a.in_step, a.in_type);
    for (int i = 0; i < a.figures; i++)
        *(GLOBAL double *)(out + offset_at(&a.out, index) + i * a.out_step) =
            figure_of(a.first_figure + i, difference, &found);
}

KERNEL(switch_pick, VXM_BLOCK_THREADS, const vxm_switch_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    double sides[2] = {0, 0};
    if (a.operand_count > 0)
        sides[0] = *(GLOBAL const double *)(operand0 + offset_at(&a.operand[0], index));
    if (a.operand_count > 1)
        sides[1] = *(GLOBAL const double *)(operand1 + offset_at(&a.operand[1], index));
    store_value(out + offset_at(&a.out, index), a.out_type,
                pick_result(&a.switching, in + offset_at(&a.in, index), a.in_step, sides,
                            a.out_type == VXM_INT32));
}
