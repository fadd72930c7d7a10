/* Gridding on the CPU. A strip of LANES lines of the grid is filled and transformed while it is in
 * a cache, so the whole grid never exists. Then LANES rows of the slice are transformed at a time.
 */
#include "steps/fft/fft_simd.h"

#include "steps/reconstruct/fourier.h"
#include "steps/reconstruct/gridding.h"

/* Build only for: 32 bits. */

enum { TAPS = 4 };

typedef int32_t int_vector __attribute__((vector_size(VECTOR_BYTES)));

typedef struct fourier_job {
    const vxm_call *call;
    const vxm_fourier_arguments *a;
    int64_t strips, bands; /* of LANES lines and of LANES rows, in each slice */
} fourier_job;

static const void *table_at(const fourier_job *job, int32_t offset)
{
    return (const char *)job->call->table + offset;
}

static fft_value *line_of(const fourier_job *job, int thread)
{
    return (fft_value *)job->call->scratch + thread * vxm_strip_length(&job->a->gridding);
}

/* The transformed lines, with a band's rows in the lanes. */
static fft_value *band_of(const fourier_job *job, int64_t slice, int64_t band)
{
    return (fft_value *)((char *)job->call->scratch + job->a->grid) +
           (slice * job->bands + band) * job->strips * LANES;
}

INLINE vector lane_numbers(void)
{
    vector numbers = {0};
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        numbers[lane] = (float)lane;
    return numbers;
}

/* Spreads the waves from `first` to `last` of one spoke. `waves` points into its lane, and `origin`
 * at the strip's v = 0. */
static void spread_waves(const float *waves, int first, int last, float step_u, float step_v,
                         vector lines, fft_value *origin)
{
    for (int start = first; start <= last; start += LANES) {
        const vector k = lane_numbers() + (float)start, v = k * step_v;
        int_vector below = __builtin_convertvector(v, int_vector);
        below += __builtin_convertvector(below, vector) > v;
        _Alignas(64) float at_u[LANES], along[TAPS][LANES];
        _Alignas(64) int32_t at_v[LANES];
        store_vector(at_u, k * step_u);
        memcpy(at_v, &below, sizeof below);
        UNROLL
        for (int tap = 0; tap < TAPS; tap++)
            store_vector(along[tap],
                         kernel_weight(v - __builtin_convertvector(below + (tap - 1), vector)));
        const float *wave = waves + (int64_t)start * 2 * LANES;
        for (int i = 0, count = (int)vxm_min(LANES, last + 1 - start); i < count;
             i++, wave += (int64_t)2 * LANES) {
            const vector across = kernel_weight(at_u[i] - lines);
            const vector re = splat(wave[0]), im = splat(wave[LANES]);
            fft_value *points = origin + at_v[i] - 1;
            UNROLL
            for (int tap = 0; tap < TAPS; tap++) {
                const vector weight = across * along[tap][i];
                points[tap].re = multiply_add_vector(re, weight, points[tap].re);
                points[tap].im = multiply_add_vector(im, weight, points[tap].im);
            }
        }
    }
}

/* The waves of a spoke that may reach the strip whose first line is at `u`. */
static void find_waves(const vxm_fourier_arguments *a, const vxm_spoke *spoke, float u, int *first,
                       int *last)
{
    const float per_line = a->inverse_step * spoke->inverse_u, count = (float)a->wave_count;
    *first = (int)ceilf(clamp_value((u - VXM_KERNEL_REACH) * per_line, 0, count));
    *last = (int)clamp_value((u + (LANES - 1) + VXM_KERNEL_REACH) * per_line, 0, count - 1);
}

static void fill_strip(const fourier_job *job, int64_t slice, float u, fft_value *origin)
{
    const vxm_fourier_arguments *a = job->a;
    const vxm_spoke *spokes = table_at(job, a->gridding.spokes);
    const int64_t count = a->gridding.spoke_count;
    const fft_value *waves =
        (const fft_value *)((const char *)job->call->scratch + a->waves) +
        slice * (vxm_round_up(count, VXM_FFT_MAX_LANES) / LANES) * a->wave_count;
    for (int64_t j = 0; j < count; j++) {
        int first, last;
        const fft_value *group = waves + j / LANES * a->wave_count;
        /* Each spoke asks for its share of the waves that the next LANES spokes will need. */
        find_waves(a, &spokes[vxm_min(j + LANES, count - 1)], u, &first, &last);
        for (int64_t k = first + j % LANES; k <= last; k += LANES) {
            prefetch((uintptr_t)group + (size_t)(a->wave_count + k) * sizeof *group);
            prefetch((uintptr_t)group + (size_t)(a->wave_count + k) * sizeof *group + VECTOR_BYTES);
        }
        find_waves(a, &spokes[j], u, &first, &last);
        spread_waves((const float *)group + j % LANES, first, last, spokes[j].u * a->step,
                     spokes[j].v * a->step, lane_numbers() + u, origin);
    }
}

static vxm_status strip_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const fourier_job *job = user;
    const vxm_fourier_arguments *a = job->a;
    const int64_t slice = task / job->strips, strip = task % job->strips;
    const int half_size = a->gridding.half_size;
    fft_value *room = line_of(job, thread), *points = room + 1, *lines = room + 2;
    memset(room, 0, (size_t)vxm_strip_length(&a->gridding) * sizeof *room);
    fill_strip(job, slice, (float)(strip * LANES - 1), lines + half_size);

    const vxm_fft *fft = table_at(job, a->gridding.line_fft);
    const vxm_complex *phases = table_at(job, a->gridding.phases);
    for (int i = 0; i < 2 * half_size; i++)
        lines[i] = folded_point(points, phases, half_size, i);
    fft_forward(fft, lines);
    const int32_t *places = vxm_fft_places(fft) + a->box.first_row;
    for (int64_t band = 0; band < job->bands; band++) {
        vector re[LANES], im[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            const fft_value *value =
                &lines[places[vxm_min(band * LANES + i, a->box.row_count - 1)]];
            re[i] = value->re;
            im[i] = value->im;
        }
        transpose_lanes(re);
        transpose_lanes(im);
        fft_value *to = band_of(job, slice, band) + strip * LANES;
        UNROLL
        for (int i = 0; i < LANES; i++) {
            to[i].re = re[i];
            to[i].im = im[i];
        }
    }
    return VXM_OK;
}

static vxm_status band_task(void *user, int64_t task, int thread, vxm_error *error)
{
    const fourier_job *job = user;
    const vxm_gridding *gridding = &job->a->gridding;
    const vxm_slice_box *box = &job->a->box;
    const int64_t slice = task / job->bands, band = task % job->bands;
    const int half_size = gridding->half_size;
    const vxm_fft *fft = table_at(job, gridding->row_fft);
    const vxm_complex *phases = table_at(job, gridding->phases);
    const fft_value *values = band_of(job, slice, band);
    fft_value *lines = line_of(job, thread);
    for (int u = 0; u <= half_size / 2; u++) {
        fft_value low = folded_frequency(values, 1, phases, half_size, u),
                  high = folded_frequency(values, 1, phases, half_size, half_size - u);
        tangle_forward(&low, &high, vxm_fft_turns(fft)[u]);
        lines[half_size - u] = high;
        lines[u] = low;
    }
    fft_forward(fft, lines);

    const int32_t *places = vxm_fft_places(fft);
    const float *column_factors = table_at(job, gridding->column_factors);
    const int64_t first_row = band * LANES, row_count = vxm_min(LANES, box->row_count - first_row);
    vector row_factors = {0};
    memcpy(&row_factors,
           (const float *)table_at(job, gridding->row_factors) + box->first_row + first_row,
           (size_t)row_count * sizeof(float));
    char *to = (char *)job->call->out[0].memory + box->out + slice * box->slice_stride +
               first_row * box->row_stride;
    for (int64_t first = 0; first < box->column_count; first += LANES) {
        vector square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            const int64_t column = box->first_column + vxm_min(first + i, box->column_count - 1);
            const vector *parts = (const vector *)&lines[places[column / 2]];
            /* Adding 0 settles the sign of a zero. */
            square[i] = parts[column % 2] * (row_factors * column_factors[column]) + 0.0F;
        }
        transpose_lanes(square);
        store_square(to + first * 4, box->row_stride, square, row_count, box->column_count - first);
    }
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_invert_spokes)(const vxm_call *call, const vxm_fourier_arguments *arguments,
                                       vxm_error *error)
{
    const int64_t slices = arguments->box.slice_count;
    fourier_job job = {call, arguments, vxm_ceil_div(arguments->gridding.half_size + 3, LANES),
                       vxm_ceil_div(arguments->box.row_count, LANES)};
    VXM_TRY(vxm_parallel(&call->site.threads, slices * job.strips, strip_task, &job, error));
    return vxm_parallel(&call->site.threads, slices * job.bands, band_task, &job, error);
}
