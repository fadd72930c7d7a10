/* One thread for each line along the mean's axis. */
#include "kernel/gpu.h"
#include "steps/normalize/finite_mean_shared.h"

/* Build only for: 64 bits. */

KERNEL(sum_finite, VXM_BLOCK_THREADS, const vxm_finite_mean_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *line = in + offset_at(&a.in, index);
    GLOBAL char *state = out + offset_at(&a.out, index);
    double sum = *(GLOBAL double *)state;
    int count = a.depth;
    for (int done = 0; done < a.depth; done += VXM_BATCH) {
        double values[VXM_BATCH];
        load_batch(values, line + done * a.in_step, a.in_type, a.in_step, a.depth - done);
        if (a.in_type >= VXM_FLOAT32) {
            EACH(i, VXM_BATCH)
                if (!is_finite(values[i])) {
                    values[i] = 0;
                    count--;
                }
        }
        EACH(i, VXM_BATCH)
            sum += values[i];
    }
    *(GLOBAL double *)state = sum;
    *(GLOBAL double *)(state + a.out_step) += count;
}

KERNEL(divide_by_count, VXM_BLOCK_THREADS, const vxm_finite_mean_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *both = in + offset_at(&a.in, index);
    *(GLOBAL double *)(out + offset_at(&a.out, index)) = scaled_mean(
        &a.mean, *(GLOBAL const double *)both, *(GLOBAL const double *)(both + a.in_step));
}
