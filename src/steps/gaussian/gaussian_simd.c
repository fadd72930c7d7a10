/* A task takes one block of a few frames. It filters each row along z and x into a ring, and the
 * ring along y into the output, so that nothing but the result leaves the cache. */
#include "kernel/rows.h"
#include "steps/gaussian/taps.h"

enum { BLOCK_HEIGHT = 2048, NARROW_BLOCK_WIDTH = 512, TAPS_BETWEEN_GLANCES = 1 << 24 };

typedef struct blur_job {
    emitter output;
    const vxm_call *call;
    vxm_view original;
    taps z, y, x;
    vxm_blur_scratch layout;
    char *scratch;
    int64_t z_stretch; /* of a row, that is filtered along z between looks at the cancel flag */
    int64_t block[3];  /* z, y, x */
    int64_t tasks[VXM_AXES]; /* p, t, c, y, x, z */
} blur_job;

/* One thread's work on one block of a few frames. */
typedef struct block {
    blur_job *job;
    char *memory;
    int64_t index[VXM_AXES], frames, height, width;
    /* Window positions [run_start, run_end) along x lie side by side in the input. */
    int64_t run_start, run_end;
    const char **z_rows;
    char **y_rows;
} block;

/* With a large sigma, even one row takes seconds. What is cut short is never used. */
static bool is_cancelled(const blur_job *job)
{
    return atomic_load_explicit(job->call->site.threads.cancel, memory_order_relaxed);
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
    const int64_t stretch = vxm_min(run, job->z_stretch);
    for (int64_t done = 0; done < run; done += stretch) {
        if (is_cancelled(job))
            return;
        const int64_t at = vxm_min(done, run - stretch);
        for (int64_t k = 0; k < job->z.count; k++) {
            const int32_t frame = frames[k];
            self->z_rows[k] = frame < 0
                                  ? self->memory + job->layout.zeros
                                  : row + frame * stride[VXM_Z] + (run_column + at) * stride[VXM_X];
        }
        combine(line + self->run_start + at, self->z_rows, &job->z, in->type, stretch);
    }
    const int64_t positions = self->width + job->x.count - 1, skip = run ? self->run_start : -1;
    for (int64_t j = 0; j < positions; j++) {
        if (j == skip)
            j += run - 1;
        else if (columns[j] < 0)
            line[j] = 0;
        else if (columns[j] >= run_column && columns[j] < run_column + run)
            line[j] = line[self->run_start + columns[j] - run_column];
        else if (!is_cancelled(job))
            line[j] = filter_voxel_along_z(self, frames, row, columns[j]);
    }
}

/* Each frame has a ring, and each ring a list of its rows twice round, so that no window wraps. */
static char **ring_rows(const block *self, int64_t z, int64_t position)
{
    const int64_t rows = self->job->layout.ring_rows;
    return self->y_rows + 2 * rows * z + position % rows;
}

/* The input rows that this frame is the first to need in the band that starts at `position`. */
static upcoming upcoming_input(const block *self, int64_t z, int64_t position)
{
    const blur_job *job = self->job;
    const vxm_view *in = &job->call->in;
    const int64_t *index = self->index;
    const int64_t first[] = {index[0],
                             index[1],
                             index[2],
                             job->z.indices[index[VXM_Z] + z + job->z.count - 1],
                             job->y.indices[index[VXM_Y] + position],
                             job->x.indices[index[VXM_X] + self->run_start]};
    return (upcoming){(uintptr_t)in->memory + (uintptr_t)vxm_view_offset(in, first),
                      in->layout.stride[VXM_Y],
                      (self->run_end - self->run_start) * in->layout.stride[VXM_X]};
}

/* Where nothing is filtered along z or converted, copies just the ends of the lines, and leaves the
 * rest in the input. */
static bool leave_in_input(const block *self, int64_t z, int64_t position, int64_t rows, band *from)
{
    const blur_job *job = self->job;
    const vxm_view *in = &job->call->in;
    const int64_t *index = self->index, start = vxm_round_up(self->run_start, LANES),
                  end = self->run_end / LANES * LANES;
    const int32_t *ys = job->y.indices + index[VXM_Y] + position,
                  *columns = job->x.indices + index[VXM_X];
    if (job->z.count > 1 || in->type != REAL_TYPE || rows < BAND || !transposes(rows, &job->x) ||
        end <= start || ys[0] < 0 || ys[BAND - 1] != ys[0] + BAND - 1)
        return false;
    const char *first = vxm_view_at(
        in, (int64_t[]){index[0], index[1], index[2], job->z.indices[index[VXM_Z] + z], ys[0], 0});
    *from = (band){from->lines, first + columns[start] * sizeof(real),
                   from->pitch, in->layout.stride[VXM_Y],
                   start,       end};
    const int64_t ends[2][2] = {{0, start}, {end, self->width + job->x.count - 1}};
    for (int i = 0; i < BAND; i++) {
        const real *row = (const real *)(first + i * from->input_pitch);
        real *line = (real *)(self->memory + job->layout.lines + i * from->pitch);
        for (int side = 0; side < 2; side++)
            for (int64_t j = ends[side][0]; j < ends[side][1]; j++)
                line[j] = columns[j] < 0 ? 0 : row[columns[j]];
    }
    return true;
}

static void fill_ring(const block *self, int64_t z, int64_t position, int64_t rows)
{
    const blur_job *job = self->job;
    const vxm_blur_scratch *layout = &job->layout;
    char *lines = self->memory + layout->lines;
    band from = {.lines = lines, .pitch = layout->line_bytes};
    const bool left = leave_in_input(self, z, position, rows, &from);
    for (int64_t i = 0; i < rows && !left; i++) {
        const int32_t y = job->y.indices[self->index[VXM_Y] + position + i];
        if (y < 0)
            memset(lines + i * layout->line_bytes, 0, (size_t)layout->line_bytes);
        else
            filter_along_z(self, (real *)(lines + i * layout->line_bytes), z, y);
    }
    const upcoming next = upcoming_input(self, z, position + BAND);
    filter_band(ring_rows(self, z, position), &from, rows, &job->x,
                vxm_round_up(self->width, GRAIN), self->memory + layout->spare, &next);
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
            (real *)(self->memory + job->layout.results + ROWS * job->layout.pitch);
        load_reals(originals, vxm_view_at(&job->original, index), job->original.type,
                   size_of_type(job->original.type), self->width);
        EACH(i, self->width)
            values[i] = originals[i] - values[i];
    }
    emit_row(&job->output, vxm_view_at(&job->call->out[0], index), index[VXM_Y], values,
             self->width);
}

static void drain_ring(const block *self, int64_t z, int64_t row, int64_t end)
{
    const blur_job *job = self->job;
    const vxm_view *out = &job->call->out[0];
    const int64_t *stride = out->layout.stride, padded = vxm_round_up(self->width, GRAIN);
    char *results = self->memory + job->layout.results;
    const vxm_epilogue *epilogue = &job->call->epilogue;
    const bool as_they_are = !epilogue->op_count && !epilogue->extremum &&
                             epilogue->type == REAL_TYPE && padded == self->width &&
                             !((const vxm_blur *)job->call->node->table)->subtracts;
    while (row < end) {
        const int64_t rows = job->y.count >= ROWS && row + ROWS <= end ? ROWS : 1;
        const char *const *window = (const char *const *)ring_rows(self, z, row);
        const int64_t ahead = z * stride[VXM_Z] + (row + ROWS) * stride[VXM_Y];
        const upcoming next = {(uintptr_t)vxm_view_at(out, self->index) + (uintptr_t)ahead,
                               stride[VXM_Y], self->width * stride[VXM_X]};
        if (rows == ROWS && as_they_are) {
            combine_rows((char *)next.address - ROWS * stride[VXM_Y], stride[VXM_Y], window,
                         &job->y, padded, &next);
            row += ROWS;
            continue;
        }
        if (rows == ROWS)
            combine_rows(results, job->layout.pitch, window, &job->y, padded, &next);
        else
            combine((real *)results, window, &job->y, REAL_TYPE, padded);
        for (int64_t r = 0; r < rows; r++)
            emit_result(self, z, row++, (real *)(results + r * job->layout.pitch));
    }
}

/* The frames advance together, so that they find the input rows that they share in the cache. */
static vxm_status filter_block(const block *self, vxm_error *error)
{
    const int64_t halo = self->job->y.count - 1;
    for (int64_t filled = 0, drained = 0; drained < self->height; filled += BAND) {
        const int64_t rows = vxm_min(BAND, self->height + halo - filled),
                      ready = filled + rows - halo;
        const int64_t end = ready == self->height ? ready : vxm_max(ready, 0) / ROWS * ROWS;
        for (int64_t z = 0; z < self->frames; z++) {
            fill_ring(self, z, filled, rows);
            drain_ring(self, z, drained, end);
        }
        if (is_cancelled(self->job))
            return VXM_FAIL_CANCELLED(error);
        drained = end;
    }
    return VXM_OK;
}

static void prepare_thread(block *self)
{
    const blur_job *job = self->job;
    const vxm_blur_scratch *layout = &job->layout;
    /* Vectors run past the block's width, where stale values could be slow denormals. */
    memset(self->memory, 0, (size_t)layout->spare);
    self->z_rows = (const char **)(self->memory + layout->pointers);
    self->y_rows = (char **)self->z_rows + job->z.count;
    for (int64_t z = 0; z < self->frames; z++)
        for (int64_t k = 0; k < 2 * layout->ring_rows; k++)
            ring_rows(self, z, 0)[k] =
                self->memory + layout->ring +
                (z * layout->ring_rows + k % layout->ring_rows) * layout->pitch;

    const int32_t *columns = job->x.indices + self->index[VXM_X];
    int64_t start = job->x.count / 2, end = start + self->width;
    while (start > 0 && columns[start] > 0 && columns[start - 1] == columns[start] - 1)
        start--;
    while (end < self->width + job->x.count - 1 && columns[end] == columns[end - 1] + 1)
        end++;
    self->run_start = start;
    self->run_end = end - start < LANES ? start : end;
}

static vxm_status blur_task(void *user, int64_t task, int thread, vxm_error *error)
{
    blur_job *job = user;
    const int64_t *count = job->call->out[0].count;
    int64_t at[VXM_AXES];
    vxm_unflatten(task, job->tasks, at);
    block self = {.job = job,
                  .memory = job->scratch + thread * job->layout.bytes,
                  .index = {at[0], at[1], at[2], at[5] * job->block[0], at[3] * job->block[1],
                            at[4] * job->block[2]}};
    self.height = vxm_min(job->block[1], count[VXM_Y] - self.index[VXM_Y]);
    self.width = vxm_min(job->block[2], count[VXM_X] - self.index[VXM_X]);
    self.frames = vxm_min(job->block[0], count[VXM_Z] - self.index[VXM_Z]);
    prepare_thread(&self);
    return filter_block(&self, error);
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

/* Large blocks repeat little halo, but every thread needs several to end on time. */
static void choose_blocks(blur_job *job)
{
    const int64_t height = job->call->out[0].count[VXM_Y],
                  thread_count = job->call->site.threads.count;
    const int64_t tallest = vxm_max(BLOCK_HEIGHT, 4 * job->y.count);
    job->block[0] = job->layout.frames;
    job->block[1] = vxm_ceil_div(height, vxm_ceil_div(height, tallest));
    /* CPUs with narrower vectors tend to have smaller caches. */
    job->block[2] =
        vxm_min(job->layout.block_width,
                VECTOR_BYTES < 64 && job->z.count == 1 ? NARROW_BLOCK_WIDTH : INT64_MAX);
    while (job->block[0] > 1 && count_tasks(job) < 4 * (thread_count - 1))
        job->block[0] /= 2;
    while (job->block[1] > vxm_max(64, 2 * job->y.count) &&
           count_tasks(job) < 4 * (thread_count - 1))
        job->block[1] = vxm_ceil_div(job->block[1], 2);
}

vxm_status VXM_SIMD(vxm_blur)(const vxm_call *call, vxm_error *error)
{
    const vxm_blur *blur = call->node->table;
    vxm_indices indices;
    VXM_TRY(vxm_write_indices(&call->site, &call->window[VXM_Z], call->scratch, &indices, error));
    blur_job job = {.output = {.epilogue = call->epilogue, .program = call->node->program},
                    .call = call,
                    .original = vxm_blur_original(call),
                    .layout = vxm_blur_lay_out_scratch(call->node, call->out[0].count),
                    .scratch = (char *)call->scratch + indices.bytes};
    taps *const along[] = {&job.z, &job.y, &job.x};
    for (int w = 0; w < 3; w++)
        *along[w] =
            (taps){(const real *)((const char *)blur + blur->weights[w]), 2 * blur->radius[w] + 1,
                   (const int32_t *)((char *)call->scratch + indices.offset[w])};
    job.z_stretch = vxm_round_up(1 + TAPS_BETWEEN_GLANCES / job.z.count, GRAIN);
    choose_blocks(&job);
    return vxm_parallel(&call->site.threads, count_tasks(&job), blur_task, &job, error);
}
