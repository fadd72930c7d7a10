/* On the CPU a row holds the real parts of LANES columns, then their imaginary parts, and so on. A
 * task transforms LANES lines at a time. */
#include "steps/fft/fft_simd.h"
#include "steps/fft/spectra.h"

/* Build only for: 32 bits. */

typedef struct lines_job {
    const vxm_call *call;
    const vxm_lines *lines;
    const vxm_fft *fft;
    int64_t line_count;
} lines_job;

static fft_value *start_of(const lines_job *job, int64_t number)
{
    const vxm_lines *lines = job->lines;
    const int64_t outer = number / lines->count[2];
    const int64_t first = outer / lines->count[1] * lines->stride[0] +
                          outer % lines->count[1] * lines->stride[1] +
                          number % lines->count[2] * lines->stride[2];
    return (fft_value *)((char *)job->call->scratch + lines->offset) + first / LANES;
}

/* Element i of `to` gets lane i of each of the LANES elements of `from`. */
INLINE void turn_square(fft_value *const *to, int64_t to_index, fft_value *const *from,
                        int64_t from_index)
{
    vector square[LANES];
    UNROLL
    EACH(i, LANES)
        square[i] = from[i][from_index].re;
    transpose_lanes(square);
    UNROLL
    EACH(i, LANES)
        to[i][to_index].re = square[i];
    UNROLL
    EACH(i, LANES)
        square[i] = from[i][from_index].im;
    transpose_lanes(square);
    UNROLL
    EACH(i, LANES)
        to[i][to_index].im = square[i];
}

/* Lanes past the last row take that again, and store the same results. */
static void transform_rows(const lines_job *job, int64_t first, fft_value *line)
{
    fft_value *rows[LANES], *elements[LANES];
    EACH(i, LANES) {
        rows[i] = start_of(job, vxm_min(first + i, job->line_count - 1));
        elements[i] = line + i;
    }
    EACH(group, job->fft->length / LANES)
        turn_square(elements, group * LANES, rows, group);
    (job->lines->inverts ? fft_inverse : fft_forward)(job->fft, line);
    EACH(group, job->fft->length / LANES)
        turn_square(rows, group, elements, group * LANES);
}

static void transform_columns(const lines_job *job, int64_t first, fft_value *line)
{
    fft_value *points = start_of(job, first);
    const int64_t step = job->lines->step / LANES, length = job->fft->length;
    EACH(i, length)
        line[i] = complex_of(points[i * step].re, points[i * step].im);
    (job->lines->inverts ? fft_inverse : fft_forward)(job->fft, line);
    EACH(i, length)
        points[i * step] = complex_of(line[i].re, line[i].im);
}

static void transform_range(const void *user, int64_t first, int64_t end, int thread)
{
    const lines_job *job = user;
    fft_value *line = (fft_value *)((char *)job->call->scratch + job->lines->batch.spill) +
                      thread * job->fft->length;
    for (; first < end; first++)
        (job->lines->step == 1 ? transform_rows : transform_columns)(job, first * LANES, line);
}

vxm_status VXM_SIMD(vxm_transform_lines)(const vxm_call *call, const vxm_lines *lines,
                                         vxm_error *error)
{
    enum { TASK_POINTS = 1 << 15 };
    const lines_job job = {call, lines,
                           (const vxm_fft *)((const char *)call->table + lines->batch.fft),
                           (int64_t)lines->count[0] * lines->count[1] * lines->count[2]};
    return vxm_for_ranges(&call->site, vxm_ceil_div(job.line_count, LANES),
                          TASK_POINTS / LANES / job.fft->length, transform_range, &job, error);
}
