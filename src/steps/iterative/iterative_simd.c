/* The passes of sirt and cgls on the CPU. A vector holds a cell, and so runs across the slices. */
#include "kernel/rows.h"
#include "steps/iterative/iterative.h"
#include "steps/iterative/joseph.h"
#include "steps/iterative/updates.h"

/* Build only for: 32 bits. */

enum { RUN = 64, TERMS = 4, SUMS_AT_ONCE = 4, TASK_VIEWS = 8 };

const int32_t VXM_SIMD(vxm_widest_cell) = LANES;

typedef struct solver_job {
    const vxm_call *call;
    const vxm_solver *solver;
    const vxm_joseph_view *views;
} solver_job;

/* For each of a run of sums, TERMS pairs of neighbouring cells and their weights. */
typedef struct taps {
    _Alignas(64) int32_t first[TERMS][RUN]; /* in floats */
    float lower[TERMS][RUN], upper[TERMS][RUN];
} taps;

/* Calls a function whose last parameter is the size of a cell, with that as a constant. */
#define WITH_CELL(size, function, ...)                          \
    ((size) >= LANES             ? function(__VA_ARGS__, LANES) \
     : (size) == 4 || LANES <= 8 ? function(__VA_ARGS__, 4)     \
                                 : function(__VA_ARGS__, 8))

INLINE vector load_cell(const float *from, const int cell)
{
#if VECTOR_BYTES == 64
    if (cell < LANES)
        return cell == 4 ? _mm512_zextps128_ps512(_mm_loadu_ps(from))
                         : _mm512_zextps256_ps512(_mm256_loadu_ps(from));
#elif VECTOR_BYTES == 32
    if (cell < LANES)
        return _mm256_zextps128_ps256(_mm_loadu_ps(from));
#endif
    return (vector)load_bits((const char *)from);
}

INLINE void store_cell(float *to, vector values, const int cell)
{
    memcpy(to, &values, (size_t)cell * sizeof *to);
}

/* It rounds the count up to SUMS_AT_ONCE, which are taken side by side to hide the latency. */
INLINE void add_taps(float *sums, int64_t count, const float *cells, const taps *terms,
                     const int cell)
{
    for (int64_t first = 0; first < count; first += SUMS_AT_ONCE) {
        vector held[SUMS_AT_ONCE];
        UNROLL
        for (int i = 0; i < SUMS_AT_ONCE; i++)
            held[i] = load_cell(sums + (first + i) * cell, cell);
        UNROLL
        for (int t = 0; t < TERMS; t++) {
            UNROLL
            for (int i = 0; i < SUMS_AT_ONCE; i++) {
                const float *both = cells + terms->first[t][first + i];
                held[i] = multiply_add_vector(splat(terms->lower[t][first + i]),
                                              load_cell(both, cell), held[i]);
                held[i] = multiply_add_vector(splat(terms->upper[t][first + i]),
                                              load_cell(both + cell, cell), held[i]);
            }
        }
        UNROLL
        for (int i = 0; i < SUMS_AT_ONCE; i++)
            store_cell(sums + (first + i) * cell, held[i], cell);
    }
}

/* Finds where a run of rays crosses TERMS lines, and whether any does so within the slice. A ray
 * beyond it takes the zeros of the border. */
INLINE bool cross_lines(const vxm_solver *solver, const crossing *path, int32_t ray, int32_t line,
                        taps *terms)
{
    const int64_t start =
        path->start + (int64_t)line * path->per_line + (int64_t)ray * path->per_ray;
    const int32_t whole = (int32_t)(start >> VXM_JOSEPH_BITS), size = solver->size;
    const int32_t last = whole + ((RUN * path->per_ray) >> VXM_JOSEPH_BITS),
                  per_ray = path->per_ray;
    if (vxm_max(whole, last) < -2 - TERMS || vxm_min(whole, last) > size + TERMS)
        return false;
    for (int32_t t = 0; t < TERMS; t++) {
        const int32_t past = (int32_t)(start & (VXM_JOSEPH_ONE - 1)) + t * path->per_line;
        const int32_t row = t * vxm_image_pitch(solver), cell = solver->cell;
        for (int32_t i = 0; i < RUN; i++) {
            const int32_t at = past + i * per_ray, first = whole + (at >> VXM_JOSEPH_BITS);
            const int32_t from_left = first < -2 ? -2 : first;
            terms->first[t][i] = (row + (from_left > size ? size : from_left)) * cell;
            terms->upper[t][i] = from_fixed(at & (VXM_JOSEPH_ONE - 1));
            terms->lower[t][i] = 1 - terms->upper[t][i];
        }
    }
    return true;
}

/* A task takes one run of rays in neighbouring views, which cross nearly the same pixels. */
INLINE void project_run(const solver_job *job, int64_t task, const int cell)
{
    const vxm_solver *solver = job->solver;
    char *scratch = job->call->scratch;
    const int64_t groups = vxm_ceil_div(solver->view_count, TASK_VIEWS);
    const int64_t first = task % groups * TASK_VIEWS, ray = task / groups * RUN;
    const int64_t views = vxm_min(TASK_VIEWS, solver->view_count - first),
                  count = vxm_min(RUN, solver->width - ray);
    _Alignas(64) float sums[TASK_VIEWS][RUN * LANES] = {{0}};
    crossing paths[TASK_VIEWS];
    EACH(v, views)
        paths[v] = crossing_of(solver, &job->views[first + v]);
    taps terms;
    for (int32_t line = 0; line < solver->size; line += TERMS)
        EACH(v, views)
            if (cross_lines(solver, &paths[v], (int32_t)ray, line, &terms))
                add_taps(sums[v], count,
                         FLOATS(paths[v].array) + vxm_pixel_index(solver, line, 0) * cell, &terms,
                         cell);
    EACH(v, views) {
        float *rays = FLOATS(VXM_RAYS) + ((first + v) * solver->width + ray) * cell;
        const float length = from_fixed(job->views[first + v].per_ray);
        EACH(i, count * cell)
            rays[i] = sums[v][i] * length;
    }
}

/* Copies the rays of one view that meet a tile, times their length in a line. A view past the last
 * gives zeros. */
INLINE void copy_patch(const solver_job *job, int64_t view, int64_t first_ray, float *patch,
                       const int cell)
{
    const vxm_solver *solver = job->solver;
    const char *scratch = job->call->scratch;
    EACH(i, VXM_JOSEPH_PATCH) {
        const int64_t ray = first_ray + i, at = (view * solver->width + ray) * cell;
        vector values = {0};
        if (view < solver->view_count && ray >= 0 && ray < solver->width) {
            values =
                load_cell(FLOATS(VXM_RESIDUAL) + at, cell) * from_fixed(job->views[view].per_ray);
            prefetch((uintptr_t)(FLOATS(VXM_RESIDUAL) + at) +
                     TERMS * sizeof(float) * cell * solver->width);
        }
        store_cell(patch + i * cell, values, cell);
    }
}

INLINE void back_project_tile(const solver_job *job, int64_t task, const int cell)
{
    enum { TILE = VXM_JOSEPH_TILE };
    const vxm_solver *solver = job->solver;
    char *scratch = job->call->scratch;
    const int64_t tiles = vxm_ceil_div(solver->size, TILE);
    const int32_t top = (int32_t)(task / tiles * TILE), left = (int32_t)(task % tiles * TILE);
    const int32_t rows = (int32_t)vxm_min(TILE, solver->size - top),
                  columns = (int32_t)vxm_min(TILE, solver->size - left);
    _Alignas(64) float patches[TERMS * VXM_JOSEPH_PATCH * LANES];
    float *sums = FLOATS(VXM_GRADIENT) + vxm_pixel_index(solver, top, left) * cell;
    const int64_t pitch = (int64_t)vxm_image_pitch(solver) * cell;
    EACH(row, rows)
        memset(sums + row * pitch, 0,
               (size_t)(vxm_round_up(columns, SUMS_AT_ONCE) * cell) * sizeof *sums);
    taps terms;
    for (int64_t done = 0; done < solver->view_count; done += TERMS) {
        vxm_joseph_view views[TERMS];
        int32_t distances[TERMS];
        EACH(t, TERMS) {
            views[t] = job->views[vxm_min(done + t, solver->view_count - 1)];
            copy_patch(job, done + t,
                       first_ray_of_tile(solver, &views[t], top, left, &distances[t]),
                       patches + t * VXM_JOSEPH_PATCH * cell, cell);
        }
        for (int32_t row = 0; row < rows; row++) {
            for (int32_t t = 0; t < TERMS; t++) {
                const vxm_joseph_view view = views[t];
                const int32_t start = distances[t] + row * view.per_row;
                for (int32_t i = 0; i < TILE; i++)
                    terms.first[t][i] =
                        cell * (t * VXM_JOSEPH_PATCH +
                                find_rays(start + i * view.per_column, view.per_ray,
                                          view.reciprocal, &terms.lower[t][i], &terms.upper[t][i]));
            }
            add_taps(sums + row * pitch, columns, patches, &terms, cell);
        }
    }
}

INLINE void update_cells(const solver_job *job, int32_t row, const int update, const int cell)
{
    const vxm_solver solver = *job->solver;
    const vxm_call *call = job->call;
    const char *in = call->in.memory;
    char *out = call->out[0].memory, *table = call->table, *scratch = call->scratch;
    bool is_valid = true;
    for (int32_t column = 0; column < solver.columns; column++)
        for (int slice = 0; slice < cell; slice++)
            is_valid &=
                apply_update(update, cell, &solver, in, out, table, scratch, row, column, slice);
    if (!is_valid)
        __atomic_store_n((int32_t *)(table + solver.flag), 1, __ATOMIC_RELAXED);
}

static vxm_status project(void *user, int64_t task, int thread, vxm_error *error)
{
    const solver_job *job = user;
    WITH_CELL(job->solver->cell, project_run, job, task);
    return VXM_OK;
}

static vxm_status back_project(void *user, int64_t task, int thread, vxm_error *error)
{
    const solver_job *job = user;
    WITH_CELL(job->solver->cell, back_project_tile, job, task);
    return VXM_OK;
}

static vxm_status update_row(void *user, int64_t row, int thread, vxm_error *error)
{
    const solver_job *job = user;
#define UPDATE_CASE(name)                                         \
    case name:                                                    \
        update_cells(job, (int32_t)row, name, job->solver->cell); \
        break;
    switch (job->solver->update) {
        VXM_EACH_UPDATE(UPDATE_CASE)
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_run_solver_pass)(const vxm_call *call, const vxm_solver *solver,
                                         vxm_solver_pass pass, vxm_error *error)
{
    solver_job job = {call, solver, (const void *)((const char *)call->table + solver->views)};
    const vxm_threads *threads = &call->site.threads;
    const int64_t tiles = vxm_ceil_div(solver->size, VXM_JOSEPH_TILE);
    if (pass == VXM_PROJECTING)
        return vxm_parallel(threads,
                            vxm_ceil_div(solver->view_count, TASK_VIEWS) *
                                vxm_ceil_div(solver->width, RUN),
                            project, &job, error);
    if (pass == VXM_BACK_PROJECTING)
        return vxm_parallel(threads, tiles * tiles, back_project, &job, error);
    return vxm_parallel(threads, solver->rows, update_row, &job, error);
}
