/* Where a view sees a column of voxels, for every back end. Each adds the views in their order. */
#ifndef VXM_STEPS_FDK_CONE_H
#define VXM_STEPS_FDK_CONE_H

#include "kernel/scalar.h"
#include "steps/fdk/fdk_shared.h"

#ifdef VXM_ON_GPU
#define CONE_FMA fma
#else
#include "kernel/simd.h"
#define CONE_FMA multiply_add
#endif

/* Slice k of the box falls on the detector at `column` and at row + k * step. */
typedef struct shadow {
    int64_t row;
    int32_t step;
    float column, weight;
} shadow;

INLINE shadow shadow_of(const vxm_cone_arguments *cone, vxm_cone_view view, int32_t row,
                        int32_t column)
{
    const float x = cone->left + (float)column, y = cone->top - (float)row;
    const float depth = CONE_FMA(y, view.cosine, -x * view.sine);
    float gain = cone->source_distance / (cone->source_distance + depth);
    gain = gain > cone->least_gain ? gain : cone->least_gain;
    gain = gain < cone->most_gain ? gain : cone->most_gain;
    shadow found;
    found.column = CONE_FMA(gain, CONE_FMA(x, view.cosine, y * view.sine), cone->center);
    /* A full circle sees each line twice. */
    found.weight = 0.5F * gain * gain;
    found.step = (int32_t)(gain * VXM_ONE_ROW);
    const int32_t whole = (int32_t)(cone->central_row >> VXM_ROW_BITS),
                  part = (int32_t)(cone->central_row & (VXM_ONE_ROW - 1));
    found.row = cone->central_row + (int64_t)found.step * (cone->first_slice - whole) -
                ((int64_t)found.step * part >> VXM_ROW_BITS);
    return found;
}

INLINE int64_t last_row_of(const vxm_cone_arguments *cone)
{
    return (int64_t)(cone->height - 1) << VXM_ROW_BITS;
}

/* Whether any of that many slices may fall on the detector. */
INLINE bool meets_detector(const vxm_cone_arguments *cone, const shadow *at, int32_t slices)
{
    return at->column >= 0 && at->column <= (float)(cone->width - 1) &&
           at->row <= last_row_of(cone) && at->row + (int64_t)at->step * (slices - 1) >= 0;
}

/* The column at or before the shadow, and the weights of that one and the next. */
INLINE int32_t weigh_columns(const shadow *at, float *weights)
{
    const int32_t column = (int32_t)at->column;
    weights[1] = at->weight * (at->column - (float)column);
    weights[0] = at->weight - weights[1];
    return column;
}

/* The fraction of a row. It has as many bits as a float's significand, and so needs no conversion.
 */
INLINE float past_row(uint32_t row)
{
    real_bits from_one;
    from_one.value = 1;
    from_one.bits |= row & (VXM_ONE_ROW - 1);
    return from_one.value - 1;
}

/* Adds one column's share of a sample that lies `past` of the way from one row to the next. */
INLINE float add_between(float sum, float weight, float past, float first, float rise)
{
    return CONE_FMA(weight, CONE_FMA(past, rise, first), sum);
}

#endif
