/* The kernels of correlation_shared.h that find the peak of the scores. */
#include "steps/register/cross_spectra_items.h"

/* Build only for: 32 bits. */

/* A rival must score this much, and make up for half of what the peak lacks. */
#define LEAST_RIVAL 0.05F
/* In a tiny region any score may be chance, but one above this is still the best guess. */
#define HIGHEST_CHANCE 0.25F

/* Candidates are numbered by their nearness to 0: 0, -1, 1, -2 and so on. */
INLINE int32_t candidate_at(uint32_t number)
{
    return number & 1 ? -(int32_t)(number / 2) - 1 : (int32_t)(number / 2);
}

/* Of equal peaks, the one with the lowest number wins. */
INLINE uint64_t peak_key(float height, uint32_t number)
{
    return (uint64_t)key_of_real(height + 0.0F, 0) << 32 | ~number;
}

INLINE float height_of(uint64_t peak)
{
    return (float)value_of_key((key)(peak >> 32), VXM_FLOAT32, 0);
}

/* `counts` are those of the candidates along z, y and x. */
INLINE void locate_peak(uint64_t peak, const uint32_t *counts, int32_t *candidates)
{
    uint32_t number = ~(uint32_t)peak;
    UNROLL
    for (int w = 2; w >= 0; w--) {
        candidates[w] = candidate_at(number % counts[w]);
        number /= counts[w];
    }
}

INLINE uint32_t place_of_shift(const vxm_correlating *a, const int w, int32_t shift)
{
    return (uint32_t)(shift > 0 ? shift - 1 : shift - 1 + a->is.axes[w].padded);
}

INLINE GLOBAL const fft_value *scores_of(GLOBAL char *scratch, const vxm_correlating *a,
                                         uint32_t frame, int32_t z, int32_t y)
{
    return spectra_row(scratch, &a->products, frame, a->is.most_lag + z, place_of_shift(a, 1, y));
}

INLINE float score_in(GLOBAL const fft_value *row, const vxm_correlating *a, int32_t x)
{
    return column_of(row, place_of_shift(a, 2, x)).im;
}

/* An item is a row of the whole shifts. What stays in place scores alike at opposite shifts, so the
 * rival is the shift that most exceeds its opposite. */
ITEM_KERNEL(find_whole_peak, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, ROW_AXIS);
    const int32_t z = candidate_at(index[PLANE_AXIS]), y = candidate_at(index[ROW_AXIS]);
    GLOBAL const int32_t *whole = STATE(index[FRAME_AXIS])->whole;
    if (absolute(whole[1] + y) > a->is.axes[1].limit)
        return;
    GLOBAL const fft_value *row = scores_of(scratch, a, index[FRAME_AXIS], z, y);
    GLOBAL const fft_value *opposite = scores_of(scratch, a, index[FRAME_AXIS], -z, -y);
    const uint32_t count = 2 * (uint32_t)a->is.axes[2].limit + 1,
                   first = (index[PLANE_AXIS] * a->items.count[ROW_AXIS] + index[ROW_AXIS]) * count;
    float highest = -INFINITY, widest = -INFINITY;
    uint32_t best = 0, rival = 0;
    for (uint32_t number = 0; number < count; number++) {
        const int32_t x = candidate_at(number);
        if (absolute(whole[2] + x) > a->is.axes[2].limit)
            continue;
        const float height = score_in(row, a, x), lead = height - score_in(opposite, a, -x);
        best = height > highest ? number : best;
        highest = HIGHER(height, highest);
        rival = lead > widest ? number : rival;
        widest = HIGHER(lead, widest);
    }
    ATOMIC_MAX64(&STATE(index[FRAME_AXIS])->peak, peak_key(highest, first + best));
    ATOMIC_MAX64(&STATE(index[FRAME_AXIS])->rival, peak_key(widest, first + rival));
}

INLINE float score_at(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame, int32_t z,
                      int32_t y, int32_t x)
{
    return score_in(scores_of(scratch, a, frame, z, y), a, x);
}

/* As a share of all the energy, the floor's too, so that lags compare whatever their floors. */
INLINE float share_at(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame, int32_t z,
                      int32_t y, int32_t x)
{
    return score_at(scratch, a, frame, z, y, x) *
           lag_at(scratch, a, frame, a->is.most_lag + z)->left_share;
}

/* A rival that is no peak is only the flank of one between two voxels. */
INLINE bool is_peak(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                    const int32_t *shift)
{
    float highest = -INFINITY;
    UNROLL
    for (int side = 0; side < 6; side++) {
        int32_t at[3] = {shift[0], shift[1], shift[2]};
        at[side / 2] += side % 2 ? 1 : -1;
        if (a->is.axes[side / 2].limit)
            highest = HIGHER(highest, score_at(scratch, a, frame, at[0], at[1], at[2]));
    }
    return score_at(scratch, a, frame, shift[0], shift[1], shift[2]) > highest;
}

/* A specimen whose pixels are all unrelated is like a floor, and only chance peaks are left of it
 * if it is at rest. So where the floor outweighs the peak, that must lead its opposite by more than
 * chance. Otherwise the floor counts as the specimen, and gives the shift along z. The same holds
 * if no peak exceeds chance, as when the specimen's spots were levelled as hot pixels. */
INLINE bool hold_at_floor(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                          int32_t *shift)
{
    GLOBAL const vxm_lag *lags = lag_at(scratch, a, frame, a->is.most_lag);
    const float peak = share_at(scratch, a, frame, shift[0], shift[1], shift[2]),
                opposite = share_at(scratch, a, frame, -shift[0], -shift[1], -shift[2]);
    int32_t best = 0;
    float highest = -INFINITY;
    for (uint32_t number = 0; number <= 2 * (uint32_t)a->is.axes[0].limit; number++) {
        const int32_t z = candidate_at(number);
        const float height = share_at(scratch, a, frame, z, 0, 0) + lags[z].taken_share;
        best = height > highest ? z : best;
        highest = HIGHER(height, highest);
    }
    const float chance = LOWER(HIGHEST_CHANCE, CHANCE_DEVIATIONS * a->is.volume_deviation);
    if (peak > chance &&
        (lags[best].taken_share <= peak || peak - opposite > SURE_DEVIATIONS * a->is.deviation))
        return false;
    shift[0] = highest > chance ? best : 0;
    shift[1] = shift[2] = 0;
    return true;
}

/* What noise may add to one lag's score over another's. Among planes that are all alike, no
 * shift along z gains more. */
INLINE float noise_between_lags(const vxm_correlating *a, float score)
{
    return SURE_DEVIATIONS * a->is.volume_deviation * HIGHER(0, 1 - score);
}

/* An item is a frame. */
ITEM_KERNEL(add_whole_peak, vxm_correlating)
{
    GLOBAL vxm_frame_state *state = STATE(item);
    uint32_t counts[3];
    int32_t shift[3], rival[3];
    UNROLL
    for (int w = 0; w < 3; w++)
        counts[w] = 2 * (uint32_t)a->is.axes[w].limit + 1;
    locate_peak(state->peak, counts, shift);
    locate_peak(state->rival, counts, rival);
    const float peak = share_at(scratch, a, item, shift[0], shift[1], shift[2]);
    state->peak = 0;
    if (state->is_held)
        return;
    if (share_at(scratch, a, item, 0, shift[1], shift[2]) > peak - noise_between_lags(a, peak))
        shift[0] = 0;
    if (!a->round && !(shift[0] | shift[1] | shift[2]) && is_peak(scratch, a, item, rival))
        state->rival_height = height_of(state->rival);
    state->is_held = !a->round && hold_at_floor(scratch, a, item, shift);
    state->whole[0] = shift[0];
    state->whole[1] += shift[1];
    state->whole[2] += shift[2];
}

/* The direct DFT along y. An item is a group of columns for some candidates. */
ITEM_KERNEL(sum_for_candidates, vxm_correlating)
{
    enum { COUNT = VXM_CANDIDATES_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t first = COUNT * index[ROW_AXIS];
    GLOBAL const fft_value *from =
        spectra_row(scratch, &a->products, index[FRAME_AXIS], index[PLANE_AXIS], 0) +
        index[GROUP_AXIS];
    GLOBAL const vxm_complex *twiddles = TABLE_OF(vxm_complex, 1, twiddles) + first;
    const int64_t step = a->is.axes[2].padded / GROUP;
    fft_value sums[COUNT];
    UNROLL
    for (int j = 0; j < COUNT; j++)
        sums[j] = complex_zero();
    UNROLL_BY_4
    for (int32_t place = 0; place < a->is.axes[1].padded;
         place++, from += step, twiddles += a->is.axes[1].candidates) {
        const fft_value value = complex_of(from->re, from->im);
        UNROLL
        for (int j = 0; j < COUNT; j++)
            sums[j] = add_conjugate_product(
                sums[j], value, complex_of(FFT_SPLAT(twiddles[j].re), FFT_SPLAT(twiddles[j].im)));
    }
    UNROLL
    for (int j = 0; j < COUNT; j++)
        spectra_row(scratch, &a->along_y, index[FRAME_AXIS], index[PLANE_AXIS],
                    first + j)[index[GROUP_AXIS]] = sums[j];
}

/* The same along x. */
INLINE float score_of_candidate(GLOBAL const char *table, GLOBAL char *scratch,
                                const vxm_correlating *a, const uint32_t *index, int plane)
{
    GLOBAL const fft_value *row =
        spectra_row(scratch, &a->along_y, index[FRAME_AXIS], plane, index[ROW_AXIS]);
    GLOBAL const vxm_complex *twiddle = TABLE_OF(vxm_complex, 2, twiddles) + index[GROUP_AXIS];
    float height = 0;
    UNROLL_BY_4
    for (int32_t place = 0; place < a->is.axes[2].padded;
         place++, twiddle += a->is.axes[2].candidates) {
        const vxm_complex value = column_of(row, (uint32_t)place);
        height += value.im * twiddle->re - value.re * twiddle->im;
    }
    return height;
}

/* An item is a candidate along y and x. Those along z lie on the parabola through three lags. */
ITEM_KERNEL(find_fine_peak, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    GLOBAL vxm_frame_state *state = STATE(index[FRAME_AXIS]);
    const int32_t upsample = a->is.upsample;
    UNROLL
    for (int w = 1; w < 3; w++)
        if (absolute(state->whole[w] * upsample + candidate_at(index[PLANE_AXIS + w])) >
            a->is.axes[w].limit * upsample)
            return;
    const float middle = score_of_candidate(table, scratch, a, index, a->is.most_lag > 0),
                before = a->is.most_lag ? score_of_candidate(table, scratch, a, index, 0) : middle,
                after = a->is.most_lag ? score_of_candidate(table, scratch, a, index, 2) : middle;
    const float slope = (after - before) / 2, bend = (after + before) / 2 - middle;
    float highest = middle;
    uint32_t best = 0;
    const bool varies_along_z = HIGHER(finite_size(slope), -bend) > noise_between_lags(a, middle);
    for (uint32_t number = 1; varies_along_z && number <= 2 * (uint32_t)a->is.axes[0].reach;
         number++) {
        const float z = (float)candidate_at(number) / (float)upsample,
                    height = middle + z * (slope + z * bend);
        if (height > highest && absolute(state->whole[0] * upsample + candidate_at(number)) <=
                                    a->is.axes[0].limit * upsample) {
            highest = height;
            best = number;
        }
    }
    ATOMIC_MAX64(&state->peak,
                 peak_key(highest, (best * a->items.count[ROW_AXIS] + index[ROW_AXIS]) *
                                           a->items.count[GROUP_AXIS] +
                                       index[GROUP_AXIS]));
}

INLINE int doubt_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame)
{
    GLOBAL const vxm_frame_state *state = STATE(frame);
    if (are_equal(scratch, a, frame))
        return VXM_NO_DOUBT;
    if (state->is_held && !state->whole[0] && height_of(state->peak) > HIGHEST_CHANCE)
        return VXM_LOOKS_FIXED;
    return state->rival_height > HIGHER(LEAST_RIVAL, (1 - height_of(state->peak)) / 2)
               ? VXM_HAS_RIVAL
               : VXM_NO_DOUBT;
}

/* An item is a frame. */
ITEM_KERNEL(store_shifts, vxm_correlating)
{
    uint32_t counts[3], index[VXM_AXES];
    int32_t steps[3];
    double figures[VXM_SHIFT_FIGURES];
    UNROLL
    for (int w = 0; w < 3; w++)
        counts[w] = 2 * (uint32_t)a->is.axes[w].reach + 1;
    locate_peak(STATE(item)->peak, counts, steps);
    UNROLL
    for (int w = 0; w < 3; w++)
        figures[w] = STATE(item)->whole[w] * a->is.upsample + steps[w];
    figures[VXM_SCORE_FIGURE] = height_of(STATE(item)->peak);
    figures[VXM_DOUBT_FIGURE] = doubt_of(scratch, a, item);
    split_number(a->first_frame + item, a->frames, index, VXM_Z);
    UNROLL
    for (int f = 0; f < VXM_SHIFT_FIGURES; f++)
        if (f >= a->first_figure && f < a->first_figure + a->figure_count)
            ((GLOBAL double *)(out + offset_of_index(&a->out, index)))[f - a->first_figure] =
                figures[f];
}
