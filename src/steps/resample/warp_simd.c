/* If x is only shifted, the voxels of a row share their weights, and their taps are vectors.
 * Otherwise a task finds the taps of a patch once, and gathers them for several frames. */
#include "kernel/rows.h"
#include "steps/resample/kernels.h"
#include "steps/resample/taps.h"

enum { PATCH_ROWS = 16, PATCH_WIDTH = 64, PATCH = PATCH_ROWS * PATCH_WIDTH, PATCH_RUN = 32 };
/* The voxels of a patch whose gathered taps stay in the first cache. */
enum { CHUNK = 128 };
enum { ROW_BAND = 32, ROW_WIDTH = 4 * STRETCH };

typedef struct warp_job {
    emitter output;
    const vxm_call *call;
    const vxm_warp *a;
    int tap_count;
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

/* A voxel whose taps are all held is gathered; one whose taps are all outside is the fill. */
enum { IS_HELD, IS_AT_EDGE, IS_OUTSIDE };

typedef struct patch {
    _Alignas(64) int64_t positions[3][PATCH];
    int64_t offsets[PATCH]; /* of the first tap; 0 unless the voxel is held */
    real weights[3][MAX_TAPS][PATCH];
    int32_t kinds[PATCH];
    int16_t edges[PATCH];
    int64_t count, edge_count, outside_count;
} patch;

INLINE void weigh_axis(const vxm_warp *a, int s, patch *restrict made, const int n)
{
    const vxm_warp_axis axis = a->axes[s];
    const int32_t outside = a->repeats_edges ? IS_AT_EDGE : IS_OUTSIDE;
    const int64_t count = vxm_round_up(made->count, CHUNK);
    EACH(i, count) {
        const int32_t first = first_tap(made->positions[s][i], n), within = first - axis.first_held;
        const int32_t kind = (first + n <= 0) | (first >= axis.length) ? outside
                             : (within < 0) | (within + n > axis.held) ? IS_AT_EDGE
                                                                       : IS_HELD;
        made->kinds[i] = kind > made->kinds[i] ? kind : made->kinds[i];
        made->offsets[i] += within * axis.stride;
        UNROLL
        for (int k = 0; k < n; k++)
            made->weights[s][k][i] = tap_weight(fraction_of(made->positions[s][i]), k, n);
    }
}

static void find_patch(const warp_job *job, const uint32_t *corner, const int64_t *count,
                       patch *made)
{
    const vxm_warp *a = job->a;
    const int64_t width = count[VXM_X];
    const uint32_t left = a->first[2] + corner[VXM_X];
    made->count = count[a->across] * width;
    memset(made->kinds, 0, sizeof made->kinds);
    for (int s = 0; s < 3; s++)
        memset(made->positions[s] + made->count, 0,
               (size_t)(PATCH - made->count) * sizeof(int64_t));
    memset(made->offsets, 0, sizeof made->offsets);
    for (int s = 0; s < 3; s++) {
        const vxm_slope slope = a->axes[s].slopes[2];
        int64_t terms[PATCH_WIDTH];
        EACH(x, width)
            terms[x] = vxm_term(slope, left + (uint32_t)x) - vxm_term(slope, left);
        uint32_t index[VXM_AXES];
        memcpy(index, corner, sizeof index);
        for (int64_t row = 0; row < count[a->across]; row++, index[a->across]++) {
            const int64_t start = position_at(a, &a->axes[s], job->call->table, index);
            EACH(x, width)
                made->positions[s][row * width + x] = start + terms[x];
        }
        if (s < 3 - a->moving_count) {
            for (int k = 0; k < job->tap_count; k++)
                EACH(i, PATCH)
                    made->weights[s][k][i] = k == 0;
        } else if (job->tap_count == 4) {
            weigh_axis(a, s, made, 4);
        } else if (job->tap_count == 2) {
            weigh_axis(a, s, made, 2);
        } else {
            weigh_axis(a, s, made, 1);
        }
    }
    int32_t edges = 0, outside = 0;
    const int64_t total = made->count;
    EACH(i, total) {
        made->offsets[i] = made->kinds[i] == IS_HELD ? made->offsets[i] : 0;
        edges += made->kinds[i] == IS_AT_EDGE;
        outside += made->kinds[i] == IS_OUTSIDE;
    }
    memset(made->offsets + total, 0, (size_t)(PATCH - total) * sizeof(int64_t));
    made->outside_count = outside;
    made->edge_count = 0;
    for (int64_t i = 0; made->edge_count < edges; i++)
        if (made->kinds[i] == IS_AT_EDGE)
            made->edges[made->edge_count++] = (int16_t)i;
}

INLINE void gather_runs_of(char *restrict to, const char *from, const int64_t *offsets,
                           int64_t count, const size_t bytes)
{
#pragma GCC unroll 8
    EACH(i, count)
        memcpy(to + (size_t)i * bytes, from + offsets[i], bytes);
}

/* The taps along x are adjacent, so one move takes them all. */
static void gather_runs(char *restrict to, const char *from, const int64_t *offsets, int64_t count,
                        int64_t bytes)
{
    if (bytes == 1)
        gather_runs_of(to, from, offsets, count, 1);
    else if (bytes == 2)
        gather_runs_of(to, from, offsets, count, 2);
    else if (bytes == 4)
        gather_runs_of(to, from, offsets, count, 4);
    else if (bytes == 8)
        gather_runs_of(to, from, offsets, count, 8);
    else if (bytes == 16)
        gather_runs_of(to, from, offsets, count, 16);
    else
        gather_runs_of(to, from, offsets, count, 32);
}

/* Adds the taps of one layer along the first axis to a chunk of the patch, from `first` on. */
INLINE void add_layer(real *restrict values, const real (*restrict runs)[MAX_TAPS * CHUNK],
                      const patch *restrict taps, int layer, int64_t first, const int n)
{
    EACH(i, CHUNK) {
        real sum = values[i];
        UNROLL
        for (int j = 0; j < n; j++) {
            const real outer = taps->weights[0][layer][first + i] * taps->weights[1][j][first + i];
            UNROLL
            for (int k = 0; k < n; k++) {
                const real weight = outer * taps->weights[2][k][first + i],
                           value = runs[j][i * n + k];
                sum = multiply_add(weight, weight != 0 ? value : 0, sum);
            }
        }
        values[i] = sum;
    }
}

/* The patch's arrays are filled up to whole chunks. */
static void interpolate_held(const warp_job *job, const patch *taps, const char *from, real *values)
{
    const vxm_warp *a = job->a;
    const int n = job->tap_count;
    const int64_t item = size_of_type(a->in_type);
    _Alignas(64) real stored[MAX_TAPS * CHUNK], runs[MAX_TAPS][MAX_TAPS * CHUNK];
    for (int64_t first = 0; first < taps->count; first += CHUNK) {
        memset(values + first, 0, CHUNK * sizeof *values);
        for (int layer = 0; layer < (a->moving_count > 2 ? n : 1); layer++) {
            for (int j = 0; j < n; j++) {
                gather_runs((char *)(a->in_type == REAL_TYPE ? runs[j] : stored),
                            from + layer * a->axes[0].stride + j * a->axes[1].stride,
                            taps->offsets + first, CHUNK, n * item);
                if (a->in_type != REAL_TYPE)
                    load_reals(runs[j], (const char *)stored, a->in_type, item, n * CHUNK);
            }
            if (n == 4)
                add_layer(values + first, runs, taps, layer, first, 4);
            else
                add_layer(values + first, runs, taps, layer, first, 2);
        }
    }
}

static void fill_outside(const warp_job *job, const patch *taps, char *made)
{
    const int64_t count = taps->count, item = made_bytes(job);
    const real fill = (real)job->a->fill;
    if (job->tap_count > 1) {
        EACH(i, count)
            ((real *)made)[i] = taps->kinds[i] == IS_OUTSIDE ? fill : ((real *)made)[i];
        return;
    }
    EACH(i, count)
        if (taps->kinds[i] == IS_OUTSIDE)
            memcpy(made + i * item, &job->a->fill_bits, (size_t)item);
}

/* Lists one offset in each cache line, or nearly, that the patch's first taps lie in. */
static int64_t list_lines(const patch *taps, int64_t width, int64_t *lines)
{
    int64_t count = 0;
    for (int64_t i = 0; i < taps->count; i++) {
        const int64_t line = taps->offsets[i] / CACHE_LINE;
        lines[count] = taps->offsets[i];
        count += (i < 1 || line != taps->offsets[i - 1] / CACHE_LINE) &
                 (i < width || line != taps->offsets[i - width] / CACHE_LINE);
    }
    return count;
}

static vxm_status take_patch(void *user, int64_t task, int thread, vxm_error *error)
{
    warp_job *job = user;
    const vxm_warp *a = job->a;
    uint32_t index[VXM_AXES];
    int64_t count[VXM_AXES];
    locate(job, task, index, count);
    patch taps;
    find_patch(job, index, count, &taps);
    _Alignas(64) char made[PATCH * sizeof(double)] = {0};
    const int64_t item = made_bytes(job), runs = a->run == a->across ? 1 : count[a->run];
    int64_t lines[PATCH];
    const int64_t line_count = runs > 1 ? list_lines(&taps, count[VXM_X], lines) : 0;
    for (int64_t run = 0; run < runs; run++, index[a->run]++) {
        const char *from = input_at(job, index), *to = output_at(job, index);
        /* A patch's rows are too short for the processor to foresee those of the next frame. */
        for (int64_t i = 0; i < line_count && run + 1 < runs; i++)
            __builtin_prefetch(from + a->in.stride[a->run] + lines[i], 0, 2);
        for (int64_t row = 0; row < count[a->across]; row++)
            for (int64_t x = 0; x < count[VXM_X] * a->out.stride[VXM_X]; x += CACHE_LINE)
                __builtin_prefetch(to + row * a->out.stride[a->across] + x, 1, 2);
        if (taps.edge_count + taps.outside_count < taps.count) {
            if (job->tap_count > 1)
                interpolate_held(job, &taps, from, (real *)made);
            else
                gather_runs(made, from, taps.offsets, taps.count, item);
        }
        if (taps.outside_count)
            fill_outside(job, &taps, made);
        for (const int16_t *i = taps.edges; i < taps.edges + taps.edge_count; i++)
            make_run(
                job, from,
                (int64_t[]){taps.positions[0][*i], taps.positions[1][*i], taps.positions[2][*i]},
                made + *i * item, 1);
        uint32_t row[VXM_AXES];
        memcpy(row, index, sizeof row);
        for (int64_t done = 0; done < taps.count; done += count[VXM_X], row[a->across]++)
            emit(job, row, made + done * item, count[VXM_X]);
    }
    return VXM_OK;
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
    const bool takes_rows = only_shifts_x(a);
    job.extent[a->run] = takes_rows ? 1 : PATCH_RUN;
    /* The rows of a patch share one input address, so they cannot lie along an axis that follows.
     */
    job.extent[a->across] = takes_rows ? ROW_BAND : a->in.stride[a->across] ? 1 : PATCH_ROWS;
    job.extent[VXM_X] = takes_rows ? ROW_WIDTH : PATCH_WIDTH;
    for (int axis = 0; axis < VXM_AXES; axis++)
        job.tasks[axis] = vxm_ceil_div(a->count[axis], job.extent[axis]);
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES),
                        takes_rows ? take_rows : take_patch, &job, error);
}
