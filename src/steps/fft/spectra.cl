#include "steps/fft/fft_gpu.h"
#include "steps/fft/spectra_shared.h"

/* Build only for: 32 bits. */

/* The loads that a thread has under way before it waits for the first. */
enum { IN_FLIGHT = 8 };

/* A block's threads are dealt out among its lines, so that neighbours take adjacent numbers. */
KERNEL(transform_lines, VXM_BLOCK_THREADS, const vxm_lines a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    const int team = VXM_BLOCK_THREADS / lines.count, length = lines.length;
    const int line = a.step == 1 ? min(THREAD / team, lines.count - 1) : THREAD % lines.count;
    const int first = THREAD >= team * lines.count ? length
                      : a.step == 1                ? THREAD % team
                                                   : THREAD / lines.count;
    const int number = lines.first + line, outer = number / a.count[2];
    GLOBAL fft_value *points = (GLOBAL fft_value *)(scratch + a.offset) +
                               outer / a.count[1] * a.stride[0] + outer % a.count[1] * a.stride[1] +
                               number % a.count[2] * a.stride[2];
    NO_UNROLL
    for (int i = first; i < length; i += IN_FLIGHT * team) {
        fft_value values[IN_FLIGHT];
        EACH(n, IN_FLIGHT)
            values[n] = points[min(i + n * team, length - 1) * a.step];
        EACH(n, IN_FLIGHT)
            if (i + n * team < length)
                fft_set(&lines, line * length + i + n * team, values[n]);
    }
    fft_transform(&lines, a.inverts);
    for (int i = first; i < length; i += team)
        points[i * a.step] = fft_get(&lines, line * length + i);
}
