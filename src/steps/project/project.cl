/* One thread for each output. The state is in the scratch buffer. */
#include "kernel/gpu.h"
#include "steps/project/project_shared.h"

/* Past the end of the line, the batch repeats its first voxel. */
INLINE void load_key_batch(key *keys, GLOBAL const char *line, const vxm_project_arguments *a,
                           int done)
{
    const int op = a->projection.op, count = a->depth - done;
    GLOBAL const char *from = line + done * a->in_step;
    WITH_VOXEL_TYPE(a->in_type, EACH(i, VXM_BATCH) keys[i] =
                                    KEY_OF_VOXEL(VOXEL_AT(i < count ? from + i * a->in_step : from),
                                                 a->in_type, flip_of(op), zero_of(op)))
}

KERNEL(project_extremum, VXM_BLOCK_THREADS, const vxm_project_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *line = in + offset_at(&a.in, index);
    GLOBAL char *state = scratch + offset_at(&a.state, index);
    key best = *(GLOBAL key *)state;
    int winner = -1;
    for (int done = 0; done < a.depth; done += VXM_BATCH) {
        key keys[VXM_BATCH];
        load_key_batch(keys, line, &a, done);
        EACH(i, VXM_BATCH)
            if (keys[i] > best) {
                best = keys[i];
                winner = done + i;
            }
    }
    *(GLOBAL key *)state = best;
    if (a.projection.op == VXM_ARGMAX && winner >= 0)
        *(GLOBAL key *)(state + a.state_pitch) = (key)(a.first + winner);
}

#ifndef VXM_NO_FLOAT64
/* Finds the lower middle key two bits at a time, by counting the keys below three thresholds. */
KERNEL(project_median, VXM_BLOCK_THREADS, const vxm_project_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *line = in + offset_at(&a.in, index);
    key keys[VXM_BATCH], lower = 0, above = KEY_NAN, highest = 0;
    for (int shift = 8 * size_of_type(a.in_type) - 2; shift >= 0; shift -= 2) {
        int below[3] = {0, 0, 0};
        for (int done = 0; done < a.depth; done += VXM_BATCH) {
            load_key_batch(keys, line, &a, done);
            EACH(i, VXM_BATCH)
                EACH(t, 3)
                    below[t] += done + i < a.depth && keys[i] < (lower | (key)(t + 1) << shift);
        }
        key digit = 0;
        EACH(t, 3)
            digit += below[t] <= (a.depth - 1) / 2;
        lower |= digit << shift;
    }
    int not_above = 0;
    for (int done = 0; done < a.depth; done += VXM_BATCH) {
        load_key_batch(keys, line, &a, done);
        EACH(i, VXM_BATCH) {
            not_above += done + i < a.depth && keys[i] <= lower;
            above = keys[i] > lower && keys[i] < above ? keys[i] : above;
            highest = keys[i] > highest ? keys[i] : highest;
        }
    }
    store_value(out + offset_at(&a.out, index), a.out_type,
                median_of_keys(lower, not_above > a.depth / 2 ? lower : above, highest, a.in_type));
}
#endif

#if VXM_BITS == 64
KERNEL(project_sums, VXM_BLOCK_THREADS, const vxm_project_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *line = in + offset_at(&a.in, index);
    GLOBAL double *state = (GLOBAL double *)(scratch + offset_at(&a.state, index));
    const int64_t pitch = a.state_pitch / 8;
    const bool spread = a.projection.op == VXM_STD;
    double origin = spread ? state[0] : 0, sum = state[spread ? pitch : 0];
    double squares = spread ? state[2 * pitch] : 0;
    for (int done = 0; done < a.depth; done += VXM_BATCH) {
        double values[VXM_BATCH];
        load_batch(values, line + done * a.in_step, a.in_type, a.in_step, a.depth - done);
        if (spread && a.first + done == 0)
            origin = values[0];
        EACH(i, VXM_BATCH)
            if (done + i < a.depth) {
                const double difference = values[i] - origin;
                sum += difference;
                squares += difference * difference;
            }
    }
    state[spread ? pitch : 0] = sum;
    if (spread) {
        state[0] = origin;
        state[2 * pitch] = squares;
    }
}
#endif

KERNEL(project_finish, VXM_BLOCK_THREADS, const vxm_project_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL const char *state = scratch + offset_at(&a.state, index);
    GLOBAL char *to = out + offset_at(&a.out, index);
#if VXM_BITS == 64
    store_value(to, a.out_type, result_of_state(&a.projection, a.in_type, state, a.state_pitch));
#else
    const key best = *(GLOBAL const key *)state, flip = flip_of(a.projection.op);
    if (a.projection.op == VXM_ARGMAX)
        *(GLOBAL key *)to = *(GLOBAL const key *)(state + a.state_pitch);
    else if (a.in_type == VXM_FLOAT32)
        *(GLOBAL float *)to = real_of_key(best, flip);
    else
        WITH_VOXEL_TYPE(a.in_type, VOXEL_AT(to) = (voxel)integer_of_key(best, a.in_type, flip))
#endif
}
