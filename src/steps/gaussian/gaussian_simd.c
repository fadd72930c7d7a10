/* A task takes one block of a few frames. It filters each row along z and x into a ring, and the
 * ring along y into the output, so that nothing but the result leaves the cache. */
#include "kernel/rows.h"
#include "steps/gaussian/gaussian.h"

enum {
    ROWS = VXM_BLUR_ROWS_AT_ONCE,
    /* Sums in flight: enough to hide the latency of a multiply-add, few enough for registers. */
    WIDE = 8,
    ACROSS = VECTOR_BYTES == 64 ? 4 : 2,
    SLIDING = 4,
    BLOCK_HEIGHT = 512
};

typedef struct taps {
    const real *weights;
    int64_t count;
    const int32_t *indices;
} taps;

typedef struct blur_job {
    emitter output;
    const vxm_call *call;
    vxm_view original;
    taps z, y, x;
    vxm_blur_lane lane;
    char *lanes;
    int64_t block[3];        /* z, y, x */
    int64_t tasks[VXM_AXES]; /* p, t, c, y, x, z */
} blur_job;

/* One lane's work on one block of a few frames. */
typedef struct block {
    blur_job *job;
    char *memory;
    int64_t index[VXM_AXES], frames, height, width;
    /* Window positions [run_start, run_end) along x lie side by side in the input. */
    int64_t run_start, run_end;
    const char **z_rows, **y_rows, **x_rows;
} block;

INLINE void combine_vectors(real *to, const char *const *rows, const taps *along, int type,
                            int64_t at, const int vectors)
{
    const int64_t item = size_of_type(type);
    vector sums[WIDE];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = along->weights[0] * load_vector(rows[0] + (at + v * LANES) * item, type);
    for (int64_t k = 1; k < along->count; k++) {
        const vector weight = splat(along->weights[k]);
        const char *row = rows[k] + at * item;
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] =
                multiply_add_vector(weight, load_vector(row + v * LANES * item, type), sums[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_vector(to + at + v * LANES, sums[v]);
}

/* to[i] = the weighted sum of rows[k][i], for a count of at least LANES. */
INLINE void combine_as(real *to, const char *const *rows, const taps *along, int type,
                       int64_t count)
{
    int64_t at = 0;
    for (; at + WIDE * LANES <= count; at += WIDE * LANES)
        combine_vectors(to, rows, along, type, at, WIDE);
    for (; at + WIDE / 2 * LANES <= count; at += WIDE / 2 * LANES)
        combine_vectors(to, rows, along, type, at, WIDE / 2);
    for (; at < count; at += LANES)
        combine_vectors(to, rows, along, type, vxm_min(at, count - LANES), 1);
}

static void combine(real *to, const char *const *rows, const taps *along, int type, int64_t count)
{
#define COMBINE_AS(constant)                          \
    case constant:                                    \
        combine_as(to, rows, along, constant, count); \
        break;
    switch (type) {
        COMBINE_AS(VXM_UINT8)
        COMBINE_AS(VXM_INT8)
        COMBINE_AS(VXM_UINT16)
        COMBINE_AS(VXM_INT16)
        COMBINE_AS(VXM_UINT32)
        COMBINE_AS(VXM_INT32)
#if VXM_BITS == 64
        COMBINE_AS(VXM_FLOAT32)
#endif
    default:
        combine_as(to, rows, along, REAL_TYPE, count);
    }
}

#ifdef SHIFTED
#define TAKE_SHIFTED(tap, shift)      \
    UNROLL                            \
    for (int v = 0; v < vectors; v++) \
    sums[v] =                         \
        multiply_add_vector(splat(along->weights[tap]), SHIFTED(low[v], high[v], shift), sums[v])

/* One load serves four taps. The number of taps is odd. */
INLINE void slide_vectors(real *to, const real *line, const taps *along, const int vectors)
{
    vector sums[WIDE], low[WIDE], high[WIDE];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        low[v] = load_vector((const char *)(line + v * LANES), REAL_TYPE);
        sums[v] = along->weights[0] * low[v];
    }
    for (int64_t k = 1; k < along->count; k += 4) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            high[v] = load_vector((const char *)(line + v * LANES + k + 3), REAL_TYPE);
        TAKE_SHIFTED(k, 1);
        TAKE_SHIFTED(k + 1, 2);
        if (k + 2 == along->count)
            break;
        TAKE_SHIFTED(k + 2, 3);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[v] = multiply_add_vector(splat(along->weights[k + 3]), high[v], sums[v]);
            low[v] = high[v];
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        store_vector(to + v * LANES, sums[v]);
}
#endif

/* The same as combine, for rows that each start one voxel after the last. The count is a multiple
 * of SLIDING * LANES. */
static void slide(real *to, const char *const *rows, const taps *along, int64_t count)
{
#ifdef SHIFTED
    for (int64_t at = 0; at < count; at += SLIDING * LANES)
        slide_vectors(to + at, (const real *)rows[0] + at, along, SLIDING);
#else
    combine(to, rows, along, REAL_TYPE, count);
#endif
}

/* Feeds ring row j to the sums of output rows [first, last]. */
INLINE void take_row(vector sums[ROWS][ACROSS], const char *const *rows, const real *weights,
                     int64_t at, int64_t j, const int first, const int last, const bool opens)
{
    vector values[ACROSS];
    UNROLL
    for (int v = 0; v < ACROSS; v++)
        values[v] = load_vector(rows[j] + (at + v * LANES) * sizeof(real), REAL_TYPE);
    UNROLL
    for (int r = first; r <= last; r++) {
        const vector weight = splat(weights[j - r]);
        UNROLL
        for (int v = 0; v < ACROSS; v++)
            sums[r][v] = opens && r == last ? weight * values[v]
                                            : multiply_add_vector(weight, values[v], sums[r][v]);
    }
}

/* ROWS outputs at once read each ring row once between them. It needs at least ROWS taps. */
static void combine_rows(char *to, int64_t pitch, const char *const *rows, const taps *along,
                         int64_t count)
{
    for (int64_t at = 0; at < count; at += ACROSS * LANES) {
        vector sums[ROWS][ACROSS];
        UNROLL
        for (int r = 0; r < ROWS; r++)
            take_row(sums, rows, along->weights, at, r, 0, r, true);
        for (int64_t j = ROWS; j < along->count; j++)
            take_row(sums, rows, along->weights, at, j, 0, ROWS - 1, false);
        UNROLL
        for (int r = 1; r < ROWS; r++)
            take_row(sums, rows, along->weights, at, along->count - 1 + r, r, ROWS - 1, false);
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            UNROLL
            for (int v = 0; v < ACROSS; v++)
                store_vector((real *)(to + r * pitch) + at + v * LANES, sums[r][v]);
        }
    }
}

static real filter_voxel_along_z(const block *self, const int32_t *frames, const char *row,
                                 int32_t column)
{
    const blur_job *job = self->job;
    const vxm_view *in = &job->call->in;
    real sum = 0;
    for (int64_t k = 0; k < job->z.count; k++) {
        const int32_t frame = frames[k];
        real value = 0;
        if (frame >= 0) {
            const char *from = row + frame * in->layout.stride[VXM_Z];
            WITH_VOXEL_TYPE(in->type, value = (real)((const voxel *)from)[column])
        }
        sum = k ? multiply_add(job->z.weights[k], value, sum) : job->z.weights[0] * value;
    }
    return sum;
}

/* Fills the line with the window positions along x of the input's row `y`, filtered along z. */
static void filter_along_z(const block *self, real *line, int64_t z, int32_t y)
{
    const blur_job *job = self->job;
    const vxm_view *in = &job->call->in;
    const int64_t *stride = in->layout.stride, *index = self->index;
    const int32_t *columns = job->x.indices + index[VXM_X],
                  *frames = job->z.indices + index[VXM_Z] + z;
    const char *row = vxm_view_at(in, (int64_t[]){index[0], index[1], index[2], 0, y, 0});
    const int64_t run = self->run_end - self->run_start, run_column = columns[self->run_start];
    if (run) {
        for (int64_t k = 0; k < job->z.count; k++) {
            const int32_t frame = frames[k];
            self->z_rows[k] = frame < 0 ? self->memory + job->lane.zeros
                                        : row + frame * stride[VXM_Z] + run_column * stride[VXM_X];
        }
        combine(line + self->run_start, self->z_rows, &job->z, in->type, run);
    }
    for (int64_t j = 0; j < self->width + job->x.count - 1; j++) {
        if (run && j == self->run_start)
            j += run - 1;
        else if (columns[j] < 0)
            line[j] = 0;
        else if (columns[j] >= run_column && columns[j] < run_column + run)
            line[j] = line[self->run_start + columns[j] - run_column];
        else
            line[j] = filter_voxel_along_z(self, frames, row, columns[j]);
    }
}

/* Each frame has a ring, and each ring a list of its rows twice round, so that no window wraps. */
static const char **ring_rows(const block *self, int64_t z, int64_t position)
{
    const int64_t rows = self->job->lane.ring_rows;
    return self->y_rows + 2 * rows * z + position % rows;
}

static void fill_ring_row(const block *self, int64_t z, int64_t position)
{
    const blur_job *job = self->job;
    real *to = (real *)*ring_rows(self, z, position);
    const int64_t padded = vxm_round_up(self->width, SLIDING * LANES);
    const int32_t y = job->y.indices[self->index[VXM_Y] + position];
    if (y < 0) {
        memset(to, 0, (size_t)padded * sizeof(real));
        return;
    }
    filter_along_z(self, (real *)self->x_rows[0], z, y);
    slide(to, self->x_rows, &job->x, padded);
}

static void emit_result(const block *self, int64_t z, int64_t row, real *values)
{
    blur_job *job = self->job;
    int64_t index[VXM_AXES];
    memcpy(index, self->index, sizeof index);
    index[VXM_Z] += z;
    index[VXM_Y] += row;
    if (((const vxm_blur *)job->call->node->table)->subtracts) {
        real *restrict originals =
            (real *)(self->memory + job->lane.results + ROWS * job->lane.pitch);
        load_reals(originals, vxm_view_at(&job->original, index), job->original.type,
                   size_of_type(job->original.type), self->width);
        EACH(i, self->width)
            values[i] = originals[i] - values[i];
    }
    emit_row(&job->output, vxm_view_at(&job->call->out[0], index), index[VXM_Y], values,
             self->width);
}

/* The frames advance together, so that they find the input rows that they share in the cache. */
static void filter_block(const block *self)
{
    const blur_job *job = self->job;
    char *results = self->memory + job->lane.results;
    int64_t filled = 0;
    for (int64_t row = 0, rows; row < self->height; row += rows) {
        rows = job->y.count >= ROWS && row + ROWS <= self->height ? ROWS : 1;
        for (; filled < row + rows + job->y.count - 1; filled++)
            for (int64_t z = 0; z < self->frames; z++)
                fill_ring_row(self, z, filled);
        for (int64_t z = 0; z < self->frames; z++) {
            const char *const *window = ring_rows(self, z, row);
            if (rows == ROWS)
                combine_rows(results, job->lane.pitch, window, &job->y, self->width);
            else
                combine((real *)results, window, &job->y, REAL_TYPE, vxm_max(self->width, LANES));
            for (int64_t r = 0; r < rows; r++)
                emit_result(self, z, row + r, (real *)(results + r * job->lane.pitch));
        }
    }
}

static void prepare_lane(block *self)
{
    const blur_job *job = self->job;
    const vxm_blur_lane *lane = &job->lane;
    /* Vectors run past the block's width, where stale values could be slow denormals. */
    memset(self->memory, 0, (size_t)lane->ring);
    self->z_rows = (const char **)(self->memory + lane->pointers);
    self->x_rows = self->z_rows + job->z.count;
    self->y_rows = self->x_rows + job->x.count;
    for (int64_t k = 0; k < job->x.count; k++)
        self->x_rows[k] = self->memory + lane->line + k * (int64_t)sizeof(real);
    for (int64_t z = 0; z < self->frames; z++)
        for (int64_t k = 0; k < 2 * lane->ring_rows; k++)
            ring_rows(self, z, 0)[k] = self->memory + lane->ring +
                                       (z * lane->ring_rows + k % lane->ring_rows) * lane->pitch;

    const int32_t *columns = job->x.indices + self->index[VXM_X];
    int64_t start = job->x.count / 2, end = start + self->width;
    while (start > 0 && columns[start] > 0 && columns[start - 1] == columns[start] - 1)
        start--;
    while (end < self->width + job->x.count - 1 && columns[end] == columns[end - 1] + 1)
        end++;
    self->run_start = start;
    self->run_end = end - start < LANES ? start : end;
}

static vxm_status blur_task(void *user, int64_t task, int lane, vxm_error *error)
{
    blur_job *job = user;
    const int64_t *count = job->call->out[0].count;
    int64_t at[VXM_AXES];
    vxm_unflatten(task, job->tasks, at);
    block self = {.job = job,
                  .memory = job->lanes + lane * job->lane.bytes,
                  .index = {at[0], at[1], at[2], at[5] * job->block[0], at[3] * job->block[1],
                            at[4] * job->block[2]}};
    self.height = vxm_min(job->block[1], count[VXM_Y] - self.index[VXM_Y]);
    self.width = vxm_min(job->block[2], count[VXM_X] - self.index[VXM_X]);
    self.frames = vxm_min(job->block[0], count[VXM_Z] - self.index[VXM_Z]);
    prepare_lane(&self);
    filter_block(&self);
    return VXM_OK;
}

static int64_t count_tasks(blur_job *job)
{
    const int64_t *count = job->call->out[0].count;
    memcpy(job->tasks, count, sizeof job->tasks);
    job->tasks[3] = vxm_ceil_div(count[VXM_Y], job->block[1]);
    job->tasks[4] = vxm_ceil_div(count[VXM_X], job->block[2]);
    job->tasks[5] = vxm_ceil_div(count[VXM_Z], job->block[0]);
    return vxm_product(job->tasks, VXM_AXES);
}

/* Large blocks repeat little halo, but every lane needs several to end on time. */
static void choose_blocks(blur_job *job)
{
    const int64_t height = job->call->out[0].count[VXM_Y], lanes = job->call->site.crew.lanes;
    const int64_t tallest = vxm_max(BLOCK_HEIGHT, 4 * job->y.count);
    job->block[0] = job->lane.frames;
    job->block[1] = vxm_ceil_div(height, vxm_ceil_div(height, tallest));
    job->block[2] = job->lane.block_width;
    while (job->block[0] > 1 && count_tasks(job) < 4 * (lanes - 1))
        job->block[0] /= 2;
    while (job->block[1] > vxm_max(64, 2 * job->y.count) && count_tasks(job) < 4 * (lanes - 1))
        job->block[1] = vxm_ceil_div(job->block[1], 2);
}

vxm_status VXM_SIMD(vxm_blur)(const vxm_call *call, vxm_error *error)
{
    const vxm_blur *blur = call->node->table;
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    blur_job job = {.output = {.tail = call->tail, .program = call->node->program},
                    .call = call,
                    .original = vxm_blur_original(call),
                    .lane = vxm_blur_lay_out_lane(call->node, call->out[0].count),
                    .lanes = (char *)call->scratch + indices.bytes};
    taps *const along[] = {&job.z, &job.y, &job.x};
    for (int w = 0; w < 3; w++)
        *along[w] =
            (taps){(const real *)((const char *)blur + blur->weights[w]), 2 * blur->radius[w] + 1,
                   (const int32_t *)((char *)call->scratch + indices.offset[w])};
    choose_blocks(&job);
    return vxm_parallel(&call->site.crew, count_tasks(&job), blur_task, &job, error);
}
