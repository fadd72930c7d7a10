/* All that sirt and cgls do between their projections, for one float of one cell. Every back end
 * runs these same functions, so the long sums have one order. */
#ifndef VXM_STEPS_ITERATIVE_UPDATES_H
#define VXM_STEPS_ITERATIVE_UPDATES_H

#include "kernel/scalar.h"
#include "steps/iterative/iterative_shared.h"

#define FLOATS(array) ((GLOBAL float *)(scratch + solver->arrays[array]))
#define DOUBLES(array) ((GLOBAL double *)(scratch + solver->arrays[array]))

INLINE float reciprocal_of_weights(float sum)
{
    return sum > 1e-6F ? 1 / sum : 0;
}

/* A slice that is solved exactly, such as a blank one, stays as it is. */
INLINE float ratio_or_zero(double above, double below)
{
    return below > 0 ? (float)(above / below) : 0;
}

INLINE double sum_of_squares(GLOBAL const float *values, int32_t count, int32_t step)
{
    double sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += (double)values[i * step] * (double)values[i * step];
    return sum;
}

INLINE double sum_of_rows(const vxm_solver *solver, GLOBAL char *scratch, int32_t count, int slice)
{
    double sum = 0;
    for (int32_t i = 0; i < count; i++)
        sum += DOUBLES(VXM_ROW_SUMS)[(int64_t)i * solver->cell + slice];
    return sum;
}

INLINE float measured(const vxm_solver *solver, GLOBAL const char *in, GLOBAL const char *table,
                      int32_t view, int32_t ray, int slice)
{
    if (slice >= solver->slices)
        return 0;
    const int32_t frame = ((GLOBAL const vxm_joseph_view *)(table + solver->views))[view].frame;
    in += solver->in + frame * solver->in_view + slice * solver->in_slice;
    return ((GLOBAL const float *)in)[ray];
}

/* `cell` is solver->cell, as a constant. The result is false for an input or an output that is
 * not finite. */
INLINE bool apply_update(const int update, const int cell, const vxm_solver *solver,
                         GLOBAL const char *in, GLOBAL char *out, GLOBAL const char *table,
                         GLOBAL char *scratch, int32_t row, int32_t column, int slice)
{
    const int64_t pixel = vxm_pixel_index(solver, row, column),
                  ray = (int64_t)row * solver->width + column;
    const int64_t at = pixel * cell + slice, in_ray = ray * cell + slice;
    const int64_t turned = vxm_pixel_index(solver, column, row) * cell + slice;
    float value = 0;
    switch (update) {
    case VXM_FILL_WITH_ONES:
        FLOATS(VXM_IMAGE)[at] = FLOATS(VXM_TURNED)[at] = 1;
        break;
    case VXM_FIND_RAY_SCALES:
        if (slice == 0)
            FLOATS(VXM_RAY_SCALES)[ray] = reciprocal_of_weights(FLOATS(VXM_RAYS)[in_ray]);
        FLOATS(VXM_RESIDUAL)[in_ray] = 1;
        break;
    case VXM_FIND_PIXEL_SCALES:
        if (slice == 0)
            FLOATS(VXM_PIXEL_SCALES)[pixel] = reciprocal_of_weights(FLOATS(VXM_GRADIENT)[at]);
        break;
    case VXM_CLEAR_SOLUTION: {
        /* Its rows and columns count the border too. */
        const int64_t first = at - vxm_pixel_index(solver, 0, 0) * cell;
        FLOATS(VXM_IMAGE)[first] = FLOATS(VXM_TURNED)[first] = 0;
        FLOATS(VXM_SOLUTION)[first] = 0;
        if (row == 0 && column == 0)
            DOUBLES(VXM_NORMS)[slice] = 0;
        break;
    }
    case VXM_SCALE_DATA:
        value = measured(solver, in, table, row, column, slice);
        FLOATS(VXM_RESIDUAL)[in_ray] = FLOATS(VXM_RAY_SCALES)[ray] * value;
        return is_finite(value);
    case VXM_SCALE_RESIDUAL:
        value = measured(solver, in, table, row, column, slice) - FLOATS(VXM_RAYS)[in_ray];
        FLOATS(VXM_RESIDUAL)[in_ray] = FLOATS(VXM_RAY_SCALES)[ray] * value;
        break;
    case VXM_CORRECT_SOLUTION:
        value = FLOATS(VXM_IMAGE)[at] + FLOATS(VXM_PIXEL_SCALES)[pixel] * FLOATS(VXM_GRADIENT)[at];
        FLOATS(VXM_IMAGE)
        [at] = FLOATS(VXM_TURNED)[turned] = value < solver->lowest ? solver->lowest : value;
        break;
    case VXM_LOAD_DATA:
        value = measured(solver, in, table, row, column, slice);
        FLOATS(VXM_RESIDUAL)[in_ray] = value;
        return is_finite(value);
    case VXM_SQUARE_GRADIENT:
        DOUBLES(VXM_ROW_SUMS)
        [(int64_t)row * cell + slice] =
            sum_of_squares(FLOATS(VXM_GRADIENT) + at, solver->size, cell);
        break;
    case VXM_FIND_TURN: {
        const double norm = sum_of_rows(solver, scratch, solver->size, slice);
        FLOATS(VXM_FACTORS)[slice] = ratio_or_zero(norm, DOUBLES(VXM_NORMS)[slice]);
        DOUBLES(VXM_NORMS)[slice] = norm;
        break;
    }
    case VXM_TURN_DIRECTION:
        value = FLOATS(VXM_GRADIENT)[at] + FLOATS(VXM_FACTORS)[slice] * FLOATS(VXM_IMAGE)[at];
        FLOATS(VXM_IMAGE)[at] = FLOATS(VXM_TURNED)[turned] = value;
        break;
    case VXM_SQUARE_RAYS:
        DOUBLES(VXM_ROW_SUMS)
        [(int64_t)row * cell + slice] =
            sum_of_squares(FLOATS(VXM_RAYS) + in_ray, solver->width, cell);
        break;
    case VXM_FIND_STEP:
        value = ratio_or_zero(DOUBLES(VXM_NORMS)[slice],
                              sum_of_rows(solver, scratch, solver->view_count, slice));
        FLOATS(VXM_FACTORS)[slice] = value;
        break;
    case VXM_STEP_SOLUTION:
        FLOATS(VXM_SOLUTION)[at] += FLOATS(VXM_FACTORS)[slice] * FLOATS(VXM_IMAGE)[at];
        break;
    case VXM_STEP_RESIDUAL:
        FLOATS(VXM_RESIDUAL)[in_ray] -= FLOATS(VXM_FACTORS)[slice] * FLOATS(VXM_RAYS)[in_ray];
        break;
    case VXM_STORE_SOLUTION:
        if (slice >= solver->slices)
            break;
        value = FLOATS(VXM_SOLUTION)[vxm_pixel_index(solver, solver->first_row + row,
                                                     solver->first_column + column) *
                                         cell +
                                     slice];
        out += solver->out + slice * solver->out_slice + row * solver->out_row;
        ((GLOBAL float *)out)[column] = value;
        return is_finite(value);
    }
    return true;
}

#endif
