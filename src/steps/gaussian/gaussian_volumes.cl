/* All three axes in one pass over memory. A block owns some frames and columns, and marches down
 * their rows. In each turn it filters one row along z into shared memory, filters the row before
 * along x into running sums along y, and hands on the sums that were complete a turn earlier.
 *
 * The sums fill the registers, so a multiprocessor has few warps to hide a branch behind. Taps
 * beyond the radius are therefore switched off one by one, not jumped over. */
#include "kernel/gpu.h"
#include "steps/gaussian/gaussian_shared.h"

/* Build only for: 32 bits. */

enum {
    MAX_OWNED = 8,
    MAX_Z_OUTPUTS = 11,
    MAX_TAPS = 2 * VXM_VOLUME_RADIUS + 1,
    MAX_FRAMES = MAX_Z_OUTPUTS + 2 * VXM_VOLUME_Z_RADIUS,
    ROWS_AHEAD = 3
};

/* A thread has three places in its block: one for each stage. */
#define OWNED(columns, frames) ((columns) * (frames) / VXM_BLOCK_THREADS)
#define READ_COLUMNS(radius, columns) ((columns) + 2 * (radius))
#define Z_OUTPUTS(radius, columns, frames) \
    (((frames)-1) / (VXM_BLOCK_THREADS / READ_COLUMNS(radius, columns)) + 1)
/* Odd numbers of float4s, so that neighbouring threads can each take a frame. */
#define LINE_PITCH(radius, columns) (READ_COLUMNS(radius, columns) + 4)
#define RESULT_PITCH(columns) ((columns) + 4)
/* Threads that are left over along z write to lines that nothing reads. */
#define LINE_FLOATS(radius, columns, frames)                         \
    (((VXM_BLOCK_THREADS - 1) / READ_COLUMNS(radius, columns) + 1) * \
     Z_OUTPUTS(radius, columns, frames) * LINE_PITCH(radius, columns))
#define TURN_FLOATS(radius, columns, frames) \
    (LINE_FLOATS(radius, columns, frames) + (frames)*RESULT_PITCH(columns))

/* Constants in each kernel. */
typedef struct shape {
    int radius, z_radius, columns, frames, owned, z_outputs;
    bool is_float;
    int epilogue;
} shape;

/* Voxels are converted a turn after they are loaded, so that nothing waits for them. */
INLINE real_bits load_raw(GLOBAL const char *from, uint32_t at, const shape s)
{
    real_bits raw;
    if (s.is_float)
        raw.value = LOAD_FLOAT((GLOBAL const float *)from + at);
    else
        raw.bits = LOAD_WIDENED((GLOBAL const uint16_t *)from + at);
    return raw;
}

INLINE float value_of(real_bits raw, const shape s)
{
    return s.is_float ? raw.value : (float)(int32_t)raw.bits;
}

/* Adds tap k to `before`, into `sum`, if the radius reaches it. The radius is at least `least`. */
INLINE float take_tap(float sum, float before, const float *weights, float value, const int k,
                      int radius, const int least)
{
    if (k <= 2 * least)
        return fma(weights[k], value, before);
    return FMA_IF(radius >= (k + 1) / 2, weights[k], value, before, sum);
}

INLINE void filter_along_z(IN_SHARED float *to, const real_bits *raw, const shape s,
                           const vxm_volume_arguments *a)
{
    float sums[MAX_Z_OUTPUTS];
    EACH(i, s.z_outputs)
        sums[i] = a->z_weights[0] * value_of(raw[i], s);
    EACH(k, 2 * s.z_radius)
        EACH(i, s.z_outputs)
            sums[i] = take_tap(sums[i], sums[i], a->z_weights, value_of(raw[i + k + 1], s), k + 1,
                               a->z_radius, 1);
    EACH(i, s.z_outputs)
        to[i * LINE_PITCH(s.radius, s.columns)] = sums[i];
}

INLINE void filter_along_x(float *sums, IN_SHARED const float4 *line, const shape s,
                           const vxm_volume_arguments *a)
{
    float window[MAX_OWNED + MAX_TAPS];
    EACH(four_at, (s.owned + 2 * s.radius) / 4)
        spread_four(window + 4 * four_at, line[four_at]);
    EACH(i, s.owned)
        sums[i] = a->weights[0] * window[i];
    EACH(k, 2 * s.radius)
        EACH(i, s.owned)
            sums[i] = take_tap(sums[i], sums[i], a->weights, window[i + k + 1], k + 1, a->radius,
                               s.radius - VXM_VOLUME_SLACK);
}

/* The row is one tap of every sum under way, and sums[0] is then complete. Those beyond the radius
 * stay -0, which changes nothing that is added to it. The weights are symmetric. */
INLINE void filter_along_y(float sums[][MAX_OWNED], const float *row, const shape s,
                           const vxm_volume_arguments *a)
{
    EACH(k, 2 * s.radius)
        EACH(i, s.owned)
            sums[k][i] = take_tap(sums[k][i], sums[k + 1][i], a->weights, row[i], k, a->radius,
                                  s.radius - VXM_VOLUME_SLACK);
    EACH(i, s.owned)
        sums[2 * s.radius][i] =
            take_tap(sums[2 * s.radius][i], -0.0F, a->weights, row[i], 2 * s.radius, a->radius, 0);
}

/* The values are those of one pixel in neighbouring frames, and a projection is along z. */
INLINE void hand_on(GLOBAL char *to, float *values, GLOBAL const char *table, const shape s,
                    const vxm_blur_pass *pass)
{
    if (s.epilogue == VXM_ANY_EPILOGUE)
        apply_epilogue(values, s.owned, table, &pass->epilogue);
    if (s.epilogue == VXM_ANY_EPILOGUE ? !pass->epilogue.extremum : s.epilogue == VXM_STORED) {
        store_results(to, s.epilogue == VXM_STORED ? REAL_TYPE : pass->epilogue.type,
                      pass->out.stride[VXM_Z], s.owned, values, s.owned);
        return;
    }
    key best = 0;
    EACH(i, s.owned)
        best = max(best, key_of_real(values[i], extremum_flip(&pass->epilogue)));
    ATOMIC_MAX((GLOBAL key *)to, best);
}

INLINE void blur_volume(VXM_BUFFERS, IN_SHARED float *turns, const shape s,
                        const vxm_volume_arguments *a)
{
    const vxm_blur_pass *pass = &a->pass;
    const int item = s.is_float ? 4 : 2, read_columns = READ_COLUMNS(s.radius, s.columns);
    const int line_pitch = LINE_PITCH(s.radius, s.columns), result_pitch = RESULT_PITCH(s.columns);
    uint32_t index[VXM_AXES];
    unflatten(BLOCK, pass->count, index);
    /* The last blocks step back, and repeat some of their neighbours' work. */
    const int top = (int)index[3] * a->block_height, height = min(a->block_height, a->height - top),
              left = min((int)index[4] * s.columns, a->width - s.columns),
              front = min((int)index[5] * s.frames, a->frames - s.frames);
    GLOBAL const int32_t *frames = (GLOBAL const int32_t *)(scratch + a->indices[0]) + front;
    GLOBAL const int32_t *rows = (GLOBAL const int32_t *)(scratch + a->indices[1]) + top;
    GLOBAL const int32_t *columns = (GLOBAL const int32_t *)(scratch + a->indices[2]) + left;
    index[VXM_Z] = index[VXM_Y] = index[VXM_X] = 0;
    const int64_t volume = offset_at(&pass->in, index);

    /* Along z: one column of some frames. */
    const int first_frame = THREAD / read_columns * s.z_outputs, column = THREAD % read_columns;
    const int64_t from = volume + max(columns[first_frame < s.frames ? column : 0], 0) * item;
    uint32_t frame_at[MAX_FRAMES];
    EACH(k, s.z_outputs + 2 * s.z_radius) {
        const int position = first_frame + min(k, s.z_outputs + 2 * a->z_radius - 1);
        frame_at[k] = frames[min(position, s.frames + 2 * a->z_radius - 1)] * a->frame_voxels;
    }
    IN_SHARED float *z_sums = turns + first_frame * line_pitch + column;
    const int64_t ahead =
        volume + ROWS_AHEAD * pass->in.stride[VXM_Y] +
        frames[a->z_radius + THREAD * s.owned / s.columns] * pass->in.stride[VXM_Z] +
        columns[a->radius + THREAD * s.owned % s.columns] * item;

    /* Along x and y: some columns of one frame. */
    const int own_frame = THREAD % s.frames, own_column = THREAD / s.frames * s.owned;
    IN_SHARED float *line = turns + own_frame * line_pitch + own_column;
    IN_SHARED float *results = turns + LINE_FLOATS(s.radius, s.columns, s.frames);
    IN_SHARED float *y_sums = results + own_frame * result_pitch + own_column;

    /* To hand on: one column of some frames. */
    results += THREAD / s.columns * s.owned * result_pitch + THREAD % s.columns;
    index[VXM_Z] = front + THREAD / s.columns * s.owned;
    index[VXM_Y] = top;
    index[VXM_X] = left + THREAD % s.columns;
    GLOBAL char *to = out + offset_at(&pass->out, index);
    GLOBAL const char *original = operand0 + offset_at(&pass->original, index);

    real_bits raw[MAX_FRAMES] = {{0}}, originals[MAX_OWNED] = {{0}};
    float sums[MAX_TAPS][MAX_OWNED];
    EACH(k, 2 * s.radius + 1)
        EACH(i, s.owned)
            sums[k][i] = -0.0F;
    int now = 0, row = *rows;
    /* Row y is handed on three turns after the one that loads the last row of its window. */
    NO_UNROLL
    for (int y = -2 * a->radius - VXM_VOLUME_STAGES; y < height; y++) {
        const int before = now;
        now ^= TURN_FLOATS(s.radius, s.columns, s.frames);
        filter_along_z(z_sums + now, raw, s, a);

        const int64_t down = max(row, 0) * pass->in.stride[VXM_Y];
        row = *++rows;
        PREFETCH(in + ahead + down);
        GLOBAL const char *next = in + AS_IT_IS(from + down);
        EACH(k, s.z_outputs + 2 * s.z_radius) {
            KEEP_IN_LOOP(frame_at[k]);
            raw[k] = load_raw(next, frame_at[k], s);
        }

        float values[MAX_OWNED];
        filter_along_x(values, (IN_SHARED const float4 *)(line + before), s, a);
        filter_along_y(sums, values, s, a);
        EACH(i, s.owned)
            values[i] = results[before + i * result_pitch];
        EACH(four_at, s.owned / 4)
            ((IN_SHARED float4 *)(y_sums + now))[four_at] = four_of(sums[0] + 4 * four_at);

        if (s.epilogue == VXM_ANY_EPILOGUE ? pass->original_type >= 0
                                           : s.epilogue == VXM_SUBTRACTED_AND_PROJECTED) {
            EACH(i, s.owned) {
                values[i] = value_of(originals[i], s) - values[i];
                originals[i] = load_raw(original, i * a->frame_voxels, s);
            }
            original += y >= -1 && y + 2 < height ? pass->original.stride[VXM_Y] : 0;
        }
        if (y >= 0) {
            hand_on(to, values, table, s, pass);
            to += pass->out.stride[VXM_Y];
        }
        BARRIER();
    }
}

#define VOLUME_KERNEL(radius, z_radius, columns, frames, type, epilogue)                           \
    CROWDED_KERNEL(blur_volumes_##radius##_##z_radius##_##type##_##epilogue, VXM_BLOCK_THREADS, 1, \
                   const vxm_volume_arguments a)                                                   \
    {                                                                                              \
        SHARED float4 turns[2 * TURN_FLOATS(radius, columns, frames) / 4];                         \
        const shape s = {radius,                                                                   \
                         z_radius,                                                                 \
                         columns,                                                                  \
                         frames,                                                                   \
                         OWNED(columns, frames),                                                   \
                         Z_OUTPUTS(radius, columns, frames),                                       \
                         sizeof(type) == 4,                                                        \
                         VXM_##epilogue};                                                          \
        blur_volume(in, out, table, scratch, operand0, operand1, (IN_SHARED float *)turns, s, &a); \
    }
#define VOLUME_KERNELS(radius, z_radius, columns, frames, percent) \
    VXM_VOLUME_FORMS(VOLUME_KERNEL, radius, z_radius, columns, frames)

VXM_VOLUME_SHAPES(VOLUME_KERNELS)
