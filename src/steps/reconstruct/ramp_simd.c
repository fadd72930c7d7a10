/* The ramp filter on the CPU. A task takes LANES views of one slice. */
#include "steps/fft/fft_simd.h"

#include "steps/reconstruct/ramp.h"
#include "steps/reconstruct/ramp_spectrum.h"

/* Build only for: 32 bits. */

typedef struct ramp_job {
    const vxm_call *call;
    const vxm_ramp_rows *rows;
    char *out;
    bool keeps_spectrum;
} ramp_job;

/* Fills the lanes of `padded` with these rows. False if they hold a value that is not usable. */
static bool load_rows(const vxm_ramp *ramp, const float *weights, const char *const *rows,
                      vector *padded)
{
    vector *columns = padded + ramp->left;
    key_vector usable = ~(key_vector){0};
    for (int64_t first = 0; first < ramp->width; first += LANES) {
        const int64_t count = vxm_min(LANES, ramp->width - first), offset = first * 4;
        vector square[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            vector values = {0};
            if (count == LANES)
                values = load_vector(rows[lane] + offset, VXM_FLOAT32);
            else
                memcpy(&values, rows[lane] + offset, (size_t)count * sizeof(float));
            prefetch((uintptr_t)rows[lane] + (uintptr_t)offset + 256);
            usable &= (key_vector)((vector)((key_vector)values & ~KEY_SIGN) <= VXM_LARGEST_SAMPLE);
            square[lane] = values;
        }
        transpose_lanes(square);
        EACH(i, count)
            columns[first + i] = square[i] * weights[first + i];
    }
    const vector before = ramp->pads_with_zeros ? splat(0) : columns[0],
                 after = ramp->pads_with_zeros ? splat(0) : columns[ramp->width - 1];
    EACH(i, ramp->left)
        padded[i] = before;
    for (int64_t i = ramp->left + ramp->width; i < ramp->padded; i++)
        padded[i] = after;
    return !any_bits((bit_vector)~usable);
}

static void store_rows(const vxm_ramp_rows *rows, const vector *padded, vector weights,
                       int64_t row_count, char *to)
{
    for (int64_t first = 0; first < rows->kept_count; first += LANES) {
        vector square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            const int64_t at = rows->first_kept + first + i;
            square[i] = at >= 0 && at < rows->ramp.padded ? padded[at] * weights : splat(0);
        }
        transpose_lanes(square);
        store_square(to + first * 4, rows->out_view_stride, square, row_count,
                     rows->kept_count - first);
    }
}

static vxm_status ramp_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const ramp_job *job = user;
    const vxm_ramp_rows *rows = job->rows;
    const vxm_ramp *ramp = &rows->ramp;
    char *table = job->call->table;
    const vxm_fft *fft = (const vxm_fft *)(table + ramp->fft);
    const vxm_complex *response = (const vxm_complex *)(table + ramp->response);
    const int32_t *places = vxm_fft_places(fft), half = fft->length;
    const int64_t groups = vxm_ceil_div(rows->view_count, LANES), slice = task / groups,
                  first = task % groups * LANES, count = vxm_min(LANES, rows->view_count - first);

    const vxm_ramp_view *views = (const vxm_ramp_view *)(table + ramp->views) + rows->first_view;
    const char *from[LANES];
    fft_value weights = {splat(0), splat(0)};
    for (int lane = 0; lane < LANES; lane++) {
        const vxm_ramp_view *view = &views[first + vxm_min(lane, count - 1)];
        from[lane] = (const char *)job->call->in.memory + rows->in + slice * rows->in_slice_stride +
                     (view->frame - rows->first_view) * rows->in_view_stride;
        weights.re[lane] = view->weight;
        weights.im[lane] = view->imaginary_weight;
    }
    fft_value *lines = (fft_value *)job->call->scratch + (int64_t)thread * half;
    if (!load_rows(ramp, (const float *)(table + ramp->column_weights), from, (vector *)lines))
        __atomic_store_n((int32_t *)table, 1, __ATOMIC_RELAXED);
    fft_forward(fft, lines);

    char *to =
        job->out + rows->out + slice * rows->out_slice_stride + first * rows->out_view_stride;
    for (int k = 0; k <= half / 2; k++) {
        fft_value low = lines[places[k]], high = lines[places[half - k]];
        if (job->keeps_spectrum) {
            transform_pair(&low, &high, fft, response, k, weights);
            ((fft_value *)to)[half - k] = high;
            ((fft_value *)to)[k] = low;
        } else {
            filter_pair(&low, &high, fft, response, k);
            lines[places[half - k]] = high;
            lines[places[k]] = low;
        }
    }
    if (!job->keeps_spectrum) {
        fft_inverse(fft, lines);
        store_rows(rows, (const vector *)lines, weights.re, count, to);
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_ramp)(const vxm_call *call, const vxm_ramp_rows *rows, char *out,
                              bool keeps_spectrum, vxm_error *error)
{
    ramp_job job = {call, rows, NULL, keeps_spectrum};
    job.out = out;
    return vxm_parallel(&call->site.threads,
                        rows->slice_count * vxm_ceil_div(rows->view_count, LANES), ramp_task, &job,
                        error);
}
