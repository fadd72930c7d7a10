/* One thread for each output. The state is in the scratch buffer. */
#include "kernel/gpu.h"
#include "steps/project/project_shared.h"

/* A thread takes its line in batches. If its voxels are adjacent, a warp's loads
 * are far apart, and cost the same whatever their width. So the first batch then ends where loads
 * of 16 bytes can start. */
INLINE int line_batch_length(GLOBAL const char *from, int type, int64_t step, int left)
{
    const int item = size_of_type(type), odd = (int)((uint64_t)from & 15);
    return min(left, step == item && odd ? (16 - odd) / item : (int)VXM_BATCH);
}

/* Runs the statement for each `i` of such a batch, with its `value`. Past `count`, that is the
 * first voxel again. */
#define EACH_OF_LINE_BATCH(from, type, step, count, statement)                         \
    WITH_VOXEL_TYPE(                                                            \
        type, if ((count) == VXM_BATCH && (step) == sizeof(voxel)) {            \
            union {                                                             \
                uint4 wide[sizeof(voxel)];                                      \
                voxel each[VXM_BATCH];                                          \
            } batch;                                                            \
            EACH(i, (int)sizeof(voxel))                                         \
                batch.wide[i] = ((GLOBAL const uint4 *)(from))[i];              \
            EACH(i, VXM_BATCH) {                                                \
                const voxel value = batch.each[i];                              \
                statement;                                                      \
            }                                                                   \
        } else {                                                                \
            EACH(i, VXM_BATCH) {                                                \
                const voxel value = VOXEL_AT((from) + (i < (count) ? i * (step) : 0)); \
                statement;                                                             \
    }                                                                                  \
    })

/* Returns the length of the batch. Past that, it repeats its first voxel. */
INLINE int load_key_batch(key *keys, GLOBAL const char *line, const vxm_project_arguments *a,
                          int done)
{
    const int op = a->projection.op;
    GLOBAL const char *from = line + done * a->in_step;
    const int count = line_batch_length(from, a->in_type, a->in_step, a->depth - done);
    EACH_OF_LINE_BATCH(from, a->in_type, a->in_step, count,
                       keys[i] = KEY_OF_VOXEL(value, a->in_type, flip_of(op), zero_of(op)))
    return count;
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
    for (int done = 0, count; done < a.depth; done += count) {
        key keys[VXM_BATCH];
        count = load_key_batch(keys, line, &a, done);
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
        for (int done = 0, count; done < a.depth; done += count) {
            count = load_key_batch(keys, line, &a, done);
            EACH(i, VXM_BATCH)
                EACH(t, 3)
                    below[t] += i < count && keys[i] < (lower | (key)(t + 1) << shift);
        }
        key digit = 0;
        EACH(t, 3)
            digit += below[t] <= (a.depth - 1) / 2;
        lower |= digit << shift;
    }
    int not_above = 0;
    for (int done = 0, count; done < a.depth; done += count) {
        count = load_key_batch(keys, line, &a, done);
        EACH(i, VXM_BATCH) {
            not_above += i < count && keys[i] <= lower;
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
    for (int done = 0, count; done < a.depth; done += count) {
        double values[VXM_BATCH];
        GLOBAL const char *from = line + done * a.in_step;
        count = line_batch_length(from, a.in_type, a.in_step, a.depth - done);
        EACH_OF_LINE_BATCH(from, a.in_type, a.in_step, count, values[i] = (double)value)
        if (spread && a.first + done == 0)
            origin = values[0];
        EACH(i, VXM_BATCH)
            if (i < count) {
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
