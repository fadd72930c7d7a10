/* Transforms on a GPU. A block holds as many whole lines as fit its shared memory. A longer line
 * lies in scratch memory, where its first stages run, and visits shared memory in pieces.
 *
 *     SHARED fft_value held[VXM_FFT_SHARED];
 *     const fft_lines lines = fft_open_lines(&a.batch, table, scratch, held);
 *     ... fft_set(&lines, line * lines.length + i, value) ...
 *     fft_forward(&lines);
 *     ... fft_get(&lines, line * lines.length + places[k]) ...
 *
 * A transform starts and ends with a barrier. */
#ifndef VXM_STEPS_FFT_GPU_H
#define VXM_STEPS_FFT_GPU_H

#include "kernel/gpu.h"
#include "steps/fft/fft_shared.h"

typedef float fft_real;
typedef vxm_complex fft_value;
#define FFT_SPLAT(value) (value)
#define FFT_FMA fma
#define FFT_MAX fmax

#include "steps/fft/butterflies.h"

/* One block's lines, end to end. */
typedef struct fft_lines {
    GLOBAL const vxm_fft *fft;
    IN_SHARED fft_value *held;
    GLOBAL fft_value *spilled;
    int length;
    int first, count; /* among the lines of the launch */
} fft_lines;

INLINE fft_lines fft_open_lines(const vxm_fft_batch *batch, GLOBAL const char *table,
                                GLOBAL char *scratch, IN_SHARED fft_value *held)
{
    fft_lines lines;
    lines.fft = (GLOBAL const vxm_fft *)(table + batch->fft);
    lines.held = held;
    lines.length = lines.fft->length;
    lines.spilled = (GLOBAL fft_value *)(scratch + batch->spill) + (int64_t)BLOCK * lines.length;
    lines.first = batch->first_line + (int)BLOCK * batch->lines_per_block;
    lines.count = min(batch->lines_per_block, batch->line_count - lines.first);
    return lines;
}

/* Where an element lies in shared memory. Its higher bits choose among 16 neighbouring places, so
 * that the strides of the stages, and the places of successive frequencies, fall in different
 * banks. The place of i ^ j is that of i ^ that of j. */
INLINE int fft_bank(int i)
{
    return i ^ (((i >> 3) ^ (i >> 7) ^ (i >> 9)) & 15);
}

INLINE fft_value fft_get(const fft_lines *lines, int i)
{
    if (lines->length > VXM_FFT_SHARED)
        return lines->spilled[i];
    return lines->held[fft_bank(i)];
}

INLINE void fft_set(const fft_lines *lines, int i, fft_value value)
{
    if (lines->length > VXM_FFT_SHARED)
        lines->spilled[i] = value;
    else
        lines->held[fft_bank(i)] = value;
}

/* n / divisor, for n below 2^21, given 1 / divisor as a float. */
INLINE int fft_quotient(int n, float inverse)
{
    return (int)(((float)n + 0.5F) * inverse);
}

/* One thread's share of a stage. Its elements lie in `spilled` unless that is NULL. */
typedef struct fft_share {
    IN_SHARED fft_value *held;
    GLOBAL fft_value *spilled;
    GLOBAL const vxm_complex *twiddles;
    vxm_fft_stage stage;
    int thread, count;
} fft_share;

INLINE void fft_butterflies(fft_share share, const int radix, const bool inverts)
{
    const int stride = share.stage.stride;
    NO_UNROLL
    for (int b = share.thread; b < share.count / radix; b += VXM_BLOCK_THREADS) {
        const int group = fft_quotient(b, share.stage.inverse_stride), j = b - group * stride;
        const int first = group * radix * stride + j;
        int at[FFT_MAX_RADIX];
        fft_value v[FFT_MAX_RADIX];
        /* With an even radix, `first` and the steps from it have no bit in common. */
        EACH(m, radix)
            at[m] =
                radix % 2 ? fft_bank(first + m * stride) : fft_bank(first) ^ fft_bank(m * stride);
        if (share.spilled) {
            EACH(m, radix)
                v[m] = share.spilled[first + m * stride];
        } else {
            EACH(m, radix)
                v[m] = share.held[at[m]];
        }
        twiddled_butterfly(v, radix, inverts, share.twiddles + j, stride);
        if (share.spilled) {
            EACH(m, radix)
                share.spilled[first + m * stride] = v[m];
        } else {
            EACH(m, radix)
                share.held[at[m]] = v[m];
        }
    }
}

INLINE void fft_any_butterflies(fft_share share, const bool inverts)
{
    if (share.stage.radix == 8)
        fft_butterflies(share, 8, inverts);
    else if (share.stage.radix == 5)
        fft_butterflies(share, 5, inverts);
    else if (share.stage.radix == 4)
        fft_butterflies(share, 4, inverts);
    else if (share.stage.radix == 3)
        fft_butterflies(share, 3, inverts);
    else
        fft_butterflies(share, 2, inverts);
}

/* PoCL compiles a kernel several times faster if these stay functions of their own. */
#ifdef __OPENCL_VERSION__
#define FFT_STAGE_FUNCTION static __attribute__((noinline))
#else
#define FFT_STAGE_FUNCTION INLINE
#endif

FFT_STAGE_FUNCTION void fft_forward_stage(fft_share share)
{
    fft_any_butterflies(share, false);
}

FFT_STAGE_FUNCTION void fft_inverse_stage(fft_share share)
{
    fft_any_butterflies(share, true);
}

INLINE void fft_run_stage(const fft_lines *lines, int s, int count, const bool inverts,
                          bool is_spilled)
{
    fft_share share;
    share.held = lines->held;
    share.spilled = is_spilled ? lines->spilled : 0;
    share.stage = lines->fft->stages[s];
    share.twiddles = vxm_fft_twiddles(lines->fft) + share.stage.twiddles;
    share.thread = THREAD;
    share.count = count;
    if (inverts)
        fft_inverse_stage(share);
    else
        fft_forward_stage(share);
}

INLINE void fft_move_piece(const fft_lines *lines, int first, int count, bool to_shared)
{
    for (int i = THREAD; i < count; i += VXM_BLOCK_THREADS) {
        if (to_shared)
            lines->held[fft_bank(i)] = lines->spilled[first + i];
        else
            lines->spilled[first + i] = lines->held[fft_bank(i)];
    }
}

/* A forward transform takes these steps, and the inverse takes them backwards: the stages that span
 * more than shared memory holds; then for each piece of a long line a move in, the other stages and
 * a move out. They are one loop with one barrier, since PoCL cannot compile nested ones in good
 * time. */
INLINE void fft_transform(const fft_lines *lines, const bool inverts)
{
    int spilled_stages = 0, span = lines->length;
    while (span > VXM_FFT_SHARED)
        span = lines->fft->stages[spilled_stages++].stride;
    const int total = lines->count * lines->length, piece = VXM_FFT_SHARED / span * span;
    const int moves = spilled_stages > 0,
              piece_steps = lines->fft->stage_count - spilled_stages + 2 * moves;
    const int steps = spilled_stages + (total + piece - 1) / piece * piece_steps;
    const float per_step = 1.0F / (float)piece_steps;
    FULL_BARRIER();
    int done = 0;
    NO_UNROLL
    do {
        const int step = (inverts ? steps - 1 - done : done) - spilled_stages;
        const int pieces_before = fft_quotient(max(step, 0), per_step),
                  within = step - pieces_before * piece_steps;
        const int first = pieces_before * piece, count = min(piece, total - first);
        if (step >= 0 && moves && (within == 0 || within == piece_steps - 1))
            fft_move_piece(lines, first, count, (within == 0) != inverts);
        else
            fft_run_stage(lines, spilled_stages + (step < 0 ? step : within - moves),
                          step < 0 ? total : count, inverts, step < 0);
        FULL_BARRIER();
    } while (++done < steps);
}

INLINE void fft_forward(const fft_lines *lines)
{
    fft_transform(lines, false);
}

INLINE void fft_inverse(const fft_lines *lines)
{
    fft_transform(lines, true);
}

#endif
