/* If x is only shifted, the voxels of a row share their weights, and their taps are vectors.
 * Otherwise a row of a patch is a slanted line through the input, whose taps are gathered. */
#include <stdlib.h>

#include "kernel/rows.h"
#include "steps/resample/kernels.h"
#include "steps/resample/taps.h"

/* The voxels of a patch's line, and its lines if those are rows or columns. */
enum { LINE = 256, PATCH_ROWS = 128, PATCH_COLUMNS = 64 };
/* The processor cannot foresee a slanted line, nor a patch's short rows. So those that come this
 * many later are prefetched. */
enum { INPUT_AHEAD = 16, OUTPUT_AHEAD = 2 };
enum { ROW_BAND = 32, ROW_WIDTH = 4 * STRETCH };

typedef struct warp_job {
    emitter output;
    const vxm_call *call;
    const vxm_warp *a;
    int tap_count, line_axis;
    int64_t ahead; /* in bytes, from a tap to that INPUT_AHEAD lines later */
    int64_t extent[VXM_AXES], tasks[VXM_AXES];
} warp_job;

/* Gives the task's first voxel, and its extents. */
static void locate(const warp_job *job, int64_t task, uint32_t *index, int64_t *count)
{
    int64_t position[VXM_AXES];
    vxm_unflatten(task, job->tasks, position);
    for (int axis = 0; axis < VXM_AXES; axis++) {
        index[axis] = (uint32_t)(position[axis] * job->extent[axis]);
        count[axis] = vxm_min(job->extent[axis], job->a->count[axis] - index[axis]);
    }
}

static int64_t offset_of(const vxm_layout *layout, const uint32_t *index)
{
    int64_t offset = layout->offset;
    for (int axis = 0; axis < VXM_AXES; axis++)
        offset += layout->stride[axis] * index[axis];
    return offset;
}

static const char *input_at(const warp_job *job, const uint32_t *index)
{
    return (const char *)job->call->in.memory + offset_of(&job->a->in, index);
}

static char *output_at(const warp_job *job, const uint32_t *index)
{
    return (char *)job->call->out[0].memory + offset_of(&job->a->out, index);
}

static void find_positions(const warp_job *job, const uint32_t *index, int64_t *positions)
{
    for (int s = 0; s < 3; s++)
        positions[s] = position_at(job->a, &job->a->axes[s], job->call->table, index);
}

static void find_taps(const warp_job *job, const int64_t *positions, axis_taps *taps)
{
    const vxm_warp *a = job->a;
    for (int s = 0; s < 3; s++)
        taps[s] = job->tap_count == 4   ? taps_at(a, &a->axes[s], positions[s], 4)
                  : job->tap_count == 2 ? taps_at(a, &a->axes[s], positions[s], 2)
                                        : taps_at(a, &a->axes[s], positions[s], 1);
}

static void add_tap(real *restrict values, const char *from, int type, real weight, int64_t count)
{
    WITH_VOXEL_TYPE(type, EACH(i, count) values[i] =
                              multiply_add(weight, (real)((const voxel *)from)[i], values[i]))
}

/* Makes `count` voxels whose taps lie side by side from those at these positions on. They are
 * reals, or with one tap voxels as stored. */
static void make_run(const warp_job *job, const char *from, const int64_t *positions, char *to,
                     int64_t count)
{
    const vxm_warp *a = job->a;
    axis_taps taps[3];
    find_taps(job, positions, taps);
    const int n = job->tap_count;
    if (n == 1) {
        const size_t item = (size_t)size_of_type(a->in_type);
        if (!taps[0].is_cut && !taps[1].is_cut && !taps[2].is_cut)
            memcpy(to, from + taps[0].offsets[0] + taps[1].offsets[0] + taps[2].offsets[0],
                   (size_t)count * item);
        else
            EACH(i, count)
                memcpy(to + (size_t)i * item, &a->fill_bits, item);
        return;
    }
    real *values = (real *)to;
    const real fill = share_of_fill(a, taps);
    EACH(i, count)
        values[i] = fill;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n && taps[0].weights[i] != 0; j++) {
            for (int k = 0; k < n; k++) {
                const real weight = taps[0].weights[i] * taps[1].weights[j] * taps[2].weights[k];
                if (weight != 0)
                    add_tap(values,
                            from + taps[0].offsets[i] + taps[1].offsets[j] + taps[2].offsets[k],
                            a->in_type, weight, count);
            }
        }
    }
}

static int64_t made_bytes(const warp_job *job)
{
    return job->tap_count == 1 ? size_of_type(job->a->in_type) : (int64_t)sizeof(real);
}

static void emit(warp_job *job, const uint32_t *index, char *made, int64_t count)
{
    if (job->tap_count == 1) {
        memcpy(output_at(job, index), made, (size_t)(count * made_bytes(job)));
        return;
    }
    /* Whether taps of weight 0 were added changes only the sign of a zero. */
    EACH(i, count)
        ((real *)made)[i] += 0; // NOLINT(clang-analyzer-core.uninitialized.Assign)
    emit_row(&job->output, output_at(job, index), index[VXM_Y], (real *)made, count);
}

/* ---- Rows ---- */

static void make_stretch(warp_job *job, const uint32_t *index, int64_t count)
{
    const vxm_warp_axis *last = &job->a->axes[2];
    const bool moves_x = last->place == 2;
    _Alignas(64) char made[STRETCH * sizeof(double)];
    int64_t positions[3];
    find_positions(job, index, positions);
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t first = first_tap(positions[2], job->tap_count),
                      inside = last->length - job->tap_count + 1 - first;
        run = !moves_x ? count : first >= 0 ? vxm_clamp(inside, 1, count - done) : 1;
        make_run(job, input_at(job, index), positions, made + done * made_bytes(job), run);
        positions[2] += run << 32;
    }
    emit(job, index, made, count);
}

static vxm_status take_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    warp_job *job = user;
    uint32_t index[VXM_AXES];
    int64_t count[VXM_AXES];
    locate(job, task, index, count);
    const uint32_t left = index[VXM_X];
    for (int64_t row = 0; row < count[job->a->across]; row++, index[job->a->across]++) {
        for (int64_t done = 0; done < count[VXM_X]; done += STRETCH) {
            index[VXM_X] = left + (uint32_t)done;
            make_stretch(job, index, vxm_min(STRETCH, count[VXM_X] - done));
        }
    }
    return VXM_OK;
}

/* ---- Patches ---- */

/* What the positions gain from a line's first voxel to each other one. Their halves are apart, so
 * that a vector takes twice as many. */
typedef struct terms {
    _Alignas(64) int32_t wholes[3][LINE];
    uint32_t fractions[3][LINE];
    int32_t offsets[LINE]; /* in bytes, by the whole parts */
} terms;

/* A row or a column of a patch: a straight line through the input. */
typedef struct line {
    const terms *terms;
    int64_t starts[3];
} line;

typedef struct span {
    int64_t first, end;
} span;

INLINE int64_t position_on(const line *along, int s, int64_t x)
{
    return along->starts[s] + along->terms->wholes[s][x] * ((int64_t)1 << 32) +
           along->terms->fractions[s][x];
}

/* The first voxel of the span from which on the position has passed `whole`, rising or falling. */
static int64_t find_crossing(const line *along, int s, span within, int64_t whole, bool rises)
{
    for (int64_t probe = within.first, turn = 0; within.first < within.end; turn++) {
        if ((position_on(along, s, probe) >> 32 >= whole) == rises)
            within.end = probe;
        else
            within.first = probe + 1;
        /* Most lines cross nothing, which their two ends show. */
        probe = turn ? (within.first + within.end) / 2 : within.end - 1;
    }
    return within.first;
}

/* The part of the span whose first taps lie from `lowest` to `highest` along that axis. */
INLINE span narrow(const warp_job *job, const line *along, int s, span within, int64_t lowest,
                   int64_t highest)
{
    const bool rises = job->a->axes[s].slopes[job->line_axis - VXM_Z].high >= 0;
    const int64_t low = lowest + (job->tap_count == 4), high = highest + 1 + (job->tap_count == 4);
    within.first = find_crossing(along, s, within, rises ? low : high, rises);
    within.end = find_crossing(along, s, within, rises ? high : low, rises);
    return within;
}

/* The offsets of the first taps, and the fractions, of the voxels whose taps are all held. */
typedef struct held_taps {
    _Alignas(64) int32_t offsets[LINE]; /* from the first of them */
    real fractions[3][LINE];
} held_taps;

/* Returns the offset of the first. */
INLINE int64_t find_held_taps(const warp_job *job, const line *along, span held,
                              held_taps *restrict made, const int moving)
{
    const vxm_warp_axis *axes = job->a->axes;
    const terms *restrict gained = along->terms;
    uint32_t fractions[3], strides[3], before = (uint32_t)gained->offsets[held.first];
    int64_t first = 0;
    UNROLL
    for (int s = 3 - moving; s < 3; s++) {
        const int64_t position = position_on(along, s, held.first);
        fractions[s] = (uint32_t)along->starts[s];
        strides[s] = (uint32_t)axes[s].stride;
        before += (uint32_t)position < fractions[s] ? strides[s] : 0;
        first += axes[s].stride * (first_tap(position, job->tap_count) - axes[s].first_held);
    }
    EACH(i, held.end - held.first) {
        uint32_t offset = (uint32_t)gained->offsets[held.first + i] - before;
        UNROLL
        for (int s = 3 - moving; s < 3; s++) {
            const uint32_t fraction = fractions[s] + gained->fractions[s][held.first + i];
            offset += fraction < fractions[s] ? strides[s] : 0;
            made->fractions[s][i] = fraction_of(fraction);
        }
        made->offsets[i] = (int32_t)offset;
    }
    return first;
}

/* Where the taps of some voxels lie: a run along x in each of some rows. */
typedef struct tap_source {
    const char *from;
    const int32_t *offsets;
    int64_t count, row_stride, ahead;
} tap_source;

/* Each row's runs go to a line of their own. A voxel's are read together, as they share pages. */
INLINE void gather_runs_of(char *restrict to, tap_source source, const int rows, const size_t bytes)
{
#pragma GCC unroll 4
    EACH(i, source.count) {
        const char *first = source.from + source.offsets[i];
        /* Plain moves are faster than the vectors that a compiler would build of them. */
        __asm__("" : "+r"(first));
        UNROLL
        for (int j = 0; j < rows; j++)
            memcpy(to + (size_t)(j * LINE + i) * bytes, first + j * source.row_stride, bytes);
        prefetch((uintptr_t)first + (uintptr_t)source.ahead);
    }
}

/* Takes n rows of n voxels each. */
INLINE void gather_runs(char *restrict to, tap_source source, const int n, int64_t item)
{
    if (item == 1)
        gather_runs_of(to, source, n, (size_t)n);
    else if (item == 2)
        gather_runs_of(to, source, n, 2 * (size_t)n);
    else if (item == 4)
        gather_runs_of(to, source, n, 4 * (size_t)n);
    else
        gather_runs_of(to, source, n, 8 * (size_t)n);
}

/* Adds the taps of one layer along the first axis. */
INLINE void add_layer(real *restrict values, const real *restrict runs,
                      const held_taps *restrict taps, int layer, int64_t count, const int n,
                      const int moving)
{
    EACH(i, count) {
        real sum = layer ? values[i] : 0;
        UNROLL
        for (int j = 0; j < n; j++) {
            const real outer = (moving > 2 ? tap_weight(taps->fractions[0][i], layer, n) : 1) *
                               tap_weight(taps->fractions[1][i], j, n);
            UNROLL
            for (int k = 0; k < n; k++) {
                const real weight = outer * tap_weight(taps->fractions[2][i], k, n),
                           value = runs[(j * LINE + i) * n + k];
                sum = multiply_add(weight, weight != 0 ? value : 0, sum);
            }
        }
        values[i] = sum;
    }
}

INLINE void make_held_of(const warp_job *job, const char *from, const line *along, span held,
                         char *made, const int n, const int moving)
{
    const vxm_warp *a = job->a;
    const int64_t item = size_of_type(a->in_type), count = held.end - held.first;
    if (count <= 0)
        return;
    held_taps taps;
    tap_source source = {from + find_held_taps(job, along, held, &taps, moving), taps.offsets,
                         count, a->axes[1].stride, job->ahead};
    if (n == 1) {
        gather_runs(made + held.first * item, source, 1, item);
        return;
    }
    _Alignas(64) real runs[2][MAX_TAPS * MAX_TAPS * LINE]; /* as reals, and as stored */
    for (int layer = 0; layer < (moving > 2 ? n : 1); layer++) {
        source.from += layer ? a->axes[0].stride : 0;
        gather_runs((char *)runs[a->in_type != REAL_TYPE], source, n, item);
        for (int64_t j = 0; j < n && a->in_type != REAL_TYPE; j++)
            load_reals(runs[0] + j * n * LINE, (const char *)runs[1] + j * n * LINE * item,
                       a->in_type, item, n * count);
        add_layer((real *)made + held.first, runs[0], &taps, layer, count, n, moving);
    }
}

static void make_held(const warp_job *job, const char *from, const line *along, span held,
                      char *made)
{
    const bool is_flat = job->a->moving_count < 3;
    if (job->tap_count == 1)
        make_held_of(job, from, along, held, made, 1, 3);
    else if (job->tap_count == 2 && is_flat)
        make_held_of(job, from, along, held, made, 2, 2);
    else if (job->tap_count == 2)
        make_held_of(job, from, along, held, made, 2, 3);
    else if (is_flat)
        make_held_of(job, from, along, held, made, 4, 2);
    else
        make_held_of(job, from, along, held, made, 4, 3);
}

static void fill_span(const warp_job *job, span outside, char *made)
{
    const int64_t item = made_bytes(job);
    const real fill = (real)job->a->fill;
    if (job->tap_count > 1)
        for (int64_t x = outside.first; x < outside.end; x++)
            ((real *)made)[x] = fill;
    else
        for (int64_t x = outside.first; x < outside.end; x++)
            memcpy(made + x * item, &job->a->fill_bits, (size_t)item);
}

static void make_edge(const warp_job *job, const char *from, const line *along, span edge,
                      char *made)
{
    for (int64_t x = edge.first; x < edge.end; x++)
        make_run(job, from,
                 (int64_t[]){position_on(along, 0, x), position_on(along, 1, x),
                             position_on(along, 2, x)},
                 made + x * made_bytes(job), 1);
}

/* A line enters the input once, so it has five spans: outside, at the edge, held, and back. */
static void make_line(const warp_job *job, const char *from, const line *along, int64_t width,
                      char *made)
{
    const vxm_warp *a = job->a;
    const int n = job->tap_count;
    span held = {0, width}, touched = held;
    for (int s = 3 - a->moving_count; s < 3; s++)
        held = narrow(job, along, s, held, a->axes[s].first_held,
                      a->axes[s].first_held + a->axes[s].held - n);
    make_held(job, from, along, held, made);
    if (held.end - held.first == width)
        return;
    for (int s = 3 - a->moving_count; s < 3 && !a->repeats_edges; s++)
        touched = narrow(job, along, s, touched, 1 - n, a->axes[s].length - 1);
    if (held.first >= held.end)
        held = (span){touched.end, touched.end};
    fill_span(job, (span){0, touched.first}, made);
    make_edge(job, from, along, (span){touched.first, held.first}, made);
    make_edge(job, from, along, (span){held.end, touched.end}, made);
    fill_span(job, (span){touched.end, width}, made);
}

static void find_terms(const vxm_warp *a, const uint32_t *index, int axis, int64_t count,
                       terms *gained)
{
    const uint32_t first = a->first[axis - VXM_Z] + index[axis];
    for (int s = 0; s < 3; s++) {
        const vxm_slope slope = a->axes[s].slopes[axis - VXM_Z];
        EACH(i, count) {
            const int64_t term = vxm_term(slope, first + (uint32_t)i) - vxm_term(slope, first);
            gained->wholes[s][i] = (int32_t)(term >> 32);
            gained->offsets[i] =
                (s ? gained->offsets[i] : 0) + (int32_t)((term >> 32) * a->axes[s].stride);
            gained->fractions[s][i] = (uint32_t)term;
        }
    }
}

/* GCC drops the calls of a function that only prefetches, unless it is inlined. */
INLINE void prefetch_output(const warp_job *job, const uint32_t *index, int64_t rows_ahead,
                            int64_t width)
{
    const int64_t *stride = job->a->out.stride;
    const uintptr_t row =
        (uintptr_t)output_at(job, index) + (uintptr_t)(rows_ahead * stride[job->a->across]);
    for (int64_t x = 0; x < width * stride[VXM_X]; x += CACHE_LINE)
        prefetch(row + (uintptr_t)x);
}

static vxm_status take_patch_by_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    warp_job *job = user;
    const int across = job->a->across;
    uint32_t index[VXM_AXES];
    int64_t count[VXM_AXES];
    locate(job, task, index, count);
    terms gained;
    find_terms(job->a, index, VXM_X, count[VXM_X], &gained);
    _Alignas(64) char made[LINE * sizeof(double)];
    line along = {&gained, {0}};
    for (int64_t row = 0; row < count[across]; row++, index[across]++) {
        prefetch_output(job, index, OUTPUT_AHEAD, count[VXM_X]);
        find_positions(job, index, along.starts);
        make_line(job, input_at(job, index), &along, count[VXM_X], made);
        emit(job, index, made, count[VXM_X]);
    }
    return VXM_OK;
}

/* Turns the next LANES voxels of the columns into rows. */
static void turn_columns(const char *columns, int64_t pitch, int64_t width, int64_t height,
                         int64_t item, char (*rows)[PATCH_COLUMNS * sizeof(double)])
{
    int64_t x = 0;
#ifdef HAS_TRANSPOSE
    for (; item == sizeof(real) && height == LANES && x + LANES <= width; x += LANES) {
        vector square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            memcpy(&square[i], columns + (x + i) * pitch, sizeof(vector));
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            memcpy(rows[i] + x * item, &square[i], sizeof(vector));
    }
#endif
    int32_t starts[PATCH_COLUMNS];
    EACH(i, width - x)
        starts[i] = (int32_t)((x + i) * pitch);
    for (int64_t row = 0; row < height && x < width; row++)
        gather_runs(rows[row] + x * item,
                    (tap_source){columns + row * item, starts, .count = width - x}, 1, item);
}

static vxm_status take_patch_by_columns(void *user, int64_t task, int thread, vxm_error *error)
{
    warp_job *job = user;
    const int across = job->a->across;
    uint32_t index[VXM_AXES];
    int64_t count[VXM_AXES];
    locate(job, task, index, count);
    terms gained;
    find_terms(job->a, index, across, count[across], &gained);
    _Alignas(64) char columns[PATCH_COLUMNS * (LINE * sizeof(double) + CACHE_LINE)],
        rows[LANES][PATCH_COLUMNS * sizeof(double)];
    line along = {&gained, {0}};
    const int64_t item = made_bytes(job), pitch = LINE * item + CACHE_LINE, width = count[VXM_X];
    for (int64_t x = 0; x < width; x++, index[VXM_X]++) {
        find_positions(job, index, along.starts);
        make_line(job, input_at(job, index), &along, count[across], columns + x * pitch);
    }
    index[VXM_X] -= (uint32_t)width;
    for (int64_t row = 0; row < count[across]; row++, index[across]++) {
        if (row % LANES == 0)
            turn_columns(columns + row * item, pitch, width, vxm_min(LANES, count[across] - row),
                         item, rows);
        prefetch_output(job, index, OUTPUT_AHEAD * LINE / PATCH_COLUMNS, width);
        emit(job, index, rows[row % LANES], width);
    }
    return VXM_OK;
}

/* The input's rows that a line crosses evict each other from the cache if they lie a multiple of
 * much of a page apart. */
static bool prefers_columns(const vxm_warp *a)
{
    enum { ALIASING_STRIDE = 1024 };
    const vxm_warp_axis *rows = &a->axes[1];
    return rows->stride % ALIASING_STRIDE == 0 && !a->in.stride[a->across] &&
           llabs(rows->slopes[2].high) > llabs(rows->slopes[a->across - VXM_Z].high);
}

/* The offsets along a line must fit 32 bits. */
static int64_t longest_line(const vxm_warp *a, int line_axis)
{
    double bytes = 1;
    for (const vxm_warp_axis *axis = a->axes; axis < a->axes + 3; axis++)
        bytes += (fabs((double)axis->slopes[line_axis - VXM_Z].high) * 0x1p-32 + 2) *
                 fabs((double)axis->stride);
    return (int64_t)fmin(LINE, 1 + INT32_MAX / bytes);
}

static bool only_shifts_x(const vxm_warp *a)
{
    bool shifts = true;
    for (const vxm_warp_axis *axis = a->axes; axis < a->axes + 3; axis++)
        shifts &= axis->slopes[2].high == (int64_t)(axis->place == 2) << 32 && !axis->slopes[2].low;
    return shifts;
}

vxm_status VXM_SIMD(vxm_warp_on_cpu)(const vxm_call *call, const vxm_warp *a, int tap_count,
                                     vxm_error *error)
{
    warp_job job = {.output = {.epilogue = call->epilogue, .program = call->node->program},
                    .call = call,
                    .a = a,
                    .tap_count = tap_count,
                    .extent = {1, 1, 1, 1, 1, 1}};
    const bool takes_rows = only_shifts_x(a), by_columns = !takes_rows && prefers_columns(a);
    const int next = (by_columns ? VXM_X : a->across) - VXM_Z;
    job.line_axis = by_columns ? a->across : VXM_X;
    job.extent[VXM_Z + next] = takes_rows ? ROW_BAND : by_columns ? PATCH_COLUMNS : PATCH_ROWS;
    job.extent[job.line_axis] = takes_rows ? ROW_WIDTH : longest_line(a, job.line_axis);
    for (const vxm_warp_axis *axis = a->axes; axis < a->axes + 3; axis++)
        job.ahead += vxm_clamp(axis->slopes[next].high / (((int64_t)1 << 32) / INPUT_AHEAD),
                               -axis->held, axis->held) *
                     axis->stride;
    for (int axis = 0; axis < VXM_AXES; axis++)
        job.tasks[axis] = vxm_ceil_div(a->count[axis], job.extent[axis]);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES),
                        takes_rows   ? take_rows
                        : by_columns ? take_patch_by_columns
                                     : take_patch_by_rows,
                        &job, error);
}
