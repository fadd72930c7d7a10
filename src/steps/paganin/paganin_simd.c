/* The three rounds of paganin_shared.h. A task takes LANES rows or LANES columns, one in each lane.
 * A frame's spectra lie in strips of LANES columns, each with one element for each row. */
#include "steps/fft/fft_simd.h"
#include "steps/paganin/paganin.h"

/* Build only for: 32 bits. */

enum { STAGED_PIXELS = 256 };

typedef struct filter_job {
    emitter output;
    const vxm_call *call;
    const vxm_paganin *filter;
    const vxm_fft *row_fft, *column_fft;
    vxm_paganin_scratch layout;
    int64_t first_frame; /* of those in the scratch memory */
    int64_t strips, strip_length;
    int64_t first_band, bands; /* of LANES rows: those that the present round takes of a frame */
} filter_job;

static fft_value *line_of(const filter_job *job, int thread)
{
    const vxm_paganin_scratch *layout = &job->layout;
    return (fft_value *)((char *)job->call->scratch + layout->frames * layout->frame_bytes +
                         thread * layout->line_bytes);
}

static fft_value *strip_of(const filter_job *job, int64_t frame, int64_t strip)
{
    return (fft_value *)((char *)job->call->scratch + frame * job->layout.frame_bytes) +
           strip * job->strip_length;
}

static char *pixels_of(const filter_job *job, const vxm_view *view, int64_t frame)
{
    const int64_t *count = job->call->in.count;
    int64_t index[VXM_AXES];
    vxm_unflatten(job->first_frame + frame,
                  (const int64_t[]){count[0], count[1], count[2], count[3], 1, 1}, index);
    return vxm_view_at(view, index);
}

/* Where a row's spectrum has frequency k. The highest gets the element after the line. */
INLINE int64_t place_of(const vxm_fft *fft, int64_t k)
{
    return k == fft->length ? k : vxm_fft_places(fft)[k];
}

/* Pixel x of a row is the real or the imaginary part of element x / 2. */
INLINE vector *pixel_at(fft_value *line, int64_t x)
{
    return x % 2 ? &line[x / 2].im : &line[x / 2].re;
}

/* Rows past the frame's last are copies of it. */
static void load_rows(const filter_job *job, int64_t frame, int64_t top, fft_value *line)
{
    const vxm_view *in = &job->call->in;
    const int32_t width = job->filter->width, length = 2 * job->filter->half_width;
    const char *pixels = pixels_of(job, in, frame), *rows[LANES];
    EACH(lane, LANES)
        rows[lane] =
            pixels + vxm_min(top + lane, job->filter->height - 1) * in->layout.stride[VXM_Y];
    int64_t x = 0;
    for (; x + LANES <= width; x += LANES) {
        vector square[LANES];
        UNROLL
        EACH(lane, LANES)
            square[lane] = load_vector(rows[lane] + x * (int64_t)sizeof(float), VXM_FLOAT32);
        transpose_lanes(square);
        UNROLL
        EACH(i, LANES / 2)
            line[x / 2 + i] = complex_of(square[2 * i], square[2 * i + 1]);
    }
    for (; x < width; x++) {
        float column[LANES];
        EACH(lane, LANES)
            column[lane] = ((const float *)rows[lane])[x];
        *pixel_at(line, x) = load_vector((const char *)column, VXM_FLOAT32);
    }
    for (; x < length; x++)
        *pixel_at(line, x) = *pixel_at(line, vxm_padded_index((int32_t)x, width, length));
}

static vxm_status transform_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    const filter_job *job = user;
    const vxm_fft *fft = job->row_fft;
    const int64_t frame = task / job->bands, top = task % job->bands * LANES, length = fft->length;
    fft_value *line = line_of(job, thread);
    load_rows(job, frame, top, line);
    fft_forward(fft, line);
    line[length] = line[0];
    for (int64_t k = 0; 2 * k <= length; k++) {
        fft_value low = line[place_of(fft, k)], high = line[place_of(fft, length - k)];
        untangle(&low, &high, vxm_fft_turns(fft)[k]);
        line[place_of(fft, length - k)] = high;
        line[place_of(fft, k)] = low;
    }
    for (int64_t strip = 0; strip < job->strips; strip++) {
        vector re[LANES], im[LANES];
        UNROLL
        EACH(i, LANES) {
            const fft_value *from = &line[place_of(fft, vxm_min(strip * LANES + i, length))];
            re[i] = from->re;
            im[i] = from->im;
        }
        transpose_lanes(re);
        transpose_lanes(im);
        fft_value *to = strip_of(job, frame, strip) + top;
        UNROLL
        EACH(i, LANES)
            to[i] = complex_of(re[i], im[i]);
    }
    return VXM_OK;
}

static vxm_status filter_columns(void *user, int64_t task, int thread, vxm_error *error)
{
    const filter_job *job = user;
    const vxm_paganin *filter = job->filter;
    const int64_t number = task % job->strips;
    fft_value *line = line_of(job, thread), *strip = strip_of(job, task / job->strips, number);
    for (int32_t y = 0; y < filter->padded_height; y++)
        line[y] = strip[vxm_padded_index(y, filter->height, filter->padded_height)];
    fft_forward(job->column_fft, line);
    const vector column_terms =
        load_vector((const char *)filter + filter->column_terms + number * (int64_t)sizeof(vector),
                    VXM_FLOAT32);
    const float *row_terms = (const float *)((const char *)filter + filter->row_terms);
    EACH(y, filter->padded_height) {
        const vector gain = 1.0F / (column_terms + row_terms[y]);
        line[y] = complex_of(line[y].re * gain, line[y].im * gain);
    }
    fft_inverse(job->column_fft, line);
    const int64_t top = job->first_band * LANES,
                  end = vxm_min(top + job->bands * LANES, filter->height);
    memcpy(strip + top, line + top, (size_t)(end - top) * sizeof *line);
    return VXM_OK;
}

static void emit_rows(filter_job *job, int64_t frame, int64_t top, fft_value *line)
{
    const vxm_view *out = &job->call->out[0];
    const int64_t left = job->call->first[VXM_X], last = left + out->count[VXM_X] - 1;
    char *pixels = pixels_of(job, out, frame);
    /* Times 0, a finite pixel adds nothing. */
    vector odd = splat(0);
    for (int64_t first = left; first <= last; first += STAGED_PIXELS) {
        _Alignas(64) real staged[LANES][STAGED_PIXELS];
        const int64_t count = vxm_min(STAGED_PIXELS, last + 1 - first);
        for (int64_t x = 0; x < count; x += LANES) {
            vector square[LANES], own = splat(0);
            UNROLL
            EACH(i, LANES) {
                square[i] = *pixel_at(line, vxm_min(first + x + i, last));
                own = multiply_add_vector(square[i], splat(0), own);
            }
            odd += own;
            transpose_lanes(square);
            UNROLL
            EACH(lane, LANES)
                store_vector(&staged[lane][x], square[lane]);
        }
        EACH(lane, LANES) {
            const int64_t y = top + lane - job->call->first[VXM_Y];
            if (y < 0 || y >= out->count[VXM_Y])
                continue;
            if (odd[lane] != 0)
                __atomic_store_n((int32_t *)job->call->node->table, 1, __ATOMIC_RELAXED);
            emit_row(&job->output,
                     pixels + y * out->layout.stride[VXM_Y] +
                         (first - left) * out->layout.stride[VXM_X],
                     y, staged[lane], count);
        }
    }
}

static vxm_status restore_rows(void *user, int64_t task, int thread, vxm_error *error)
{
    filter_job *job = user;
    const vxm_fft *fft = job->row_fft;
    const int64_t frame = task / job->bands, top = (job->first_band + task % job->bands) * LANES;
    const int64_t length = fft->length;
    fft_value *line = line_of(job, thread);
    for (int64_t strip = 0; strip < job->strips; strip++) {
        const fft_value *from = strip_of(job, frame, strip) + top;
        vector re[LANES], im[LANES];
        UNROLL
        EACH(i, LANES) {
            re[i] = from[i].re;
            im[i] = from[i].im;
        }
        transpose_lanes(re);
        transpose_lanes(im);
        /* The last strip's lanes are all the same column. */
        UNROLL
        EACH(i, LANES)
            if (!i || strip * LANES < length)
                line[place_of(fft, strip * LANES + i)] = complex_of(re[i], im[i]);
    }
    for (int64_t k = 0; 2 * k <= length; k++) {
        fft_value low = line[place_of(fft, k)], high = line[place_of(fft, length - k)];
        tangle(&low, &high, vxm_fft_turns(fft)[k]);
        line[place_of(fft, length - k)] = high;
        line[place_of(fft, k)] = low;
    }
    fft_inverse(fft, line);
    emit_rows(job, frame, top, line);
    return VXM_OK;
}

vxm_status VXM_SIMD(vxm_paganin_on_cpu)(const vxm_call *call, vxm_error *error)
{
    const vxm_paganin *filter = call->node->table;
    const vxm_threads *threads = &call->site.threads;
    const int64_t all_bands = vxm_ceil_div(filter->height, LANES), top = call->first[VXM_Y];
    filter_job job = {.output = {.epilogue = call->epilogue, .program = call->node->program},
                      .call = call,
                      .filter = filter,
                      .row_fft = (const vxm_fft *)((const char *)filter + filter->row_fft),
                      .column_fft = (const vxm_fft *)((const char *)filter + filter->column_fft),
                      .layout = vxm_paganin_lay_out_scratch(filter, call->in.count, threads->count),
                      .strips = filter->half_width / LANES + 1,
                      .strip_length = all_bands * LANES,
                      .first_band = top / LANES};
    const int64_t all_frames = vxm_product(call->in.count, VXM_Y);
    for (; job.first_frame < all_frames; job.first_frame += job.layout.frames) {
        const int64_t frames = vxm_min(job.layout.frames, all_frames - job.first_frame);
        job.bands = all_bands;
        VXM_TRY(vxm_parallel(threads, frames * job.bands, transform_rows, &job, error));
        job.bands = vxm_ceil_div(top + call->out[0].count[VXM_Y], LANES) - job.first_band;
        VXM_TRY(vxm_parallel(threads, frames * job.strips, filter_columns, &job, error));
        VXM_TRY(vxm_parallel(threads, frames * job.bands, restore_rows, &job, error));
    }
    return VXM_OK;
}
