/* Back-projection on the CPU. A vector holds a patch of up to 4 x 4 pixels, which lie within eight
 * samples of each other in any view. So two permutations of one short load gather all their taps.
 */
#include "kernel/rows.h"
#include "steps/reconstruct/direct.h"

/* Build only for: 32 bits. */

enum {
    TILE = VXM_DIRECT_TILE,
    SLICES = VXM_DIRECT_CPU_SLICES,
    TILES = VXM_DIRECT_CPU_TILES,
    VIEWS = 16, /* whose spans stay in the first-level cache while a tile takes them */
    PATCH_COLUMNS = 4,
    PATCH_ROWS = LANES / PATCH_COLUMNS,
    TILE_SUMS = TILE * TILE / LANES * SLICES
};

typedef int32_t int_vector __attribute__((vector_size(VECTOR_BYTES)));

typedef struct direct_job {
    const vxm_call *call;
    const vxm_direct_arguments *a;
    int64_t tasks[3]; /* groups of slices, rows and columns */
} direct_job;

/* How a tile steps through one view. */
typedef struct walk {
    int_vector lanes;     /* their positions from the lowest of them */
    const float *samples; /* of the first slice */
    int32_t lowest, per_column, per_row;
} walk;

INLINE vector pick(const float *samples, int_vector indices)
{
#if defined(X86) && VECTOR_BYTES == 64
    return _mm512_permutexvar_ps((__m512i)indices,
                                 _mm512_castps256_ps512(_mm256_loadu_ps(samples)));
#elif defined(X86)
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(samples), (__m256i)indices);
#else
    return (vector){samples[indices[0]], samples[indices[1]], samples[indices[2]],
                    samples[indices[3]]};
#endif
}

INLINE void add_views(const walk *walks, int64_t view_count, int64_t slice_pitch, vector *sums,
                      const int slice_count)
{
    for (int32_t row = 0; row < TILE; row += PATCH_ROWS) {
        for (int32_t column = 0; column < TILE; column += PATCH_COLUMNS, sums += SLICES) {
            vector sum[SLICES];
            UNROLL
            for (int s = 0; s < slice_count; s++)
                sum[s] = sums[s];
            for (const walk *view = walks; view < walks + view_count; view++) {
                const int32_t lowest =
                    view->lowest + column * view->per_column + row * view->per_row;
                const int_vector positions = view->lanes + (lowest & (VXM_POSITION_ONE - 1));
                const int_vector indices = positions >> VXM_POSITION_BITS;
                const vector second =
                    __builtin_convertvector(positions & (VXM_POSITION_ONE - 1), vector) *
                    (1.0F / VXM_POSITION_ONE);
                const vector first = 1 - second;
                const float *samples = view->samples + (lowest >> VXM_POSITION_BITS);
                UNROLL
                for (int s = 0; s < slice_count; s++, samples += slice_pitch) {
                    sum[s] = multiply_add_vector(first, pick(samples, indices), sum[s]);
                    sum[s] = multiply_add_vector(second, pick(samples, indices + 1), sum[s]);
                }
            }
            UNROLL
            for (int s = 0; s < slice_count; s++)
                sums[s] = sum[s];
        }
    }
}

/* One tile of some slices. */
typedef struct tile {
    int32_t top, left, first_slice, slice_count;
    vector *sums;
} tile;

static void add_to_tile(const direct_job *job, const tile *at, int32_t first_view)
{
    const vxm_direct_arguments *a = job->a;
    const vxm_ray *rays = (const vxm_ray *)((const char *)job->call->table + a->rays);
    const int64_t slice_pitch = (int64_t)a->view_count * a->kept_count;
    const float *filtered = (const float *)((const char *)job->call->scratch + a->filtered) +
                            at->first_slice * slice_pitch;
    const int64_t count = vxm_min(VIEWS, a->view_count - first_view);
    int_vector columns = {0}, rows = {0};
    for (int lane = 0; lane < LANES; lane++) {
        columns[lane] = lane % PATCH_COLUMNS;
        rows[lane] = lane / PATCH_COLUMNS;
    }
    walk walks[VIEWS];
    EACH(v, count) {
        const vxm_ray ray = rays[first_view + v];
        const vxm_tile_span span = vxm_span_of_tile(a, ray, at->top, at->left);
        const int32_t back = (ray.cos < 0 ? (PATCH_COLUMNS - 1) * ray.cos : 0) -
                             (ray.sin > 0 ? (PATCH_ROWS - 1) * ray.sin : 0);
        walks[v] = (walk){columns * ray.cos - rows * ray.sin - back,
                          filtered + (first_view + v) * a->kept_count + span.first,
                          span.corner + back, ray.cos, -ray.sin};
        /* Nearly where this tile will meet the next views. */
        for (int s = 0; s < at->slice_count; s++)
            for (int64_t i = 0; i <= VXM_DIRECT_SPAN; i += CACHE_LINE / sizeof(float))
                prefetch((uintptr_t)walks[v].samples +
                         sizeof(float) *
                             (size_t)(s * slice_pitch + VIEWS * (int64_t)a->kept_count + i));
    }
    if (at->slice_count == SLICES) {
        add_views(walks, count, slice_pitch, at->sums, SLICES);
        return;
    }
    for (int s = 0; s < at->slice_count; s++) {
        add_views(walks, count, slice_pitch, at->sums + s, 1);
        EACH(v, count)
            walks[v].samples += slice_pitch;
    }
}

static void store_tile(const direct_job *job, const tile *at)
{
    const vxm_slice_box *box = &job->a->box;
    const int64_t top = vxm_max(at->top, box->first_row),
                  left = vxm_max(at->left, box->first_column);
    const int64_t bottom = vxm_min(at->top + TILE, box->first_row + box->row_count),
                  right = vxm_min(at->left + TILE, box->first_column + box->column_count);
    for (int64_t s = 0; s < at->slice_count; s++) {
        for (int64_t row = top; row < bottom; row++) {
            float values[TILE];
            const vector *patches =
                at->sums + (row - at->top) / PATCH_ROWS * (TILE / PATCH_COLUMNS) * SLICES + s;
            const int64_t first_lane = (row - at->top) % PATCH_ROWS * PATCH_COLUMNS;
            /* Adding 0 settles the sign of a zero, as on a GPU. */
            EACH(i, TILE)
                values[i] =
                    patches[i / PATCH_COLUMNS * SLICES][first_lane + i % PATCH_COLUMNS] + 0.0F;
            memcpy((char *)job->call->out[0].memory + box->out +
                       (at->first_slice + s) * box->slice_stride +
                       (row - box->first_row) * box->row_stride + (left - box->first_column) * 4,
                   values + (left - at->left), (size_t)(right - left) * sizeof(float));
        }
    }
}

static vxm_status direct_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const direct_job *job = user;
    const vxm_direct_arguments *a = job->a;
    const int32_t first_column = (int32_t)(task % job->tasks[2]) * TILES,
                  first_row = (int32_t)(task / job->tasks[2] % job->tasks[1]) * TILES,
                  first_slice = (int32_t)(task / job->tasks[2] / job->tasks[1]) * SLICES;
    vector *sums = (vector *)((char *)job->call->scratch + thread * vxm_direct_task_bytes());
    tile tiles[TILES * TILES];
    int64_t count = 0;
    for (int32_t row = first_row; row < vxm_min(first_row + TILES, a->tile_rows); row++)
        for (int32_t column = first_column; column < vxm_min(first_column + TILES, a->tile_columns);
             column++, count++)
            tiles[count] = (tile){(a->box.first_row / TILE + row) * TILE,
                                  (a->box.first_column / TILE + column) * TILE, first_slice,
                                  (int32_t)vxm_min(SLICES, a->box.slice_count - first_slice),
                                  sums + count * TILE_SUMS};
    memset(sums, 0, (size_t)count * TILE_SUMS * sizeof *sums);
    for (int32_t first_view = 0; first_view < a->view_count; first_view += VIEWS)
        EACH(t, count)
            add_to_tile(job, &tiles[t], first_view);
    EACH(t, count)
        store_tile(job, &tiles[t]);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_back_project)(const vxm_call *call, const vxm_direct_arguments *arguments,
                                      vxm_error *error)
{
    direct_job job = {call,
                      arguments,
                      {vxm_ceil_div(arguments->box.slice_count, SLICES),
                       vxm_ceil_div(arguments->tile_rows, TILES),
                       vxm_ceil_div(arguments->tile_columns, TILES)}};
    return vxm_parallel(&call->site.threads, vxm_product(job.tasks, 3), direct_task, &job, error);
}
