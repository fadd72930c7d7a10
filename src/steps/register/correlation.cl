/* The kernels of correlation_shared.h. Every sum has an order that the regions' shape fixes. */
#include "steps/fft/spectra_items.h"
#include "steps/register/correlation_shared.h"

/* Build only for: 32 bits. */

/* The axes of the items. */
enum { FRAME_AXIS = VXM_C, PLANE_AXIS, ROW_AXIS, GROUP_AXIS };
enum { REFERENCE, MOVING };

#define TABLE_OF(type, w, member) ((GLOBAL const type *)(table + a->table + a->axes[w].member))
#define STATE(frame) ((GLOBAL vxm_frame_state *)(scratch + a->states) + (frame))
#define SUMMARIES(place) ((GLOBAL vxm_summary *)(scratch + a->place))

INLINE int32_t absolute(int32_t value)
{
    return value < 0 ? -value : value;
}

/* What a region shares with the other under the frame's whole shift. */
typedef struct overlap {
    GLOBAL const char *first;
    int64_t plane, row;
    int32_t count[3];
} overlap;

INLINE overlap overlap_of(GLOBAL const char *voxels, GLOBAL char *scratch, const vxm_correlating *a,
                          uint32_t frame, const int which)
{
    uint32_t index[VXM_AXES];
    split_number(a->first_frame + frame, a->frames, index, VXM_Z);
    overlap shared;
    UNROLL
    for (int w = 0; w < 3; w++) {
        const int32_t shift = STATE(frame)->whole[w];
        shared.count[w] = a->axes[w].length - absolute(shift);
        index[VXM_Z + w] += (uint32_t)HIGHER(0, which == REFERENCE ? shift : -shift);
    }
    shared.first = voxels + offset_of_index(&a->regions[which], index);
    shared.plane = a->regions[which].stride[VXM_Z];
    shared.row = a->regions[which].stride[VXM_Y];
    return shared;
}

/* Columns `x` on, with NaN for those that lie outside. */
INLINE void load_columns(const overlap *shared, int type, int32_t z, int32_t y, int32_t x,
                         float *values)
{
    GLOBAL const char *row = shared->first + z * shared->plane + y * shared->row;
    const int32_t end =
        z < shared->count[0] && y < shared->count[1] ? LOWER(GROUP, shared->count[2] - x) : 0;
    EACH_IN_GROUP(i)
        values[i] = NAN;
    WITH_VOXEL_TYPE(type,
                    EACH_WANTED(i, 0, end, values[i] = (float)((GLOBAL const voxel *)row)[x + i]))
}

/* ---- Sums ---- */

INLINE void store_summaries(GLOBAL char *scratch, const vxm_correlating *a, const uint32_t *index,
                            int which, const float *sums, const float *counts, const float *lowest,
                            const float *highest)
{
    const int64_t band = (int64_t)index[PLANE_AXIS] * a->items.count[ROW_AXIS] + index[ROW_AXIS];
    GLOBAL vxm_summary *to = SUMMARIES(summaries) +
                             (int64_t)(2 * index[FRAME_AXIS] + which) * a->summary_count +
                             band * a->axes[2].padded + index[GROUP_AXIS] * GROUP;
    EACH_IN_GROUP(i) {
        to[i].sum = sums[i];
        to[i].count = counts[i];
        to[i].lowest = lowest[i];
        to[i].highest = highest[i];
    }
}

INLINE void summarise(GLOBAL const char *voxels, GLOBAL char *scratch, const vxm_correlating *a,
                      const uint32_t *index, const int which)
{
    const overlap shared = overlap_of(voxels, scratch, a, index[FRAME_AXIS], which);
    float sums[GROUP], counts[GROUP], lowest[GROUP], highest[GROUP], values[GROUP];
    EACH_IN_GROUP(i) {
        sums[i] = counts[i] = 0;
        lowest[i] = INFINITY;
        highest[i] = -INFINITY;
    }
    for (int32_t row = 0; row < VXM_SUMMED_ROWS; row++) {
        load_columns(&shared, a->types[which], (int32_t)index[PLANE_AXIS],
                     (int32_t)index[ROW_AXIS] * VXM_SUMMED_ROWS + row,
                     (int32_t)index[GROUP_AXIS] * GROUP, values);
        EACH_IN_GROUP(i) {
            const bool counts_in = is_finite(values[i]);
            sums[i] += counts_in ? values[i] : 0;
            counts[i] += counts_in ? 1.0F : 0;
            lowest[i] = counts_in & (values[i] < lowest[i]) ? values[i] : lowest[i];
            highest[i] = counts_in & (values[i] > highest[i]) ? values[i] : highest[i];
        }
    }
    store_summaries(scratch, a, index, which, sums, counts, lowest, highest);
}

/* An item is a group of columns in a band of rows. */
ITEM_KERNEL(summarise_regions, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    summarise(operand0, scratch, a, index, REFERENCE);
    summarise(in, scratch, a, index, MOVING);
}

/* The same items. The two sums are the sum and the difference of the regions' weighted energies. */
ITEM_KERNEL(summarise_spectra, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t z = index[PLANE_AXIS], x = index[GROUP_AXIS] * GROUP,
                   top = index[ROW_AXIS] * VXM_SUMMED_ROWS;
    float sums[2][GROUP], zeros[GROUP];
    EACH_IN_GROUP(i)
        sums[0][i] = sums[1][i] = zeros[i] = 0;
    for (uint32_t y = top; y < LOWER(top + VXM_SUMMED_ROWS, (uint32_t)a->axes[1].padded); y++) {
        const float outer = TABLE_OF(float, 0, weights)[z] * TABLE_OF(float, 1, weights)[y];
        GLOBAL const fft_value *row = spectra_row(scratch, &a->spectra, index[FRAME_AXIS], z, y);
        GLOBAL const fft_value *opposite_row =
            spectra_row(scratch, &a->spectra, index[FRAME_AXIS], TABLE_OF(int32_t, 0, opposite)[z],
                        TABLE_OF(int32_t, 1, opposite)[y]);
        EACH_IN_GROUP(i) {
            const vxm_complex own = column_of(row, x + i),
                              opposite = column_of(opposite_row,
                                                   (uint32_t)TABLE_OF(int32_t, 2, opposite)[x + i]);
            const float weight = outer * TABLE_OF(float, 2, weights)[x + i];
            sums[0][i] += weight * (own.re * own.re + own.im * own.im);
            sums[1][i] += weight * (own.re * opposite.re - own.im * opposite.im);
        }
    }
    store_summaries(scratch, a, index, 0, sums[0], zeros, zeros, zeros);
    store_summaries(scratch, a, index, 1, sums[1], zeros, zeros, zeros);
}

/* An item is a merged summary. */
ITEM_KERNEL(merge_summaries, vxm_correlating)
{
    const uint32_t region = item / (uint32_t)a->merged_count,
                   first = item - region * (uint32_t)a->merged_count;
    GLOBAL const vxm_summary *from = SUMMARIES(summaries) + (int64_t)region * a->summary_count;
    vxm_summary merged = from[first];
    for (int32_t i = (int32_t)first + a->merged_count; i < a->summary_count; i += a->merged_count) {
        const vxm_summary next = from[i];
        merged.sum += next.sum;
        merged.count += next.count;
        merged.lowest = LOWER(merged.lowest, next.lowest);
        merged.highest = HIGHER(merged.highest, next.highest);
    }
    SUMMARIES(merged)[item] = merged;
}

/* ---- The spectrum ---- */

INLINE float taper_at(GLOBAL const char *table, const vxm_correlating *a, const overlap *shared,
                      const int w, int32_t i)
{
    return TABLE_OF(float, w, taper)[HIGHER(0, LOWER(i, shared->count[w] - 1 - i))];
}

/* Each region is divided by its range, so that neither drowns in the other's rounding. If one is
 * flat, both are 0. A voxel that is not finite counts as the mean. */
INLINE void load_windowed(GLOBAL const char *voxels, GLOBAL const char *table, GLOBAL char *scratch,
                          const vxm_correlating *a, const uint32_t *index, const int which,
                          float *values)
{
    const overlap shared = overlap_of(voxels, scratch, a, index[FRAME_AXIS], which);
    const vxm_summary own = SUMMARIES(totals)[2 * index[FRAME_AXIS] + which],
                      other = SUMMARIES(totals)[2 * index[FRAME_AXIS] + 1 - which];
    int32_t z = (int32_t)index[PLANE_AXIS], y = (int32_t)index[ROW_AXIS],
            x = (int32_t)index[GROUP_AXIS] * GROUP;
    if (which == MOVING) {
        z = a->axes[0].padded - 1 - z;
        y = a->axes[1].padded - 1 - y;
        x = a->axes[2].padded - GROUP - x;
    }
    const float mean = own.sum / own.count,
                range = other.highest > other.lowest ? own.highest - own.lowest : 0;
    const float outer =
        taper_at(table, a, &shared, 0, z) * taper_at(table, a, &shared, 1, y) / range;
    load_columns(&shared, a->types[which], z, y, x, values);
    EACH_IN_GROUP(i) {
        const float value = (values[i] - mean) * outer * taper_at(table, a, &shared, 2, x + i);
        values[i] = is_finite(value) ? value : 0;
    }
}

/* An item is a group of columns in a band of rows. */
ITEM_KERNEL(load_regions, vxm_correlating)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    index[ROW_AXIS] *= ROWS;
    fft_value both[ROWS];
    UNROLL
    for (int row = 0; row < ROWS; row++, index[ROW_AXIS]++) {
        float reference[GROUP], moving[GROUP], backwards[GROUP];
        load_windowed(operand0, table, scratch, a, index, REFERENCE, reference);
        load_windowed(in, table, scratch, a, index, MOVING, moving);
        EACH_IN_GROUP(i)
            backwards[i] = moving[GROUP - 1 - i];
        both[row] = complex_of(FLOAT_GROUP(reference), FLOAT_GROUP(backwards));
    }
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        const uint32_t y = index[ROW_AXIS] - ROWS + row;
        if (y < (uint32_t)a->axes[1].padded)
            spectra_row(scratch, &a->spectra, index[FRAME_AXIS], index[PLANE_AXIS],
                        y)[index[GROUP_AXIS]] = both[row];
    }
}

/* The same items. */
ITEM_KERNEL(square_spectra, vxm_correlating)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t top = index[ROW_AXIS] * ROWS,
                   rows = LOWER((uint32_t)ROWS, a->axes[1].padded - top);
    const int64_t groups = a->axes[2].padded / GROUP;
    GLOBAL fft_value *first =
        spectra_row(scratch, &a->spectra, index[FRAME_AXIS], index[PLANE_AXIS], top) +
        index[GROUP_AXIS];
    const fft_real outer = FLOAT_GROUP(TABLE_OF(float, 2, weights) + index[GROUP_AXIS] * GROUP) *
                           TABLE_OF(float, 0, weights)[index[PLANE_AXIS]];
    fft_value values[ROWS];
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++)
        values[row] = first[LOWER(row, rows - 1) * groups];
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++) {
        const fft_real weight = outer * TABLE_OF(float, 1, weights)[top + LOWER(row, rows - 1)];
        const fft_value value = values[row];
        if (row < rows)
            first[row * groups] = complex_of((value.re * value.re - value.im * value.im) * weight,
                                             2.0F * value.re * value.im * weight);
    }
}

/* ---- Peaks ---- */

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

/* `counts` are those of the candidates along z, y and x. */
INLINE void take_peak(GLOBAL vxm_frame_state *state, const uint32_t *counts, int32_t *candidates)
{
    uint32_t number = ~(uint32_t)state->peak;
    UNROLL
    for (int w = 2; w >= 0; w--) {
        candidates[w] = candidate_at(number % counts[w]);
        number /= counts[w];
    }
    state->peak = 0;
}

/* Where the correlation has a further shift; -1 if the whole would be beyond the limit. */
INLINE int32_t place_of_shift(const vxm_correlating *a, GLOBAL const vxm_frame_state *state,
                              const int w, uint32_t number)
{
    const int32_t shift = candidate_at(number);
    return absolute(state->whole[w] + shift) > a->axes[w].limit ? -1
           : shift > 0                                          ? shift - 1
                                                                : shift - 1 + a->axes[w].padded;
}

/* An item is a row of the whole shifts. */
ITEM_KERNEL(find_whole_peak, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, ROW_AXIS);
    GLOBAL vxm_frame_state *state = STATE(index[FRAME_AXIS]);
    const int32_t z = place_of_shift(a, state, 0, index[PLANE_AXIS]),
                  y = place_of_shift(a, state, 1, index[ROW_AXIS]);
    if ((z | y) < 0)
        return;
    GLOBAL const fft_value *row = spectra_row(scratch, &a->spectra, index[FRAME_AXIS], z, y);
    const uint32_t count = 2 * (uint32_t)a->axes[2].limit + 1;
    float highest = -INFINITY;
    uint32_t best = 0;
    for (uint32_t number = 0; number < count; number++) {
        const int32_t x = place_of_shift(a, state, 2, number);
        const float height = x < 0 ? -INFINITY : column_of(row, (uint32_t)x).im;
        best = height > highest ? number : best;
        highest = HIGHER(height, highest);
    }
    ATOMIC_MAX64(
        &state->peak,
        peak_key(highest,
                 (index[PLANE_AXIS] * a->items.count[ROW_AXIS] + index[ROW_AXIS]) * count + best));
}

/* An item is a frame. */
ITEM_KERNEL(add_whole_peak, vxm_correlating)
{
    uint32_t counts[3];
    int32_t shift[3];
    UNROLL
    for (int w = 0; w < 3; w++)
        counts[w] = 2 * (uint32_t)a->axes[w].limit + 1;
    take_peak(STATE(item), counts, shift);
    UNROLL
    for (int w = 0; w < 3; w++)
        STATE(item)->whole[w] += shift[w];
}

/* The direct DFT along z or y. An item is a group of columns for some candidates. */
ITEM_KERNEL(sum_for_candidates, vxm_correlating)
{
    enum { COUNT = VXM_CANDIDATES_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const bool along_z = a->axis == 0;
    const vxm_correlation_axis axis = along_z ? a->axes[0] : a->axes[1];
    const uint32_t first = COUNT * (along_z ? index[PLANE_AXIS] : index[ROW_AXIS]),
                   z = along_z ? 0 : index[PLANE_AXIS], y = along_z ? index[ROW_AXIS] : 0;
    GLOBAL const fft_value *from =
        spectra_row(scratch, &a->from, index[FRAME_AXIS], z, y) + index[GROUP_AXIS];
    GLOBAL const vxm_complex *twiddles =
        (GLOBAL const vxm_complex *)(table + a->table + axis.twiddles) + first;
    const int64_t step =
        (along_z ? a->from.stride[VXM_OF_PLANES] : a->from.stride[VXM_OF_ROWS]) / GROUP;
    fft_value sums[COUNT];
    UNROLL
    for (int j = 0; j < COUNT; j++)
        sums[j] = complex_zero();
    UNROLL_BY_4
    for (int32_t place = 0; place < axis.padded;
         place++, from += step, twiddles += axis.candidates) {
        const fft_value value = complex_of(from->re, from->im);
        UNROLL
        for (int j = 0; j < COUNT; j++)
            sums[j] = add_conjugate_product(
                sums[j], value, complex_of(FFT_SPLAT(twiddles[j].re), FFT_SPLAT(twiddles[j].im)));
    }
    UNROLL
    for (int j = 0; j < COUNT; j++)
        if (first + j < (uint32_t)axis.candidates)
            spectra_row(scratch, &a->to, index[FRAME_AXIS], along_z ? first + j : z,
                        along_z ? y : first + j)[index[GROUP_AXIS]] = sums[j];
}

/* The same along x. An item is a candidate. */
ITEM_KERNEL(find_fine_peak, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    GLOBAL vxm_frame_state *state = STATE(index[FRAME_AXIS]);
    uint32_t number = 0;
    UNROLL
    for (int w = 0; w < 3; w++) {
        if (absolute(state->whole[w] * a->upsample + candidate_at(index[PLANE_AXIS + w])) >
            a->axes[w].limit * a->upsample)
            return;
        number = number * a->items.count[PLANE_AXIS + w] + index[PLANE_AXIS + w];
    }
    GLOBAL const fft_value *row =
        spectra_row(scratch, &a->from, index[FRAME_AXIS], index[PLANE_AXIS], index[ROW_AXIS]);
    GLOBAL const vxm_complex *twiddle = TABLE_OF(vxm_complex, 2, twiddles) + index[GROUP_AXIS];
    float height = 0;
    UNROLL_BY_4
    for (int32_t place = 0; place < a->axes[2].padded; place++, twiddle += a->axes[2].candidates) {
        const vxm_complex value = column_of(row, (uint32_t)place);
        height += value.im * twiddle->re - value.re * twiddle->im;
    }
    ATOMIC_MAX64(&state->peak, peak_key(height, number));
}

/* An item is a frame. */
ITEM_KERNEL(store_shifts, vxm_correlating)
{
    const float height = (float)value_of_key((key)(STATE(item)->peak >> 32), VXM_FLOAT32, 0);
    uint32_t counts[3], index[VXM_AXES];
    int32_t steps[3];
    double figures[VXM_SHIFT_FIGURES];
    UNROLL
    for (int w = 0; w < 3; w++)
        counts[w] = 2 * (uint32_t)a->axes[w].reach + 1;
    take_peak(STATE(item), counts, steps);
    UNROLL
    for (int w = 0; w < 3; w++)
        figures[w] = STATE(item)->whole[w] * a->upsample + steps[w];
    const double sum = SUMMARIES(totals)[2 * item].sum,
                 difference = SUMMARIES(totals)[2 * item + 1].sum;
    const double norm = (sum + difference) * (sum - difference);
    figures[3] = norm > 0 ? height / sqrt(norm) : 0;
    split_number(a->first_frame + item, a->frames, index, VXM_Z);
    UNROLL
    for (int f = 0; f < VXM_SHIFT_FIGURES; f++)
        if (f >= a->first_figure && f < a->first_figure + a->figure_count)
            ((GLOBAL double *)(out + offset_of_index(&a->out, index)))[f - a->first_figure] =
                figures[f];
}
