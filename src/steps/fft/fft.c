#include "steps/fft/fft.h"

#include "steps/fft/circle.h"

int64_t vxm_fft_length(int64_t least)
{
    for (int64_t length = vxm_round_up(vxm_max(least, 1), VXM_FFT_MULTIPLE);;
         length += VXM_FFT_MULTIPLE) {
        int64_t rest = length;
        for (int factor = 2; factor <= 5; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return length;
    }
}

int64_t vxm_fft_bytes(int64_t length)
{
    return (int64_t)sizeof(vxm_fft) + (2 * length + 2) * (int64_t)sizeof(vxm_complex) +
           (length + 4) * (int64_t)sizeof(int32_t);
}

double vxm_fft_operations(int64_t length)
{
    return 6 * log2((double)length);
}

/* Odd radices come first and 8 last. Then every even radix has a stride that is a power of two, and
 * the shortest strides are 8 and 1, which is what fft_gpu.h lays out shared memory for. */
static int next_radix(int64_t span)
{
    if (span % 5 == 0)
        return 5;
    if (span % 3 == 0)
        return 3;
    while (span > 8)
        span /= 8;
    return (int)span;
}

static vxm_complex rounded(vxm_direction direction)
{
    return (vxm_complex){(float)direction.cos, (float)direction.sin};
}

void vxm_fft_plan(vxm_fft *fft, int64_t length)
{
    *fft = (vxm_fft){.length = (int32_t)length};
    vxm_complex *twiddles = (vxm_complex *)vxm_fft_twiddles(fft),
                *turns = (vxm_complex *)vxm_fft_turns(fft);
    int32_t *places = (int32_t *)vxm_fft_places(fft), count = 0;
    for (int32_t span = fft->length; span > 1;) {
        const int32_t radix = next_radix(span), stride = span / radix;
        fft->stages[fft->stage_count++] = (vxm_fft_stage){radix, stride, count, 1 / (float)stride};
        for (int m = 1; m < radix; m++)
            for (int j = 0; j < stride; j++)
                twiddles[count++] = rounded(vxm_direction_of(-(double)m * j / span));
        span = stride;
    }
    for (int32_t k = 0; k <= length; k++) {
        turns[k] = rounded(vxm_direction_of(-0.25 - k / (2.0 * (double)length)));
        places[k] = 0;
        for (int s = 0, rest = k; s < fft->stage_count; rest /= fft->stages[s++].radix)
            places[k] += rest % fft->stages[s].radix * fft->stages[s].stride;
    }
}

/* A launch should fill the GPU several times over, but its lines must not take as much memory again
 * as the data that they come from. */
static int64_t spilled_lines(int64_t line_count)
{
    return vxm_min(line_count, vxm_clamp(line_count / 4, 256, 4096));
}

int64_t vxm_fft_spill_bytes(int64_t length, int64_t line_count)
{
    return length <= VXM_FFT_SHARED
               ? 0
               : spilled_lines(line_count) * length * (int64_t)sizeof(vxm_complex);
}

vxm_status vxm_fft_launch(const vxm_site *site, vxm_launch *launch, vxm_fft_batch *batch,
                          int64_t length, int64_t line_count, vxm_error *error)
{
    const int64_t at_once = length <= VXM_FFT_SHARED ? line_count : spilled_lines(line_count);
    batch->line_count = (int32_t)line_count;
    batch->lines_per_block = (int32_t)vxm_max(1, VXM_FFT_SHARED / length);
    launch->threads = VXM_BLOCK_THREADS;
    for (int64_t first = 0; first < line_count; first += at_once) {
        batch->first_line = (int32_t)first;
        launch->blocks = vxm_ceil_div(vxm_min(at_once, line_count - first), batch->lines_per_block);
        VXM_TRY(site->device->ops->launch(site->device, site->queue, launch, error));
    }
    return VXM_OK;
}
