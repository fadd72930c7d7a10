#include "kernel/rows.h"
#include "steps/bilateral/bilateral.h"
#include "steps/blocks.h"

typedef struct pixel_job {
    const vxm_call *call;
    const vxm_bilateral_part *part;
    const vxm_indices *indices;
    int64_t rows[VXM_AXES];
} pixel_job;

static vxm_status pixel_task(void *user, int64_t task, int lane, vxm_error *error)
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
        if (atomic_load(call->site.crew.cancel))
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
    return vxm_parallel(&call->site.crew, vxm_product(job.rows, VXM_AXES), pixel_task, &job, error);
}

#if VXM_BITS == 32

/* Vectors at a time: enough to hide the polynomial's latency. */
enum { WIDE = VECTOR_BYTES == 64 ? 4 : 2 };

/* 2^t for t <= 0, to 2e-7; exactly 0 where it would be subnormal and slow. */
INLINE vector power_of_two(vector t)
{
#if VECTOR_BYTES == 64
    /* For fractions from 0 to 1. */
    static const float terms[] = {0.00186713127F, 0.00901702776F, 0.055799915F,
                                  0.24016445F,    0.693151312F,   1};
    const vector fraction = _mm512_reduce_ps(t, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    /* For fractions from -1/2 to 1/2. */
    static const float terms[] = {0.00132647238F, 0.00967151299F, 0.0555073358F,
                                  0.240222424F,   0.693147004F,   1};
    const float rounder = ROUNDER + 127;
    t = higher_reals(t, splat(-127));
    const vector whole = t + rounder, fraction = t - (whole - rounder);
#endif
    vector power = splat(terms[0]);
    UNROLL
    for (size_t k = 1; k < VXM_COUNT_OF(terms); k++)
        power = multiply_add_vector(power, fraction, splat(terms[k]));
#if VECTOR_BYTES == 64
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(t, splat(-126), _CMP_GE_OQ), power, t);
#else
    return power * (vector)((key_vector)whole << 23);
#endif
}

static void fill_line(const vxm_block *block, float *line, int64_t y, int64_t length)
{
    const vxm_view *in = &block->call->in;
    const char *row = vxm_block_row(block, 0, y);
    const int64_t halo = block->call->node->reach[VXM_X].width - 1, item = size_of_type(in->type);
    memset(line, 0, (size_t)length * sizeof *line);
    for (int64_t j = 0, count; row && j < block->width + halo; j += count) {
        count = j == block->run_start ? block->run_end - j : 1;
        if (block->columns[j] >= 0)
            load_reals(line + j, row + block->columns[j] * item, in->type, item, count);
    }
    EACH(j, length)
        line[j] /= 2;
}

INLINE void filter_vectors(float *to, const char *const *lines, int64_t at,
                           const vxm_bilateral *filter)
{
    const int y_radius = filter->radius[0], x_radius = filter->radius[1];
    const float spatial = (float)filter->spatial, range = (float)filter->range;
    vector centres[WIDE], sums[WIDE] = {{0}}, totals[WIDE] = {{0}};
    UNROLL
    for (int v = 0; v < WIDE; v++)
        centres[v] = load_vector(lines[y_radius] + (at + v * LANES + x_radius) * 4, REAL_TYPE);
    for (int i = -y_radius; i <= y_radius; i++) {
        const char *from = lines[y_radius + i] + at * 4;
        vector row_sums[WIDE] = {{0}}, row_totals[WIDE] = {{0}};
        for (int j = -x_radius; j <= x_radius; j++, from += 4) {
            const vector exponent = splat(spatial * (float)(i * i + j * j));
            UNROLL
            for (int v = 0; v < WIDE; v++) {
                const vector difference =
                    load_vector(from + v * VECTOR_BYTES, REAL_TYPE) - centres[v];
                const vector scaled = difference * range;
                const vector weight = power_of_two(multiply_add_vector(-scaled, scaled, exponent));
                row_sums[v] = multiply_add_vector(weight, difference, row_sums[v]);
                row_totals[v] += weight;
            }
        }
        UNROLL
        for (int v = 0; v < WIDE; v++) {
            sums[v] += row_sums[v];
            totals[v] += row_totals[v];
        }
    }
    UNROLL
    for (int v = 0; v < WIDE; v++)
        store_vector(to + at + v * LANES, settle_nans(2 * (centres[v] + sums[v] / totals[v])));
}

static void filter_block(const vxm_block *block)
{
    enum { MOST_ROWS = 2 * VXM_LARGEST_FLOAT32_RADIUS + 1 };
    const vxm_bilateral *filter = block->call->node->table;
    const int64_t size = 2 * filter->radius[0] + 1, pitch = *(const int64_t *)block->user;
    _Alignas(64) float results[VXM_BILATERAL_STRIP];
    for (int64_t y = 0; y < block->height + size - 1 && !vxm_block_cancelled(block); y++) {
        fill_line(block, (float *)(block->memory + y % size * pitch), y, pitch / 4);
        if (y < size - 1)
            continue;
        const char *lines[MOST_ROWS] = {NULL};
        EACH(i, size)
            lines[i] = block->memory + (y + 1 + i) % size * pitch;
        for (int64_t at = 0; at < block->width; at += WIDE * LANES)
            filter_vectors(results, lines, at, filter);
        memcpy(block->out + (y - size + 1) * block->call->out[0].layout.stride[VXM_Y], results,
               (size_t)block->width * 4);
    }
}

vxm_status VXM_SIMD(vxm_bilateral_frames)(const vxm_call *call, vxm_error *error)
{
    const int64_t pitch = vxm_bilateral_pitch(call->node->table, call->out[0].count);
    return vxm_filter_blocks(call, 256, VXM_BILATERAL_STRIP, pitch * call->node->reach[VXM_Y].width,
                             filter_block, &pitch, error);
}

#endif
