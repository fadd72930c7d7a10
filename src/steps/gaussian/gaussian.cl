/* A thread makes a batch of neighbouring outputs from a sliding window in registers, so that each
 * voxel it loads feeds up to VXM_BATCH multiply-adds. Loops end at the last tap rather than run
 * over zero weights, which would spread NaN too far. */
#include "kernel/gpu.h"
#include "steps/gaussian/gaussian_shared.h"

INLINE void subtract_from(real *values, GLOBAL const char *original, int type, int64_t step,
                          int count)
{
    real originals[VXM_BATCH];
    if (count >= VXM_BATCH)
        load_run_of(originals, original, type, step, VXM_BATCH);
    else
        load_batch(originals, original, type, step, count);
    EACH(i, VXM_BATCH)
        values[i] = originals[i] - values[i];
}

enum { TAPS_AT_ONCE = 8 };

/* One axis, at any radius. */
KERNEL(blur_lines, VXM_BLOCK_THREADS, const vxm_line_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.pass.count, index))
        return;
    const int first = VXM_BATCH * (int)(a.slot == VXM_X ? index[VXM_X] : index[VXM_Y]);
    GLOBAL const char *line = in + offset_at(&a.pass.in, index);
    GLOBAL const int32_t *indices = (GLOBAL const int32_t *)(scratch + a.indices) + first;
    GLOBAL const real *weights = (GLOBAL const real *)(table + a.weights);
    real window[VXM_BATCH + TAPS_AT_ONCE], sums[VXM_BATCH];
    gather(window, line, a.pass.in_type, a.in_step, indices, VXM_BATCH);
    EACH(i, VXM_BATCH)
        sums[i] = weights[0] * window[i];
    for (int done = 0; done < 2 * a.radius; done += TAPS_AT_ONCE) {
        gather(window + VXM_BATCH, line, a.pass.in_type, a.in_step, indices + VXM_BATCH + done,
               TAPS_AT_ONCE);
        EACH(k, TAPS_AT_ONCE)
            if (done + k / 2 * 2 < 2 * a.radius) {
                const real weight = weights[done + k + 1];
                EACH(i, VXM_BATCH)
                    sums[i] = fma(weight, window[i + k + 1], sums[i]);
            }
        EACH(i, VXM_BATCH)
            window[i] = window[i + TAPS_AT_ONCE];
    }
    if (a.pass.original_type >= 0)
        subtract_from(sums, operand0 + offset_at(&a.pass.original, index), a.pass.original_type,
                      a.original_step, a.length - first);
    emit_batch(out + offset_at(&a.pass.out, index), a.out_step, a.length - first, sums, table,
               &a.pass.epilogue);
}

#if VXM_BITS == 32

/* Four columns of uint16 or float32, at an aligned address. */
INLINE void load_columns(float *values, GLOBAL const char *from, int32_t frame, const bool is_float,
                         const vxm_stack_arguments *a)
{
    from += max(frame, 0) * a->in_step;
    if (is_float) {
        spread_four(values, *(GLOBAL const float4 *)from);
    } else {
        const uint2 bits = *(GLOBAL const uint2 *)from;
        EACH(i, 4)
            values[i] = (float)((i < 2 ? bits.x : bits.y) >> i % 2 * 16 & 0xffff);
    }
    EACH(i, 4)
        values[i] = frame < 0 ? 0 : values[i];
}

/* Each frame is one tap of every sum under way, and sums[0] is the next to be complete. They start
 * as -0, which changes nothing that it is added to. */
INLINE void take_frame(float sums[][4], const float *values, const int radius,
                       const vxm_stack_arguments *a)
{
    EACH(k, 2 * radius + 1)
        EACH(i, 4)
            sums[k][i] = fma(a->weights[k], values[i], k < 2 * radius ? sums[k + 1][i] : -0.0F);
}

/* Along z into scratch memory, for aligned rows. A thread takes four columns through a run of
 * frames, and so loads each voxel once. */
#define STACK_KERNEL(RADIUS)                                                                       \
    KERNEL(blur_stacks_##RADIUS, VXM_BLOCK_THREADS, const vxm_stack_arguments a)                   \
    {                                                                                              \
        uint32_t index[VXM_AXES];                                                                  \
        if (!unflatten(GRID_THREAD, a.pass.count, index))                                          \
            return;                                                                                \
        const int first = (int)index[VXM_Z] * a.depth, count = min(a.depth, a.frames - first);     \
        index[VXM_Z] = 0;                                                                          \
        index[VXM_X] *= 4;                                                                         \
        GLOBAL const char *from = in + offset_at(&a.pass.in, index);                               \
        GLOBAL char *to = out + offset_at(&a.pass.out, index) + (first - 2 * RADIUS) * a.out_step; \
        GLOBAL const int32_t *frames = (GLOBAL const int32_t *)(scratch + a.indices) + first;      \
        float sums[2 * RADIUS + 1][4] = {{0}};                                                     \
        NO_UNROLL for (int z = 0; z < count + 2 * RADIUS; z += FRAMES_AT_ONCE)                     \
        {                                                                                          \
            float values[FRAMES_AT_ONCE][4];                                                       \
            if (a.pass.in_type == VXM_FLOAT32) {                                                   \
                EACH(f, FRAMES_AT_ONCE)                                                            \
                    load_columns(values[f], from, frames[z + f], true, &a);                        \
            } else {                                                                               \
                EACH(f, FRAMES_AT_ONCE)                                                            \
                    load_columns(values[f], from, frames[z + f], false, &a);                       \
            }                                                                                      \
            EACH(f, FRAMES_AT_ONCE) {                                                              \
                take_frame(sums, values[f], RADIUS, &a);                                           \
                if ((uint32_t)(z + f - 2 * RADIUS) < (uint32_t)count)                              \
                    *(GLOBAL float4 *)to = four_of(sums[0]);                                       \
                to += a.out_step;                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

enum { FRAMES_AT_ONCE = 4 };
VXM_STACK_RADII(STACK_KERNEL)

/* Pitches of an odd number of float4s let each thread of a warp take a row of its own. */
enum {
    LAST_TAP = 2 * VXM_PLANE_RADIUS,
    RAW_PITCH = VXM_PLANE_COLUMNS + LAST_TAP + 4,
    RING_PITCH = VXM_PLANE_COLUMNS + 4,
    RING_ROWS = VXM_PLANE_ROWS + LAST_TAP,
    RING_BATCHES = RING_ROWS / VXM_BATCH,
    WINDOW = VXM_BATCH + LAST_TAP + 4
};

/* A macro, since OpenCL's pointers to weights differ by where those lie. */
#define TAKE_TWO_TAPS(sums, weights, window, k) \
    EACH(tap, 2)                                \
        EACH(i, VXM_BATCH)                      \
    (sums)[i] = fma((weights)[(k) + tap], (window)[i + (k) + tap], (sums)[i])
/* Up to LAST_TAP of them, after the first. */
#define TAKE_ROW_TAPS(sums, weights, window, row, pairs)    \
    EACH_BELOW(pair, pairs, {                               \
        if (pair % 2 == 0)                                  \
            load_four(window, row, pair / 2 + 5);           \
        TAKE_TWO_TAPS(sums, weights, window, 2 * pair + 1); \
    })

INLINE void load_four(float *window, IN_SHARED const float4 *row, const int four_at)
{
    const float4 four = row[four_at];
    window[4 * four_at] = four.x;
    window[4 * four_at + 1] = four.y;
    window[4 * four_at + 2] = four.z;
    window[4 * four_at + 3] = four.w;
}

INLINE void filter_row(IN_SHARED float4 *to, IN_SHARED const float4 *row, const float *weights,
                       int radius)
{
    float window[WINDOW], sums[VXM_BATCH];
    EACH(four_at, 5)
        load_four(window, row, four_at);
    EACH(i, VXM_BATCH)
        sums[i] = weights[0] * window[i];
    TAKE_ROW_TAPS(sums, weights, window, row, radius);
    EACH(four_at, VXM_BATCH / 4) {
        float4 four;
        four.x = sums[4 * four_at];
        four.y = sums[4 * four_at + 1];
        four.z = sums[4 * four_at + 2];
        four.w = sums[4 * four_at + 3];
        to[four_at] = four;
    }
}

/* Row `row` of the window that starts at the ring's batch `batch`. */
INLINE float ring_value(IN_SHARED const float *column, int batch, const int row)
{
    batch += row / VXM_BATCH;
    batch -= batch >= RING_BATCHES ? RING_BATCHES : 0;
    return (column + batch * (VXM_BATCH * RING_PITCH))[row % VXM_BATCH * RING_PITCH];
}

INLINE void filter_column(float *sums, IN_SHARED const float *column, int batch,
                          const float *weights, int radius)
{
    float window[WINDOW];
    EACH(row, VXM_BATCH + 2)
        window[row] = ring_value(column, batch, row);
    EACH(i, VXM_BATCH)
        sums[i] = weights[0] * window[i];
    EACH_BELOW(pair, radius, {
        const int row = 2 * pair + VXM_BATCH + 2;
        window[row] = ring_value(column, batch, row);
        window[row + 1] = ring_value(column, batch, row + 1);
        TAKE_TWO_TAPS(sums, weights, window, 2 * pair + 1);
    });
}

/* Along x, at any radius, where the lanes of blur_lines would each read a cache line of their own.
 * A block brings in the voxels for LAST_TAP taps at a time. */
KERNEL(blur_rows, VXM_PLANE_THREADS, const vxm_line_arguments a)
{
    SHARED float4 raw[VXM_PLANE_ROWS * RAW_PITCH / 4];
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, a.pass.count, index);
    const int top = (int)index[VXM_Y] * VXM_PLANE_ROWS,
              left = (int)index[VXM_X] * VXM_PLANE_COLUMNS;
    const int row = THREAD % VXM_PLANE_ROWS, first = THREAD / VXM_PLANE_ROWS * VXM_BATCH;
    index[VXM_Y] = top;
    index[VXM_X] = 0;
    GLOBAL const char *from = in + offset_at(&a.pass.in, index);
    GLOBAL const int32_t *columns = (GLOBAL const int32_t *)(scratch + a.indices) + left + THREAD;
    GLOBAL const float *weights = (GLOBAL const float *)(table + a.weights);
    IN_SHARED const float4 *own = raw + (row * RAW_PITCH + first) / 4;
    float sums[VXM_BATCH], window[WINDOW];
    for (int done = 0; done < 2 * a.radius; done += LAST_TAP) {
        const int32_t column = left + THREAD + done < a.length + 2 * a.radius ? columns[done] : -1;
        EACH(part, VXM_PLANE_ROWS / VXM_BATCH) {
            float values[VXM_BATCH];
            load_batch(values,
                       from + column * a.in_step + part * VXM_BATCH * a.pass.in.stride[VXM_Y],
                       a.pass.in_type, a.pass.in.stride[VXM_Y],
                       column < 0 ? 0 : a.height - top - part * VXM_BATCH);
            EACH(i, VXM_BATCH)
                ((IN_SHARED float *)raw)[(part * VXM_BATCH + i) * RAW_PITCH + THREAD] = values[i];
        }
        BARRIER();
        EACH(four_at, 5)
            load_four(window, own, four_at);
        if (!done) {
            EACH(i, VXM_BATCH)
                sums[i] = weights[0] * window[i];
        }
        TAKE_ROW_TAPS(sums, weights + done, window, own, a.radius - done / 2);
        BARRIER();
    }
    if (top + row >= a.height || left + first >= a.length)
        return;
    index[VXM_Y] += row;
    index[VXM_X] = left + first;
    if (a.pass.original_type >= 0)
        subtract_from(sums, operand0 + offset_at(&a.pass.original, index), a.pass.original_type,
                      a.original_step, a.length - left - first);
    emit_batch(out + offset_at(&a.pass.out, index), a.out_step, a.length - left - first, sums,
               table, &a.pass.epilogue);
}

/* x and y at once. A block marches down a strip of a frame, and keeps the rows that it has
 * filtered along x in a ring, so that it filters none twice. */
KERNEL(blur_planes, VXM_PLANE_THREADS, const vxm_plane_arguments a)
{
    SHARED float4 raw[VXM_PLANE_ROWS * RAW_PITCH / 4], ring[RING_ROWS * RING_PITCH / 4];
    uint32_t block[VXM_AXES];
    unflatten(BLOCK, a.pass.count, block);
    const int top = (int)block[3] * a.block_height, left = (int)block[4] * VXM_PLANE_COLUMNS;
    const int bottom = min(top + a.block_height, a.height);
    const int column = THREAD % VXM_PLANE_COLUMNS, batch_in_step = THREAD / VXM_PLANE_COLUMNS;
    const int row = THREAD % VXM_PLANE_ROWS, four_at = THREAD / VXM_PLANE_ROWS * (VXM_BATCH / 4);

    const bool loads = THREAD < VXM_PLANE_COLUMNS + 2 * a.x_radius;
    const int32_t loaded_column = ((GLOBAL const int32_t *)(scratch + a.x_indices))[left + THREAD];
    GLOBAL const int32_t *rows = (GLOBAL const int32_t *)(scratch + a.y_indices) + top;
    uint32_t index[VXM_AXES] = {block[0], block[1], block[2], block[5], 0, 0};
    index[VXM_X] = max(loaded_column, 0);
    GLOBAL const char *from = in + offset_at(&a.pass.in, index);
    index[VXM_X] = left + column;
    const int64_t original = offset_at(&a.pass.original, index), to = offset_at(&a.pass.out, index);

    const int lead = (2 * a.y_radius + VXM_PLANE_ROWS - 1) / VXM_PLANE_ROWS * VXM_PLANE_ROWS;
    for (int taken = 0; top + taken - lead < bottom; taken += VXM_PLANE_ROWS) {
        if (loads) {
            float values[VXM_PLANE_ROWS];
            EACH(i, VXM_PLANE_ROWS)
                values[i] = 0;
            if (loaded_column >= 0)
                gather(values, from, a.pass.in_type, a.pass.in.stride[VXM_Y], rows + taken,
                       VXM_PLANE_ROWS);
            EACH(i, VXM_PLANE_ROWS)
                ((IN_SHARED float *)raw)[i * RAW_PITCH + THREAD] = values[i];
            /* Each lane asks for another row of the next band. */
            if (top + taken + VXM_PLANE_ROWS - lead < bottom)
                PREFETCH(from +
                         max(rows[taken + VXM_PLANE_ROWS + row], 0) * a.pass.in.stride[VXM_Y]);
        }
        BARRIER();
        filter_row(ring + (taken % RING_ROWS + row) * (RING_PITCH / 4) + four_at,
                   raw + row * (RAW_PITCH / 4) + four_at, a.x_weights, a.x_radius);
        BARRIER();
        const int done = taken - lead + batch_in_step * VXM_BATCH, y = top + done;
        if (taken >= lead && y < bottom && left + column < a.width) {
            float sums[VXM_BATCH];
            filter_column(sums, (IN_SHARED const float *)ring + column,
                          done / VXM_BATCH % RING_BATCHES, a.y_weights, a.y_radius);
            const int64_t original_step = a.pass.original.stride[VXM_Y];
            if (a.pass.original_type >= 0)
                subtract_from(sums, operand0 + original + y * original_step, a.pass.original_type,
                              original_step, bottom - y);
            emit_batch(out + to + y * a.pass.out.stride[VXM_Y], a.pass.out.stride[VXM_Y],
                       bottom - y, sums, table, &a.pass.epilogue);
        }
    }
}

#endif
