/* The kernels of correlation_shared.h that lead from two regions to the spectra of their scores.
 * Every sum has an order that the regions' shape fixes. */
#ifndef VXM_STEPS_REGISTER_CROSS_SPECTRA_ITEMS_H
#define VXM_STEPS_REGISTER_CROSS_SPECTRA_ITEMS_H

#include "steps/fft/spectra_items.h"
#include "steps/register/correlation_shared.h"

/* The axes of the items. */
enum { FRAME_AXIS = VXM_C, PLANE_AXIS, ROW_AXIS, GROUP_AXIS };
enum { REFERENCE, MOVING };
/* The sums of level_regions. All but the last are pairs, for the two regions. */
enum { CONTRAST = 0, TOTAL = 2, FINITE_COUNT = 4, DIFFERENCE = 6, LEVEL_SUMS };

/* Detail that has moved shows in the corners' odd part. This many times that is kept from the
 * floor, which is all of such detail from a shift of about 0.15 voxels. */
#define SPARED_BY_ODD_PART 5
/* A pixel is hot or dead if it lies this many times its neighbours' range beyond them. A spot that
 * optics have blurred does not. */
#define SPIKE 3
/* Noise often scores up to the first of these many deviations somewhere, and never the second. */
#define CHANCE_DEVIATIONS 5
#define SURE_DEVIATIONS 8

#define TABLE_OF(type, w, member) ((GLOBAL const type *)(table + a->table + a->is.axes[w].member))
#define PART(type, place) ((GLOBAL type *)(scratch + a->places.place))
#define STATE(frame) (PART(vxm_frame_state, states) + (frame))

INLINE int32_t absolute(int32_t value)
{
    return value < 0 ? -value : value;
}

INLINE GLOBAL float *levelled_row(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                                  int which, int32_t z, int32_t y)
{
    const int64_t plane = (int64_t)(2 * frame + which) * a->is.axes[0].length + z;
    return PART(float, levelled) + (plane * a->is.axes[1].padded + y) * a->is.axes[2].padded;
}

/* ---- Sums ---- */

INLINE void store_summaries(GLOBAL char *scratch, const vxm_correlating *a, const uint32_t *index,
                            float sums[][GROUP], const int count)
{
    const int64_t plane =
                      (int64_t)index[FRAME_AXIS] * a->items.count[PLANE_AXIS] + index[PLANE_AXIS],
                  band = plane * a->items.count[ROW_AXIS] + index[ROW_AXIS];
    GLOBAL vxm_summary *to =
        PART(vxm_summary, summaries) + band * a->is.axes[2].padded + index[GROUP_AXIS] * GROUP;
    EACH_IN_GROUP(i) {
        vxm_summary summary = {{0}};
        UNROLL
        for (int k = 0; k < count; k++)
            summary.sums[k] = sums[k][i];
        to[i] = summary;
    }
}

/* An item is a merged summary. */
ITEM_KERNEL(merge_summaries, vxm_correlating)
{
    const uint32_t total = item / (uint32_t)a->merged_count,
                   first = item - total * (uint32_t)a->merged_count;
    GLOBAL const vxm_summary *from =
        (GLOBAL const vxm_summary *)(scratch + a->summaries) + (int64_t)total * a->summary_count;
    vxm_summary merged = from[first];
    for (int32_t i = (int32_t)first + a->merged_count; i < a->summary_count; i += a->merged_count) {
        const vxm_summary next = from[i];
        UNROLL
        for (int k = 0; k < VXM_SUMS; k++)
            merged.sums[k] += next.sums[k];
    }
    ((GLOBAL vxm_summary *)(scratch + a->merged))[item] = merged;
}

/* ---- Hot and dead pixels ---- */

/* A group of pixels at [1][1], and their neighbours, with NaN for those that lie outside. */
typedef struct neighbourhood {
    float at[3][3][GROUP];
} neighbourhood;

/* Moves it down, so that `y` is its last row. */
INLINE void take_row(neighbourhood *near, GLOBAL const char *plane, const vxm_correlating *a,
                     const int which, int32_t y, int32_t x)
{
    GLOBAL const char *row = plane + y * a->regions[which].stride[VXM_Y];
    const int32_t length = y >= 0 && y < a->is.axes[1].length ? a->is.axes[2].length : 0;
    UNROLL
    for (int k = 0; k < 3; k++) {
        const int32_t left = x + k - 1, end = LOWER(GROUP, length - left);
        float *values = near->at[2][k];
        EACH_IN_GROUP(i) {
            near->at[0][k][i] = near->at[1][k][i];
            near->at[1][k][i] = values[i];
            values[i] = NAN;
        }
        WITH_VOXEL_TYPE(a->types[which],
                        EACH_WANTED(i, left < 0 ? 1 : 0, end,
                                    values[i] = (float)((GLOBAL const voxel *)row)[left + i]))
    }
}

/* Gives the side, 1 or -1, to which a pixel stands out, or 0, and the level of its neighbours on
 * that side. Their highest and lowest are left out, since such pixels may touch. */
INLINE void find_spikes(const neighbourhood *near, float *sides, float *levels)
{
    EACH_IN_GROUP(i) {
        float highest = -INFINITY, high = -INFINITY, lowest = INFINITY, low = INFINITY, sum = 0;
        UNROLL
        for (int k = 0; k < 8; k++) {
            const float value = near->at[(k + k / 4) / 3][(k + k / 4) % 3][i],
                        lesser = LOWER(value, highest), greater = HIGHER(value, lowest);
            high = HIGHER(high, lesser);
            low = LOWER(low, greater);
            highest = HIGHER(value, highest);
            lowest = LOWER(value, lowest);
            sum += value;
        }
        const float own = near->at[1][1][i],
                    margin = is_finite(sum) ? SPIKE * (high - low) : INFINITY;
        sides[i] = (own - high > margin ? 1.0F : 0) - (low - own > margin ? 1.0F : 0);
        levels[i] = own > high ? high : low;
    }
}

INLINE float finite_size(float value)
{
    return is_finite(value) ? HIGHER(value, -value) : 0;
}

/* An item is a group of columns in a band of rows. A spike in one region alone stays, since it may
 * be a photon. After the first round it only gives the frames that are held their spikes back. */
ITEM_KERNEL(level_regions, vxm_correlating)
{
    uint32_t index[VXM_AXES], frame[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    if (a->round && !STATE(index[FRAME_AXIS])->is_held)
        return;
    split_number(a->first_frame + index[FRAME_AXIS], a->frames, frame, VXM_Z);
    frame[VXM_Z] += index[PLANE_AXIS];
    const int32_t top = (int32_t)index[ROW_AXIS] * VXM_SUMMED_ROWS,
                  end = LOWER(top + VXM_SUMMED_ROWS, a->is.axes[1].length),
                  x = (int32_t)index[GROUP_AXIS] * GROUP;
    GLOBAL const char *reference = operand0 + offset_of_index(&a->regions[REFERENCE], frame);
    GLOBAL const char *moving = in + offset_of_index(&a->regions[MOVING], frame);
    neighbourhood near[2] = {{{{{0}}}}};
    float sums[LEVEL_SUMS][GROUP] = {{0}}, sides[2][GROUP], levels[2][GROUP];
    for (int32_t y = top - 2; y < end; y++) {
        take_row(&near[REFERENCE], reference, a, REFERENCE, y + 1, x);
        take_row(&near[MOVING], moving, a, MOVING, y + 1, x);
        if (y < top)
            continue;
        find_spikes(&near[REFERENCE], sides[REFERENCE], levels[REFERENCE]);
        find_spikes(&near[MOVING], sides[MOVING], levels[MOVING]);
        UNROLL
        for (int which = 0; which < 2; which++) {
            GLOBAL float *to =
                levelled_row(scratch, a, index[FRAME_AXIS], which, (int32_t)index[PLANE_AXIS], y) +
                x;
            EACH_IN_GROUP(i) {
                const float own = near[which].at[1][1][i], level = levels[which][i];
                const float value =
                    sides[REFERENCE][i] * sides[MOVING][i] > (a->round ? 1 : 0) ? level : own;
                to[i] = value;
                sums[CONTRAST + which][i] += finite_size(near[which].at[1][2][i] - own) +
                                             finite_size(near[which].at[2][1][i] - own);
                sums[TOTAL + which][i] += is_finite(value) ? value : 0;
                sums[FINITE_COUNT + which][i] += is_finite(value) ? 1.0F : 0;
            }
        }
        EACH_IN_GROUP(i)
            sums[DIFFERENCE][i] +=
                finite_size(near[REFERENCE].at[1][1][i] - near[MOVING].at[1][1][i]);
    }
    store_summaries(scratch, a, index, sums, LEVEL_SUMS);
}

/* ---- Shading ---- */

/* The terms of the fit, which are orthogonal over a rectangle. */
enum { CONSTANT, BY_X, BY_XX, BY_Y, BY_XY, BY_YY, TERMS };
/* A shorter axis has no terms, which would take too much of the specimen. */
enum { LEAST_FITTED = 16 };

/* Along one axis, what a region shares with the other under the frame's whole shift. */
typedef struct shared_span {
    int32_t first, length;
    float middle, step, mean_square; /* of the fit's variable, which runs from about -1 to 1 */
} shared_span;

INLINE shared_span span_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                           int which, const int w)
{
    const int32_t shift = STATE(frame)->whole[w], length = a->is.axes[w].length - absolute(shift);
    const float n = (float)length, step = length < LEAST_FITTED ? 0 : 2 / n;
    const shared_span span = {HIGHER(0, which == REFERENCE ? shift : -shift), length, (n - 1) / 2,
                              step, (n * n - 1) / 12 * step * step};
    return span;
}

INLINE float variable_at(shared_span span, int32_t place)
{
    return ((float)place - span.middle) * span.step;
}

INLINE float mean_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame, int which)
{
    GLOBAL const float *sums = PART(vxm_summary, contrasts)[frame].sums;
    return sums[TOTAL + which] / sums[FINITE_COUNT + which];
}

/* An item is a group of columns in a band of rows, of the region `a->fitted`. What is not finite
 * counts as its mean. */
ITEM_KERNEL(sum_terms, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t frame = index[FRAME_AXIS];
    const shared_span rows = span_of(scratch, a, frame, a->fitted, 1),
                      columns = span_of(scratch, a, frame, a->fitted, 2);
    const int32_t top = (int32_t)index[ROW_AXIS] * VXM_SUMMED_ROWS,
                  x = (int32_t)index[GROUP_AXIS] * GROUP, end = LOWER(GROUP, columns.length - x);
    const float mean = mean_of(scratch, a, frame, a->fitted);
    float sums[TERMS][GROUP] = {{0}}, values[GROUP];
    for (int32_t y = top; y < LOWER(top + VXM_SUMMED_ROWS, rows.length); y++) {
        GLOBAL const float *from =
            levelled_row(scratch, a, frame, a->fitted, (int32_t)index[PLANE_AXIS], rows.first + y) +
            columns.first + x;
        const float v = variable_at(rows, y), square = v * v - rows.mean_square;
        EACH_IN_GROUP(i)
            values[i] = 0;
        EACH_WANTED(i, 0, end, values[i] = from[i] - mean)
        EACH_IN_GROUP(i) {
            const float value = is_finite(values[i]) ? values[i] : 0;
            sums[CONSTANT][i] += value;
            sums[BY_Y][i] += value * v;
            sums[BY_YY][i] += value * square;
        }
    }
    EACH_IN_GROUP(i) {
        const float u = variable_at(columns, x + i);
        sums[BY_X][i] = sums[CONSTANT][i] * u;
        sums[BY_XX][i] = sums[CONSTANT][i] * (u * u - columns.mean_square);
        sums[BY_XY][i] = sums[BY_Y][i] * u;
    }
    store_summaries(scratch, a, index, sums, TERMS);
}

INLINE GLOBAL float *fit_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                            int which, int32_t z)
{
    return PART(vxm_summary,
                fits)[(which * a->places.frame_count + frame) * a->is.axes[0].length + z]
        .sums;
}

/* An item is a plane, whose sums become the factors of the terms. */
ITEM_KERNEL(solve_fit, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, PLANE_AXIS);
    float linear[3], square[3], count = 1;
    UNROLL
    for (int w = 1; w < 3; w++) {
        const shared_span span = span_of(scratch, a, index[FRAME_AXIS], a->fitted, w);
        count *= (float)span.length;
        linear[w] = span.step > 0 ? 1 / span.mean_square : 0;
        square[w] = span.step > 0 ? 15 / (span.mean_square * 4 * (1 - span.step * span.step)) : 0;
    }
    const float inverse_norms[TERMS] = {
        1, linear[2], square[2], linear[1], linear[1] * linear[2], square[1]};
    GLOBAL float *fit =
        fit_of(scratch, a, index[FRAME_AXIS], a->fitted, (int32_t)index[PLANE_AXIS]);
    UNROLL
    for (int k = 0; k < TERMS; k++)
        fit[k] = fit[k] * inverse_norms[k] / count;
}

/* ---- The spectrum ---- */

/* Some rows of what a region shares with the other, less its fit, and windowed. Each is divided by
 * its contrast, so that neither drowns in the other's rounding. If one is flat, both are 0, and so
 * is a voxel that is not finite. */
INLINE void load_windowed(GLOBAL const char *table, GLOBAL char *scratch, const vxm_correlating *a,
                          const uint32_t *index, const int which, float values[][GROUP])
{
    const vxm_correlation_axis *axes = a->is.axes;
    int32_t z = (int32_t)index[PLANE_AXIS], y = (int32_t)index[ROW_AXIS] * VXM_ROWS_AT_ONCE,
            x = (int32_t)index[GROUP_AXIS] * GROUP;
    if (which == MOVING) {
        z = axes[0].length - 1 - z;
        y = axes[1].padded - 1 - y;
        x = axes[2].padded - GROUP - x;
    }
    const uint32_t frame = index[FRAME_AXIS];
    const shared_span rows = span_of(scratch, a, frame, which, 1),
                      columns = span_of(scratch, a, frame, which, 2);
    GLOBAL const float *contrasts = PART(vxm_summary, contrasts)[frame].sums + CONTRAST;
    GLOBAL const float *fit = fit_of(scratch, a, frame, which, z);
    const float scale = (float)(axes[0].length * axes[1].length * axes[2].length) /
                        (contrasts[1 - which] > 0 ? contrasts[which] : 0),
                mean = mean_of(scratch, a, frame, which), by_yy = fit[BY_YY];
    float tapers[GROUP], levels[GROUP], slopes[GROUP];
    EACH_IN_GROUP(i) {
        const float u = variable_at(columns, x + i);
        tapers[i] =
            TABLE_OF(float, 2, taper)[HIGHER(0, LOWER(x + i, columns.length - 1 - x - i))] * scale;
        levels[i] = fit[CONSTANT] + fit[BY_X] * u + fit[BY_XX] * (u * u - columns.mean_square);
        slopes[i] = fit[BY_Y] + fit[BY_XY] * u;
    }
    UNROLL
    for (int row = 0; row < VXM_ROWS_AT_ONCE; row++, y += which == MOVING ? -1 : 1) {
        const float taper = TABLE_OF(float, 1, taper)[HIGHER(0, LOWER(y, rows.length - 1 - y))],
                    v = variable_at(rows, y), bend = by_yy * (v * v - rows.mean_square);
        const int32_t end = y >= 0 && y < rows.length ? LOWER(GROUP, columns.length - x) : 0;
        GLOBAL const float *from =
            levelled_row(scratch, a, frame, which, z, rows.first + y) + columns.first + x;
        float *own = values[row];
        EACH_IN_GROUP(i)
            own[i] = NAN;
        EACH_WANTED(i, 0, end, own[i] = from[i])
        EACH_IN_GROUP(i) {
            const float value =
                (own[i] - mean - (levels[i] + slopes[i] * v + bend)) * tapers[i] * taper;
            own[i] = is_finite(value) ? value : 0;
        }
    }
}

/* An item is a group of columns in a band of rows. */
ITEM_KERNEL(load_regions, vxm_correlating)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    float reference[ROWS][GROUP], moving[ROWS][GROUP], backwards[GROUP];
    load_windowed(table, scratch, a, index, REFERENCE, reference);
    load_windowed(table, scratch, a, index, MOVING, moving);
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        const uint32_t y = index[ROW_AXIS] * ROWS + row;
        EACH_IN_GROUP(i)
            backwards[i] = moving[row][GROUP - 1 - i];
        if (y < (uint32_t)a->is.axes[1].padded)
            spectra_row(scratch, &a->spectra, index[FRAME_AXIS], index[PLANE_AXIS],
                        y)[index[GROUP_AXIS]] =
                complex_of(FLOAT_GROUP(reference[row]), FLOAT_GROUP(backwards));
    }
}

/* The same items. The two sums are the sum and the difference of the regions' weighted energies. */
ITEM_KERNEL(summarise_spectra, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t z = index[PLANE_AXIS], x = index[GROUP_AXIS] * GROUP,
                   top = index[ROW_AXIS] * VXM_SUMMED_ROWS;
    float sums[2][GROUP] = {{0}}, re[GROUP], im[GROUP];
    for (uint32_t y = top; y < LOWER(top + VXM_SUMMED_ROWS, (uint32_t)a->is.axes[1].padded); y++) {
        const float outer = TABLE_OF(float, 1, weights)[y];
        const fft_value own =
            spectra_row(scratch, &a->spectra, index[FRAME_AXIS], z, y)[index[GROUP_AXIS]];
        GLOBAL const fft_value *opposite_row = spectra_row(scratch, &a->spectra, index[FRAME_AXIS],
                                                           z, TABLE_OF(int32_t, 1, opposite)[y]);
        EACH_IN_GROUP(i) {
            const vxm_complex opposite =
                column_of(opposite_row, (uint32_t)TABLE_OF(int32_t, 2, opposite)[x + i]);
            re[i] = opposite.re;
            im[i] = opposite.im;
        }
        const fft_real weight = FLOAT_GROUP(TABLE_OF(float, 2, weights) + x) * outer,
                       sum = weight * (own.re * own.re + own.im * own.im),
                       difference = weight * (own.re * FLOAT_GROUP(re) - own.im * FLOAT_GROUP(im));
        EACH_IN_GROUP(i) {
            sums[0][i] += LANE(sum, i);
            sums[1][i] += LANE(difference, i);
        }
    }
    store_summaries(scratch, a, index, sums, 2);
}

INLINE bool is_last_round(const vxm_correlating *a)
{
    return a->round == VXM_CORRELATION_ROUNDS - 1;
}

/* The shift along z that a plane of the products is for. */
INLINE int32_t lag_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                      uint32_t plane)
{
    return (is_last_round(a) ? STATE(frame)->whole[0] : 0) + (int32_t)plane -
           a->products.count[VXM_OF_PLANES] / 2;
}

INLINE GLOBAL vxm_lag *lag_at(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                              uint32_t plane)
{
    return PART(vxm_lag, lags) + (int64_t)frame * a->products.count[VXM_OF_PLANES] + plane;
}

/* An item is a group of columns in a band of rows, for one lag. The lags of a band come together,
 * since they read the same numbers. Each product of two planes occurs twice. */
ITEM_KERNEL(multiply_spectra, vxm_correlating)
{
    enum { ROWS = VXM_ROWS_AT_ONCE, BAND_AXIS = PLANE_AXIS, LAG_AXIS };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t frame = index[FRAME_AXIS], top = index[BAND_AXIS] * ROWS,
                   rows = LOWER((uint32_t)ROWS, a->is.axes[1].padded - top);
    const int32_t lag = lag_of(scratch, a, frame, index[LAG_AXIS]),
                  ends = a->is.axes[0].length - 1 + lag;
    const int64_t groups = a->is.axes[2].padded / GROUP;
    fft_value sums[ROWS];
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++)
        sums[row] = complex_zero();
    for (int32_t z = HIGHER(0, lag); 2 * z <= ends; z++) {
        GLOBAL const fft_value *one =
            spectra_row(scratch, &a->spectra, frame, z, top) + index[GROUP_AXIS];
        GLOBAL const fft_value *other =
            spectra_row(scratch, &a->spectra, frame, ends - z, top) + index[GROUP_AXIS];
        const float times = 2 * z == ends ? 1 : 2;
        UNROLL
        for (uint32_t row = 0; row < ROWS; row++) {
            const int64_t at = LOWER(row, rows - 1) * groups;
            sums[row] = add_conjugate_product(sums[row], one[at],
                                              conjugate(complex_scale(other[at], times)));
        }
    }
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++)
        if (row < rows)
            spectra_row(scratch, &a->products, frame, index[LAG_AXIS],
                        top + row)[index[GROUP_AXIS]] = sums[row];
}

/* An item is a group of columns in a band of rows. The sums are the corners' even part, and their
 * odd parts along y and x. */
ITEM_KERNEL(summarise_corners, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t top = index[ROW_AXIS] * VXM_SUMMED_ROWS;
    fft_value even = complex_zero(), odd = complex_zero();
    UNROLL_BY_4
    for (uint32_t y = top; y < LOWER(top + VXM_SUMMED_ROWS, (uint32_t)a->is.axes[1].padded); y++) {
        const vxm_frequency row = TABLE_OF(vxm_frequency, 1, frequencies)[y];
        const fft_value value = spectra_row(scratch, &a->products, index[FRAME_AXIS],
                                            index[PLANE_AXIS], y)[index[GROUP_AXIS]];
        even = complex_add(even, multiply_by_conjugate(value, row.even));
        odd = complex_add(odd, multiply_by_conjugate(value, row.odd));
    }
    float sums[3][GROUP];
    EACH_IN_GROUP(i) {
        const vxm_frequency column =
            TABLE_OF(vxm_frequency, 2, frequencies)[index[GROUP_AXIS] * GROUP + i];
        sums[0][i] = LANE(even.im, i) * column.even.re - LANE(even.re, i) * column.even.im;
        sums[1][i] = LANE(odd.re, i) * column.even.re + LANE(odd.im, i) * column.even.im;
        sums[2][i] = LANE(even.re, i) * column.odd.re + LANE(even.im, i) * column.odd.im;
    }
    store_summaries(scratch, a, index, sums, 3);
}

/* As a frame is to itself. */
INLINE bool are_equal(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame)
{
    return !(PART(vxm_summary, contrasts)[frame].sums[DIFFERENCE] > 0);
}

/* An item is a lag. Its scale turns heights into scores, and favours 0 just enough to decide among
 * planes that are all alike. */
ITEM_KERNEL(settle_lags, vxm_correlating)
{
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, PLANE_AXIS);
    const int32_t lag = lag_of(scratch, a, index[FRAME_AXIS], index[PLANE_AXIS]),
                  depth = a->is.axes[0].length;
    float reference = 0, moving = 0;
    for (int32_t z = HIGHER(0, lag); z < depth + LOWER(0, lag); z++) {
        const vxm_summary plane =
            PART(vxm_summary, energies)[(int64_t)index[FRAME_AXIS] * depth + z];
        reference += plane.sums[0] + plane.sums[1];
        moving += plane.sums[0] - plane.sums[1];
    }
    const vxm_summary corners =
        PART(vxm_summary,
             corners)[(int64_t)index[FRAME_AXIS] * (2 * a->is.most_lag + 1) + a->is.most_lag + lag];
    const float found = corners.sums[0] - SPARED_BY_ODD_PART * (finite_size(corners.sums[1]) +
                                                                finite_size(corners.sums[2])),
                most = HIGHER(0, 1 - SURE_DEVIATIONS * a->is.deviation) * LOWER(reference, moving) /
                       a->is.floor_energy;
    /* Under a peak at 0, the floor cannot be told from the specimen's finest detail. */
    GLOBAL const int32_t *whole = STATE(index[FRAME_AXIS])->whole;
    const bool keeps_floor =
        (is_last_round(a) && !(whole[1] | whole[2])) || are_equal(scratch, a, index[FRAME_AXIS]);
    vxm_lag settled = {keeps_floor ? 0 : HIGHER(0, LOWER(found, most)), 0, 0, 0};
    const float taken = settled.floor * a->is.floor_energy;
    if (reference > taken && moving > taken) {
        const double all = sqrt((double)reference * moving),
                     left = sqrt((double)(reference - taken) * (moving - taken));
        settled.scale = (float)(1 / ((1 + 1e-5 * absolute(lag)) * left));
        settled.taken_share = (float)(taken / all);
        settled.left_share = (float)(left / all);
    }
    *lag_at(scratch, a, index[FRAME_AXIS], index[PLANE_AXIS]) = settled;
}

/* A floor of 1 at that place. It stays with the camera, so it lies at minus the whole shift. */
INLINE vxm_complex floor_at(GLOBAL const char *table, const vxm_correlating *a,
                            GLOBAL const vxm_frame_state *state, const int w, uint32_t place)
{
    const uint32_t number = TABLE_OF(vxm_frequency, w, frequencies)[place].number;
    const uint32_t padded = (uint32_t)a->is.axes[w].padded,
                   turns = (uint32_t)(1 + state->whole[w]) + (state->whole[w] < 0 ? padded : 0);
    return TABLE_OF(vxm_complex, w, circle)[number * turns % padded];
}

/* An item is a group of columns in a band of rows. */
ITEM_KERNEL(weigh_products, vxm_correlating)
{
    enum { ROWS = VXM_ROWS_AT_ONCE };
    uint32_t index[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    const uint32_t top = index[ROW_AXIS] * ROWS, x = index[GROUP_AXIS] * GROUP,
                   rows = LOWER((uint32_t)ROWS, a->is.axes[1].padded - top);
    const int64_t groups = a->is.axes[2].padded / GROUP;
    const vxm_lag lag = *lag_at(scratch, a, index[FRAME_AXIS], index[PLANE_AXIS]);
    GLOBAL fft_value *first =
        spectra_row(scratch, &a->products, index[FRAME_AXIS], index[PLANE_AXIS], top) +
        index[GROUP_AXIS];
    float re[GROUP], im[GROUP];
    EACH_IN_GROUP(i) {
        const vxm_complex column = floor_at(table, a, STATE(index[FRAME_AXIS]), 2, x + i);
        re[i] = -column.im * lag.floor;
        im[i] = column.re * lag.floor;
    }
    const fft_value floors = complex_of(FLOAT_GROUP(re), FLOAT_GROUP(im));
    const fft_real outer = FLOAT_GROUP(TABLE_OF(float, 2, weights) + x) * lag.scale;
    fft_value values[ROWS];
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++) {
        const uint32_t own = LOWER(row, rows - 1);
        const fft_value value = complex_subtract(
            first[own * groups],
            complex_multiply(floors, floor_at(table, a, STATE(index[FRAME_AXIS]), 1, top + own)));
        const float weight = TABLE_OF(float, 1, weights)[top + own];
        values[row] = complex_of(value.re * weight * outer, value.im * weight * outer);
    }
    UNROLL
    for (uint32_t row = 0; row < ROWS; row++)
        if (row < rows)
            first[row * groups] = values[row];
}

#endif
