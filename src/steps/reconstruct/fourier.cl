#include "steps/fft/fft_gpu.h"

#include "steps/reconstruct/gridding.h"

/* Build only for: 32 bits. */

INLINE int bin_of(const vxm_gridding *gridding, float u, float v, float slack)
{
    const int bin = (int)((v / (u + fabs(v)) + 1 + slack) * (0.5F * (float)gridding->bin_count));
    return min(max(bin, 0), gridding->bin_count - 1);
}

/* A thread sums the waves at one point of eight slices' grids. The points near the origin meet
 * every spoke and take longest, so the blocks with the lowest u come first. */
KERNEL(gather_waves, VXM_BLOCK_THREADS, const vxm_fourier_arguments a)
{
    const vxm_gridding *gridding = &a.gridding;
    const uint32_t groups = (a.box.slice_count + VXM_SLICES_A_THREAD - 1) / VXM_SLICES_A_THREAD;
    const uint32_t tiles = (a.line_pitch + VXM_GRID_TILE - 1) / VXM_GRID_TILE;
    const int first_slice = (int)(BLOCK / tiles % groups) * VXM_SLICES_A_THREAD;
    /* A warp takes 4 x 8 points, which share most of their waves. */
    const int line =
        (int)(BLOCK / tiles / groups) * VXM_GRID_TILE + (THREAD >> 3 & 3) + (THREAD >> 4 & 12);
    const int point = (int)(BLOCK % tiles) * VXM_GRID_TILE + (THREAD & 7) + (THREAD >> 2 & 8);
    const int line_count = gridding->half_size + 3;
    if (line >= line_count || point >= a.line_pitch)
        return;
    const float u = (float)(line - 1), v = (float)(point - gridding->half_size - 1);
    const float near = fmax(u - VXM_KERNEL_REACH, 0.0F), far = u + VXM_KERNEL_REACH;
    const float low = v - VXM_KERNEL_REACH, high = v + VXM_KERNEL_REACH;
    GLOBAL const int32_t *bins = (GLOBAL const int32_t *)(table + a.table + gridding->bins);
    GLOBAL const vxm_spoke *spokes = (GLOBAL const vxm_spoke *)(table + a.table + gridding->spokes);
    const float radius = (float)(gridding->half_size + 4);
    const int first = bins[bin_of(gridding, low < 0 ? near : far, low, -1e-5F)];
    const int end = u * u + v * v > radius * radius
                        ? 0
                        : bins[bin_of(gridding, high > 0 ? near : far, high, 1e-5F) + 1];

    /* The last slice stands in for those that the batch lacks, which spares the loop a test. */
    const int slice_count = min(a.box.slice_count - first_slice, (int)VXM_SLICES_A_THREAD);
    const int64_t slice_pitch = (int64_t)gridding->spoke_count * a.wave_count;
    GLOBAL const fft_value *waves[VXM_SLICES_A_THREAD];
    fft_value sums[VXM_SLICES_A_THREAD];
    EACH(s, VXM_SLICES_A_THREAD) {
        waves[s] = (GLOBAL const fft_value *)(scratch + a.waves) +
                   (first_slice + min(s, slice_count - 1)) * slice_pitch;
        sums[s] = complex_of(0, 0);
    }
    const float from_u = (u - VXM_KERNEL_REACH) * a.inverse_step, to_u = far * a.inverse_step;
    const float from_v = low * a.inverse_step, to_v = high * a.inverse_step;
    for (int j = first; j < end; j++) {
        const vxm_spoke spoke = spokes[j];
        const float one = from_v * spoke.inverse_v, other = to_v * spoke.inverse_v;
        const float last =
            fmin(fmin(to_u * spoke.inverse_u, fmax(one, other)), (float)(a.wave_count - 1));
        const float step_u = spoke.u * a.step, step_v = spoke.v * a.step;
        NO_UNROLL
        for (float k = ceil(fmax(fmax(from_u * spoke.inverse_u, fmin(one, other)), 0.0F));
             k <= last; k += 1) {
            const float weight = kernel_weight(k * step_u - u) * kernel_weight(k * step_v - v);
            const uint32_t at = (uint32_t)j * a.wave_count + (uint32_t)k;
            EACH(s, VXM_SLICES_A_THREAD)
                sums[s] = complex_scale_add(waves[s][at], weight, sums[s]);
        }
    }
    GLOBAL fft_value *to = (GLOBAL fft_value *)(scratch + a.grid) + point;
    EACH(s, VXM_SLICES_A_THREAD)
        if (s < slice_count)
            to[((int64_t)(first_slice + s) * line_count + line) * a.line_pitch] = sums[s];
}

/* Each line of the grid is replaced by the wanted rows of its transform. */
KERNEL(transform_lines, VXM_BLOCK_THREADS, const vxm_fourier_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    GLOBAL const vxm_complex *phases =
        (GLOBAL const vxm_complex *)(table + a.table + a.gridding.phases);
    GLOBAL fft_value *grid =
        (GLOBAL fft_value *)(scratch + a.grid) + (int64_t)lines.first * a.line_pitch;
    for (int line = 0; line < lines.count; line++) {
        UNROLL_BY_4
        for (int i = THREAD; i < lines.length; i += VXM_BLOCK_THREADS)
            fft_set(&lines, line * lines.length + i,
                    folded_point(grid + line * a.line_pitch, phases, a.gridding.half_size, i));
    }
    fft_forward(&lines);
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft) + a.box.first_row;
    for (int line = 0; line < lines.count; line++)
        for (int row = THREAD; row < a.box.row_count; row += VXM_BLOCK_THREADS)
            grid[line * a.line_pitch + row] = fft_get(&lines, line * lines.length + places[row]);
}

/* Transforms each row of the slices, across the grid's lines. */
KERNEL(finish_rows, VXM_BLOCK_THREADS, const vxm_fourier_arguments a)
{
    SHARED fft_value held[VXM_FFT_SHARED];
    const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
    const int half_size = lines.length;
    GLOBAL const char *tables = table + a.table;
    GLOBAL const vxm_complex *phases = (GLOBAL const vxm_complex *)(tables + a.gridding.phases);
    /* Neighbouring threads load neighbouring rows, which lie side by side in the grid. */
    const int own = THREAD % lines.count, sharers = VXM_BLOCK_THREADS / lines.count;
    const int own_slice = (lines.first + own) / a.box.row_count;
    GLOBAL const fft_value *values = (GLOBAL const fft_value *)(scratch + a.grid) +
                                     (int64_t)own_slice * (half_size + 3) * a.line_pitch +
                                     (lines.first + own - own_slice * a.box.row_count);
    const int last = THREAD < sharers * lines.count ? half_size / 2 : -1;
    UNROLL_BY_4
    for (int u = THREAD / lines.count; u <= last; u += sharers) {
        fft_value low = folded_frequency(values, a.line_pitch, phases, half_size, u),
                  high = folded_frequency(values, a.line_pitch, phases, half_size, half_size - u);
        tangle_forward(&low, &high, vxm_fft_turns(lines.fft)[u]);
        if (u)
            fft_set(&lines, own * half_size + half_size - u, high);
        fft_set(&lines, own * half_size + u, low);
    }
    fft_forward(&lines);
    GLOBAL const int32_t *places = vxm_fft_places(lines.fft);
    GLOBAL const float *column_factors = (GLOBAL const float *)(tables + a.gridding.column_factors);
    for (int line = 0; line < lines.count; line++) {
        const int slice = (lines.first + line) / a.box.row_count,
                  row = lines.first + line - slice * a.box.row_count;
        const float row_factor =
            ((GLOBAL const float *)(tables + a.gridding.row_factors))[a.box.first_row + row];
        GLOBAL float *to =
            (GLOBAL float *)(out + a.box.out + slice * a.box.slice_stride + row * a.box.row_stride);
        for (int i = THREAD; i < a.box.column_count; i += VXM_BLOCK_THREADS) {
            const int column = a.box.first_column + i;
            const fft_value both = fft_get(&lines, line * half_size + places[column / 2]);
            /* Adding 0 settles the sign of a zero. */
            to[i] = (column % 2 ? both.im : both.re) * (row_factor * column_factors[column]) + 0.0F;
        }
    }
}
