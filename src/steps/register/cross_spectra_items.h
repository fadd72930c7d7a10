/* The kernels of correlation_shared.h that lead from two regions to the spectra of their scores.
 * Every sum has an order that the regions' shape fixes. */
#ifndef VXM_STEPS_REGISTER_CROSS_SPECTRA_ITEMS_H
#define VXM_STEPS_REGISTER_CROSS_SPECTRA_ITEMS_H

#include "steps/fft/spectra_items.h"
#include "steps/register/correlation_shared.h"

/* The axes of the items. */
enum { FRAME_AXIS = VXM_C, PLANE_AXIS, ROW_AXIS, GROUP_AXIS };
enum { REFERENCE, MOVING };

/* Detail that has moved shows in the corners' odd part. This many times that is kept from the
 * floor, which is all of such detail from a shift of about 0.15 voxels. */
#define SPARED_BY_ODD_PART 5
/* A pixel is hot or dead if it lies this many times its neighbours' range beyond them. A spot that
 * optics have blurred does not. */
#define SPIKE 3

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
                            const float *first, const float *second, const float *third)
{
    const int64_t plane =
                      (int64_t)index[FRAME_AXIS] * a->items.count[PLANE_AXIS] + index[PLANE_AXIS],
                  band = plane * a->items.count[ROW_AXIS] + index[ROW_AXIS];
    GLOBAL vxm_summary *to =
        PART(vxm_summary, summaries) + band * a->is.axes[2].padded + index[GROUP_AXIS] * GROUP;
    EACH_IN_GROUP(i) {
        const vxm_summary summary = {{first[i], second[i], third[i], 0}};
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
        for (int k = 0; k < 4; k++)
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
 * be a photon. The sums are each region's contrast, and how far the two differ. */
ITEM_KERNEL(level_regions, vxm_correlating)
{
    uint32_t index[VXM_AXES], frame[VXM_AXES];
    split_number(item, a->items.count, index, GROUP_AXIS);
    split_number(a->first_frame + index[FRAME_AXIS], a->frames, frame, VXM_Z);
    frame[VXM_Z] += index[PLANE_AXIS];
    const int32_t top = (int32_t)index[ROW_AXIS] * VXM_SUMMED_ROWS,
                  end = LOWER(top + VXM_SUMMED_ROWS, a->is.axes[1].length),
                  x = (int32_t)index[GROUP_AXIS] * GROUP;
    GLOBAL const char *reference = operand0 + offset_of_index(&a->regions[REFERENCE], frame);
    GLOBAL const char *moving = in + offset_of_index(&a->regions[MOVING], frame);
    neighbourhood near[2] = {{{{{0}}}}};
    float sums[3][GROUP] = {{0}}, sides[2][GROUP], levels[2][GROUP];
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
                to[i] = sides[REFERENCE][i] * sides[MOVING][i] > 0 ? level : own;
                sums[which][i] += finite_size(near[which].at[1][2][i] - own) +
                                  finite_size(near[which].at[2][1][i] - own);
            }
        }
        EACH_IN_GROUP(i)
            sums[2][i] += finite_size(near[REFERENCE].at[1][1][i] - near[MOVING].at[1][1][i]);
    }
    store_summaries(scratch, a, index, sums[0], sums[1], sums[2]);
}

/* ---- The spectrum ---- */

/* Some rows of what a region shares with the other under the frame's whole shift, differenced and
 * windowed. Each is divided by its contrast, so that neither drowns in the other's rounding. If one
 * is flat, both are 0, and so is a difference that is not finite. */
INLINE void load_windowed(GLOBAL const char *table, GLOBAL char *scratch, const vxm_correlating *a,
                          const uint32_t *index, const int which, float values[][GROUP])
{
    const vxm_correlation_axis *axes = a->is.axes;
    int32_t z = (int32_t)index[PLANE_AXIS], y = (int32_t)index[ROW_AXIS] * VXM_ROWS_AT_ONCE,
            x = (int32_t)index[GROUP_AXIS] * GROUP, first[3], last[3];
    if (which == MOVING) {
        z = axes[0].length - 1 - z;
        y = axes[1].padded - 1 - y;
        x = axes[2].padded - GROUP - x;
    }
    UNROLL
    for (int w = 1; w < 3; w++) {
        const int32_t shift = STATE(index[FRAME_AXIS])->whole[w];
        first[w] = HIGHER(0, which == REFERENCE ? shift : -shift);
        last[w] = axes[w].length - axes[w].differenced - absolute(shift) - 1;
    }
    const vxm_summary contrasts = PART(vxm_summary, contrasts)[index[FRAME_AXIS]];
    const float scale = (float)(axes[0].length * axes[1].length * axes[2].length) /
                        (contrasts.sums[1 - which] > 0 ? contrasts.sums[which] : 0);
    const float along_y = (float)axes[1].differenced, along_x = (float)axes[2].differenced;
    const int32_t right = axes[2].differenced, below = axes[1].differenced * axes[2].padded;
    float tapers[GROUP];
    EACH_IN_GROUP(i)
        tapers[i] = TABLE_OF(float, 2, taper)[HIGHER(0, LOWER(x + i, last[2] - x - i))] * scale;
    UNROLL
    for (int row = 0; row < VXM_ROWS_AT_ONCE; row++, y += which == MOVING ? -1 : 1) {
        const float taper = TABLE_OF(float, 1, taper)[HIGHER(0, LOWER(y, last[1] - y))];
        const int32_t end = y >= 0 && y <= last[1] ? LOWER(GROUP, last[2] + 1 - x) : 0;
        GLOBAL const float *from =
            levelled_row(scratch, a, index[FRAME_AXIS], which, z, first[1] + y) + first[2] + x;
        float *own = values[row];
        EACH_IN_GROUP(i)
            own[i] = 0;
        EACH_WANTED(i, 0, end,
                    own[i] = (from[i] - along_x * from[i + right]) -
                             along_y * (from[i + below] - along_x * from[i + below + right]))
        EACH_IN_GROUP(i) {
            const float value = own[i] * tapers[i] * taper;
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
    float sums[3][GROUP] = {{0}}, re[GROUP], im[GROUP];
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
    store_summaries(scratch, a, index, sums[0], sums[1], sums[2]);
}

/* The shift along z that a plane of the products is for. */
INLINE int32_t lag_of(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame,
                      uint32_t plane)
{
    return STATE(frame)->whole[0] + (int32_t)plane - a->products.count[VXM_OF_PLANES] / 2;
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
    store_summaries(scratch, a, index, sums[0], sums[1], sums[2]);
}

/* As a frame is to itself. */
INLINE bool are_equal(GLOBAL char *scratch, const vxm_correlating *a, uint32_t frame)
{
    return !(PART(vxm_summary, contrasts)[frame].sums[2] > 0);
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
                most = HIGHER(0, 1 - a->is.chance) * LOWER(reference, moving) / a->is.floor_energy;
    const bool keeps_floor =
        STATE(index[FRAME_AXIS])->is_held || are_equal(scratch, a, index[FRAME_AXIS]);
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
    const vxm_frequency frequency = TABLE_OF(vxm_frequency, w, frequencies)[place];
    const uint32_t padded = (uint32_t)a->is.axes[w].padded,
                   turns = (uint32_t)(1 + state->whole[w]) + (state->whole[w] < 0 ? padded : 0);
    vxm_complex value = TABLE_OF(vxm_complex, w, circle)[frequency.number * turns % padded];
    value.re *= frequency.gain;
    value.im *= frequency.gain;
    return value;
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
