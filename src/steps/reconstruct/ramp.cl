#include "steps/fft/fft_gpu.h"

#include "steps/reconstruct/ramp_spectrum.h"

/* Build only for: 32 bits. */

/* One of a block's rows. */
typedef struct ramp_row {
    vxm_ramp_view view;
    int64_t in, out;
    int start; /* among the block's lines */
} ramp_row;

INLINE ramp_row row_of(const vxm_ramp_arguments *a, GLOBAL const char *table,
                       const fft_lines *lines, int line)
{
    const vxm_ramp_rows *rows = &a->rows;
    const int slice = (lines->first + line) / rows->view_count,
              view = lines->first + line - slice * rows->view_count;
    ramp_row row;
    row.view = ((GLOBAL const vxm_ramp_view *)(table + a->table +
                                               rows->ramp.views))[rows->first_view + view];
    row.in = rows->in + slice * rows->in_slice_stride +
             (row.view.frame - rows->first_view) * rows->in_view_stride;
    row.out = rows->out + slice * rows->out_slice_stride + view * rows->out_view_stride;
    row.start = line * lines->length;
    return row;
}

/* Loads the padded rows, and transforms them. */
INLINE void start_rows(const vxm_ramp_arguments *a, GLOBAL const char *in, GLOBAL const char *table,
                       const fft_lines *lines)
{
    const vxm_ramp *ramp = &a->rows.ramp;
    GLOBAL const float *weights = (GLOBAL const float *)(table + a->table + ramp->column_weights);
    bool is_usable = true;
    for (int line = 0; line < lines->count; line++) {
        const ramp_row row = row_of(a, table, lines, line);
        GLOBAL const float *from = (GLOBAL const float *)(in + row.in);
        UNROLL_BY_4
        for (int i = THREAD; i < lines->length; i += VXM_BLOCK_THREADS) {
            float both[2];
            EACH(part, 2) {
                const int column = 2 * i + part - ramp->left,
                          nearest = min(max(column, 0), ramp->width - 1);
                const float value = from[nearest];
                is_usable &= fabs(value) <= VXM_LARGEST_SAMPLE;
                both[part] =
                    column != nearest && ramp->pads_with_zeros ? 0 : value * weights[nearest];
            }
            fft_set(lines, row.start + i, complex_of(both[0], both[1]));
        }
    }
    if (!is_usable)
        ATOMIC_MAX((GLOBAL uint32_t *)(table + a->table), 1U);
    fft_forward(lines);
}

KERNEL(filter_rows, VXM_BLOCK_THREADS, const vxm_ramp_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft);
    GLOBAL const vxm_complex *response =
        (GLOBAL const vxm_complex *)(table + a.table + a.rows.ramp.response);
    start_rows(&a, in, table, &lines);
    for (int start = 0; start < lines.count * lines.length; start += lines.length) {
        for (int k = THREAD; k <= lines.length / 2; k += VXM_BLOCK_THREADS) {
            const int low_at = start + places[k], high_at = start + places[lines.length - k];
            fft_value low = fft_get(&lines, low_at), high = fft_get(&lines, high_at);
            filter_pair(&low, &high, lines.fft, response, k);
            fft_set(&lines, high_at, high);
            fft_set(&lines, low_at, low);
        }
    }
    fft_inverse(&lines);
    for (int line = 0; line < lines.count; line++) {
        const ramp_row row = row_of(&a, table, &lines, line);
        for (int i = THREAD; i < a.rows.kept_count; i += VXM_BLOCK_THREADS) {
            const int at = a.rows.first_kept + i;
            float value = 0;
            if (at >= 0 && at < a.rows.ramp.padded) {
                const fft_value both = fft_get(&lines, row.start + at / 2);
                value = (at % 2 ? both.im : both.re) * row.view.weight;
            }
            ((GLOBAL float *)(out + row.out))[i] = value;
        }
    }
}

KERNEL(transform_rows, VXM_BLOCK_THREADS, const vxm_ramp_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft);
    GLOBAL const vxm_complex *response =
        (GLOBAL const vxm_complex *)(table + a.table + a.rows.ramp.response);
    start_rows(&a, in, table, &lines);
    for (int line = 0; line < lines.count; line++) {
        const ramp_row row = row_of(&a, table, &lines, line);
        GLOBAL fft_value *to = (GLOBAL fft_value *)(out + row.out);
        for (int k = THREAD; k <= lines.length / 2; k += VXM_BLOCK_THREADS) {
            fft_value low = fft_get(&lines, row.start + places[k]),
                      high = fft_get(&lines, row.start + places[lines.length - k]);
            transform_pair(&low, &high, lines.fft, response, k,
                           complex_of(row.view.weight, row.view.imaginary_weight));
            to[lines.length - k] = high;
            to[k] = low;
        }
    }
}
