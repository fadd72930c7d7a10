/* Cone-beam back-projection on the CPU. A vector runs along z, where a pixel's voxels fall on one
 * column of the detector, and picks its rows out of adjacent ones. */
#include "kernel/rows.h"
#include "steps/fdk/cone.h"
#include "steps/fdk/fdk.h"

/* Build only for: 32 bits. */

enum { TASK_ROWS = 4, TASK_COLUMNS = 8, TASK_SLICES = 128, TURNED_COLUMNS = 16 };

typedef struct cone_job {
    const vxm_call *call;
    const vxm_cone_arguments *cone;
    int64_t pitch;
    int64_t tasks[VXM_AXES];
} cone_job;

/* There is one column more than the detector has. Like the rows past the last, it holds zeros. */
static float *turned_column(const cone_job *job, int64_t view, int64_t column)
{
    return (float *)job->call->scratch + (view * (job->cone->width + 1) + column) * job->pitch;
}

static vxm_status turn_view(void *user, int64_t view, int thread, vxm_error *error)
{
    const cone_job *job = user;
    const vxm_cone_arguments *cone = job->cone;
    const char *frame = (const char *)job->call->in.memory + cone->in + view * cone->in_view;
    for (int64_t left = 0; left <= cone->width; left += TURNED_COLUMNS) {
        float *to = turned_column(job, view, left);
        const int64_t count = vxm_min(TURNED_COLUMNS, cone->width - left), pitch = job->pitch;
        memset(to, 0, (size_t)(vxm_min(TURNED_COLUMNS, count + 1) * pitch) * sizeof *to);
        EACH(row, cone->held_rows)
            EACH(i, count)
                to[i * pitch + row] = ((const float *)(frame + row * cone->in_row))[left + i];
    }
    return VXM_OK;
}

#ifdef X86
typedef int32_t index_vector __attribute__((vector_size(VECTOR_BYTES)));

/* from[index] in each lane, for indices below LANES or, if `is_wide`, below twice that. */
INLINE vector pick(const float *from, index_vector index, const bool is_wide)
{
    const vector first = X86(loadu_ps)(from);
#if VECTOR_BYTES == 64
    return is_wide ? _mm512_permutex2var_ps(first, (__m512i)index, _mm512_loadu_ps(from + LANES))
                   : _mm512_permutexvar_ps((__m512i)index, first);
#else
    const vector low = _mm256_permutevar8x32_ps(first, (__m256i)index);
    if (!is_wide)
        return low;
    const vector high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(from + LANES), (__m256i)index);
    return _mm256_blendv_ps(low, high, (__m256)(index >= LANES));
#endif
}

/* For steps of at most one row or, if `is_wide`, two. It rewrites the sums up to a whole vector. */
INLINE void add_vectors(float *sums, int32_t count, const float *column, int64_t pitch, int64_t row,
                        int32_t step, const float *weights, const bool is_wide)
{
    index_vector lanes;
    EACH(i, LANES)
        lanes[i] = (int32_t)i;
    const index_vector steps = lanes * step;
    const vector both[2] = {splat(weights[0]), splat(weights[1])};
    for (int32_t k = 0; k < count; k += LANES, row += (int64_t)LANES * step) {
        const index_vector rows = steps + (int32_t)(row & (VXM_ONE_ROW - 1)),
                           index = rows >> VXM_ROW_BITS;
        const vector past =
            __builtin_convertvector(rows & (VXM_ONE_ROW - 1), vector) * (1.0F / VXM_ONE_ROW);
        const vector old = X86(loadu_ps)(sums + k);
        vector sum = old;
        UNROLL
        for (int side = 0; side < 2; side++) {
            const float *from = column + side * pitch + (row >> VXM_ROW_BITS);
            const vector first = pick(from, index, is_wide), next = pick(from + 1, index, is_wide);
            sum = multiply_add_vector(both[side], multiply_add_vector(past, next - first, first),
                                      sum);
        }
        if (count - k < LANES) {
            const index_vector counts = lanes < count - k;
            sum = (vector)(((index_vector)sum & counts) | ((index_vector)old & ~counts));
        }
        store_vector(sums + k, sum);
    }
}
#endif

INLINE void add_view(const cone_job *job, const vxm_cone_arguments *cone, int64_t view,
                     const shadow *at, float *sums)
{
    /* The slices whose rays hit the detector. */
    const int64_t room = last_row_of(cone) - at->row, step = at->step;
    const int64_t first = at->row < 0 ? vxm_ceil_div(-at->row, step) : 0;
    const int64_t end = room < step * (cone->slices - 1) ? room / step + 1 : cone->slices;
    float weights[2];
    const float *column = turned_column(job, view, weigh_columns(at, weights));
    const int64_t pitch = job->pitch;
    int64_t row = at->row + first * step - (int64_t)cone->first_held * VXM_ONE_ROW;
#ifdef X86
    if (step <= VXM_ONE_ROW) {
        add_vectors(sums + first, (int32_t)(end - first), column, pitch, row, at->step, weights,
                    false);
        return;
    }
    if (step <= 2 * VXM_ONE_ROW) {
        add_vectors(sums + first, (int32_t)(end - first), column, pitch, row, at->step, weights,
                    true);
        return;
    }
#endif
    for (int64_t k = first; k < end; k++, row += step) {
        EACH(side, 2) {
            const float *taps = column + side * pitch + (row >> VXM_ROW_BITS);
            sums[k] = add_between(sums[k], weights[side], past_row((uint32_t)row), taps[0],
                                  taps[1] - taps[0]);
        }
    }
}

static vxm_status add_to_box(void *user, int64_t task, int thread, vxm_error *error)
{
    const cone_job *job = user;
    int64_t index[VXM_AXES];
    vxm_unflatten(task, job->tasks, index);
    const int32_t slice = (int32_t)index[VXM_Z] * TASK_SLICES,
                  top = (int32_t)index[VXM_Y] * TASK_ROWS,
                  left = (int32_t)index[VXM_X] * TASK_COLUMNS;
    vxm_cone_arguments cone = *job->cone;
    cone.first_slice += slice;
    cone.slices = (int32_t)vxm_min(TASK_SLICES, cone.slices - slice);
    const int32_t rows = (int32_t)vxm_min(TASK_ROWS, cone.rows - top),
                  columns = (int32_t)vxm_min(TASK_COLUMNS, cone.columns - left);
    char *state = (char *)job->call->state.memory + cone.sums + slice * cone.sums_slice +
                  top * cone.sums_row + left * sizeof(float);
    _Alignas(64) float sums[TASK_ROWS][TASK_COLUMNS][TASK_SLICES + LANES] = {{{0}}};
    EACH(k, cone.slices)
        EACH(r, rows)
            EACH(q, columns)
                sums[r][q][k] = ((float *)(state + k * cone.sums_slice + r * cone.sums_row))[q];
    const vxm_cone_view *views = (const void *)((const char *)job->call->table + cone.views);
    EACH(view, cone.view_count) {
        for (int32_t r = 0; r < rows; r++) {
            shadow shadows[TASK_COLUMNS];
            for (int32_t q = 0; q < TASK_COLUMNS; q++)
                shadows[q] = shadow_of(&cone, views[view], top + r, left + q);
            EACH(q, columns)
                if (meets_detector(&cone, &shadows[q], cone.slices))
                    add_view(job, &cone, view, &shadows[q], sums[r][q]);
        }
    }
    bool is_valid = true;
    EACH(k, cone.slices)
        EACH(r, rows)
            EACH(q, columns) {
                ((float *)(state + k * cone.sums_slice + r * cone.sums_row))[q] = sums[r][q][k];
                is_valid &= is_finite(sums[r][q][k]);
            }
    if (!is_valid)
        __atomic_store_n((int32_t *)((char *)job->call->table + cone.flag), 1, __ATOMIC_RELAXED);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_back_project_cone)(const vxm_call *call, const vxm_cone_arguments *cone,
                                           vxm_error *error)
{
    cone_job job = {call,
                    cone,
                    vxm_turned_pitch(cone->held_rows),
                    {1, 1, 1, vxm_ceil_div(cone->slices, TASK_SLICES),
                     vxm_ceil_div(cone->rows, TASK_ROWS),
                     vxm_ceil_div(cone->columns, TASK_COLUMNS)}};
    VXM_TRY(vxm_parallel(&call->site.threads, cone->view_count, turn_view, &job, error));
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, VXM_AXES), add_to_box, &job,
                        error);
}
