#include "kernel/rows.h"
#include "steps/bilateral/bilateral.h"
#include "steps/blocks.h"

typedef struct pixel_job {
    const vxm_call *call;
    const vxm_bilateral_part *part;
    const vxm_indices *indices;
    int64_t rows[VXM_AXES];
} pixel_job;

static vxm_status pixel_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const pixel_job *job = user;
    const vxm_call *call = job->call;
    const char *scratch = call->scratch;
    int64_t at[VXM_AXES];
    vxm_unflatten(task, job->rows, at);
    const int y = (int)at[VXM_Y];
    const char *frame = vxm_view_at(&call->in, (int64_t[]){at[0], at[1], at[2], at[3], 0, 0});
    at[VXM_Y] += job->part->first[0];
    for (int x = 0; x < job->part->count[1]; x++) {
        if (atomic_load(call->site.threads.cancel))
            return VXM_FAIL_CANCELLED(error);
        const real value = filter_pixel(frame, call->in.layout.stride[VXM_Y],
                                        (const int32_t *)(scratch + job->indices->offset[1]),
                                        (const int32_t *)(scratch + job->indices->offset[2]), y, x,
                                        call->node->table, job->part);
        at[VXM_X] = job->part->first[1] + x;
        store_reals(vxm_view_at(&call->out[0], at), call->out[0].type, &value, 1);
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_bilateral_pixels)(const vxm_call *call, const vxm_bilateral_part *part,
                                          const vxm_indices *indices, vxm_error *error)
{
    const int64_t *count = call->out[0].count;
    pixel_job job = {
        call, part, indices, {count[0], count[1], count[2], count[3], part->count[0], 1}};
    return vxm_parallel(&call->site.threads, vxm_product(job.rows, VXM_AXES), pixel_task, &job,
                        error);
}

/* Vectors at a time: enough to hide the polynomial's latency. */
enum { WIDE = VECTOR_BYTES == 64 ? 4 : 2, ITEM = sizeof(real) };

#define HAS_SCALING (VECTOR_BYTES == 64 && VXM_BITS == 32)

/* 2^t for t <= 0, to 2e-7 or in float64 5e-16; exactly 0 where it would be subnormal and slow. */
INLINE vector power_of_two(vector t)
{
#if HAS_SCALING
    /* For fractions from 0 to 1. */
    static const real terms[] = {0.00186713127F, 0.00901702776F, 0.055799915F,
                                 0.24016445F,    0.693151312F,   1};
    const vector fraction = _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    /* For fractions from -1/2 to 1/2. */
#if VXM_BITS == 32
    enum { BIAS = 127, MANTISSA_BITS = 23 };
    static const real terms[] = {0.00132647238F, 0.00967151299F, 0.0555073358F,
                                 0.240222424F,   0.693147004F,   1};
#else
    enum { BIAS = 1023, MANTISSA_BITS = 52 };
    static const real terms[] = {2.5678435993488196e-11,
                                 4.44553827187081e-10,
                                 7.054911620801121e-09,
                                 1.0178086009239696e-07,
                                 1.3215486790144305e-06,
                                 1.5252733804059838e-05,
                                 0.00015403530393381606,
                                 0.0013333558146428441,
                                 0.009618129107628477,
                                 0.055504108664821576,
                                 0.2402265069591007,
                                 0.6931471805599453,
                                 1};
#endif
    const real rounder = ROUNDER + BIAS;
    t = higher_reals(t, splat(-BIAS));
    const vector whole = t + rounder, fraction = t - (whole - rounder);
#endif
    vector power = splat(terms[0]);
    UNROLL
    for (size_t k = 1; k < VXM_COUNT_OF(terms); k++)
        power = multiply_add_vector(power, fraction, splat(terms[k]));
#if HAS_SCALING
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(t, splat(-126), _CMP_GE_OQ), power, t);
#else
    return power * (vector)((key_vector)whole << MANTISSA_BITS);
#endif
}

/* A row of window positions, with what has been added up for each so far. */
typedef struct line {
    real *values, *sums, *totals;
} line;

/* Two pixels give each other the same weight, so it is computed once: for the upper line's pixel at
 * x and the lower one's at x + j, it is kept at weights[j * pitch + x]. */
typedef struct pair {
    line upper, lower;
    real *weights;
    int64_t pitch;
    int apart, first_offset;
    const vxm_bilateral *filter;
} pair;

INLINE vector load_reals_at(const real *from)
{
    return load_vector((const char *)from, REAL_TYPE);
}

/* Adds to the upper line's pixels from `at` on, or else to the lower line's. */
INLINE void add_neighbours(const pair *lines, int64_t at, const bool to_upper, const int vectors)
{
    const line own = to_upper ? lines->upper : lines->lower;
    const real *others = (to_upper ? lines->lower : lines->upper).values;
    const real spatial = (real)lines->filter->spatial, range = (real)lines->filter->range;
    const int apart = lines->apart, radius = lines->filter->radius[1];
    const int64_t pitch = lines->pitch;
    real *weights = lines->weights + lines->first_offset * pitch + at;
    vector centres[WIDE], sums[WIDE] = {{0}}, totals[WIDE] = {{0}};
    UNROLL
    for (int v = 0; v < vectors; v++)
        centres[v] = load_reals_at(own.values + at + v * LANES);
    for (int j = lines->first_offset; j <= radius; j++, weights += pitch) {
        const vector exponent = splat(spatial * (real)(apart * apart + j * j));
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const vector difference =
                load_reals_at(others + at + v * LANES + (to_upper ? j : -j)) - centres[v];
            const vector scaled = difference * range;
            const vector weight = to_upper
                                      ? power_of_two(multiply_add_vector(-scaled, scaled, exponent))
                                      : load_reals_at(weights + v * LANES - j);
            if (to_upper)
                store_vector(weights + v * LANES, weight);
            sums[v] = multiply_add_vector(weight, difference, sums[v]);
            totals[v] += weight;
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const int64_t x = at + v * LANES;
        store_vector(own.sums + x, load_reals_at(own.sums + x) + sums[v]);
        store_vector(own.totals + x, load_reals_at(own.totals + x) + totals[v]);
    }
}

INLINE void add_along(const pair *lines, int64_t at, int64_t end, const bool to_upper)
{
    for (; at + (WIDE - 1) * LANES < end; at += WIDE * LANES)
        add_neighbours(lines, at, to_upper, WIDE);
    for (; at < end; at += LANES)
        add_neighbours(lines, at, to_upper, 1);
}

static line line_at(const vxm_filter_block *block, int64_t y)
{
    const vxm_bilateral *filter = block->call->node->table;
    const int64_t pitch = *(const int64_t *)block->user / ITEM;
    real *values = (real *)block->memory + vxm_bilateral_margin(filter) +
                   y % (filter->radius[0] + 1) * 3 * pitch;
    return (line){values, values + pitch, values + 2 * pitch};
}

static void fill_line(const vxm_filter_block *block, const line to, int64_t y, int64_t positions)
{
    const vxm_view *in = &block->call->in;
    const char *row = vxm_block_row(block, 0, y);
    const int64_t item = size_of_type(in->type);
    for (int64_t j = 0, count; j < positions; j += count) {
        count = row && j == block->run_start ? block->run_end - j : 1;
        if (row && block->columns[j] >= 0)
            load_reals(to.values + j, row + block->columns[j] * item, in->type, item, count);
        else
            to.values[j] = 0;
    }
    /* Each pixel is its own neighbour, of weight 1. */
    EACH(j, positions) {
        to.values[j] /= 2;
        to.sums[j] = to.values[j] * 0;
        to.totals[j] = 1;
    }
}

static void finish_line(const vxm_filter_block *block, int64_t y, const line from, int64_t first)
{
    const vxm_view *out = &block->call->out[0];
    real *restrict sums = from.sums + first;
    EACH(i, block->width)
        sums[i] = settle_nan(2 * (from.values[first + i] + sums[i] / from.totals[first + i]));
    store_reals(block->out + y * out->layout.stride[VXM_Y], out->type, sums, block->width);
}

/* A pixel gets its rows of neighbours from the top down, wherever the block starts. */
static void filter_block(const vxm_filter_block *block)
{
    const vxm_bilateral *filter = block->call->node->table;
    const int above = filter->radius[0], left = filter->radius[1];
    const int64_t bytes = *(const int64_t *)block->user, end = above + block->height,
                  positions = block->width + 2 * left;
    pair lines = {.pitch = bytes / ITEM, .filter = filter};
    lines.weights = line_at(block, above).totals + (1 + left) * lines.pitch;
    /* Vectors run past the lines' ends, where stale values could be slow denormals. */
    memset(block->memory, 0, (size_t)(vxm_bilateral_lines(filter) * bytes));
    for (int64_t y = 0; y < end + above && !vxm_block_cancelled(block); y++) {
        lines.lower = line_at(block, y);
        fill_line(block, lines.lower, y, positions);
        for (int64_t upper = y - above; upper >= 0 && upper <= y && upper < end; upper++) {
            lines.upper = line_at(block, upper);
            lines.apart = (int)(y - upper);
            lines.first_offset = lines.apart ? -left : 1;
            add_along(&lines, 0, positions, true);
            if (y < end)
                add_along(&lines, left, left + block->width, false);
        }
        if (y >= 2 * above)
            finish_line(block, y - 2 * above, line_at(block, y - above), left);
    }
}

vxm_status VXM_SIMD(vxm_bilateral_frames)(const vxm_call *call, vxm_error *error)
{
    const int64_t pitch = vxm_bilateral_pitch(call->node, call->out[0].count);
    return vxm_filter_blocks(call, 256, VXM_BILATERAL_STRIP,
                             pitch * vxm_bilateral_lines(call->node->table), filter_block, &pitch,
                             error);
}
