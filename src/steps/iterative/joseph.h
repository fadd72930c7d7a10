/* The geometry of Joseph's projector and its transpose, for every back end. Both sum their terms in
 * the order of the lines or the views, the lower of two neighbours first. */
#ifndef VXM_STEPS_ITERATIVE_JOSEPH_H
#define VXM_STEPS_ITERATIVE_JOSEPH_H

#include "steps/iterative/iterative_shared.h"

/* Exact below 2. */
INLINE float from_fixed(int32_t fixed)
{
    return (float)fixed * (1.0F / VXM_JOSEPH_ONE);
}

/* The distance of a pixel from ray 0. */
INLINE int64_t distance_of(const vxm_solver *solver, const vxm_joseph_view *view, int32_t row,
                           int32_t column)
{
    const int64_t last = solver->size - 1;
    return (solver->center * view->per_ray >> VXM_JOSEPH_BITS) +
           (((2 * row - last) * view->per_row + (2 * column - last) * view->per_column) >> 1);
}

/* Ray j crosses line k at start + k * per_line + j * per_ray. */
typedef struct crossing {
    int64_t start;
    int32_t per_line, per_ray;
    int32_t array; /* the one whose rows are those lines */
} crossing;

INLINE crossing crossing_of(const vxm_solver *solver, const vxm_joseph_view *view)
{
    const bool is_steep = view->per_column == VXM_JOSEPH_ONE || view->per_column == -VXM_JOSEPH_ONE;
    const int32_t sign = (is_steep ? view->per_column : view->per_row) > 0 ? 1 : -1;
    crossing found;
    found.start = -sign * distance_of(solver, view, 0, 0);
    found.per_line = -sign * (is_steep ? view->per_row : view->per_column);
    found.per_ray = sign * view->per_ray;
    found.array = is_steep ? VXM_IMAGE : VXM_TURNED;
    return found;
}

/* The last ray at or before all pixels of the tile that starts at (row, column), and the distance
 * of that first pixel from it. */
INLINE int32_t first_ray_of_tile(const vxm_solver *solver, const vxm_joseph_view *view, int32_t row,
                                 int32_t column, int32_t *distance)
{
    const int64_t least =
        distance_of(solver, view, view->per_row < 0 ? row + VXM_JOSEPH_TILE - 1 : row,
                    view->per_column < 0 ? column + VXM_JOSEPH_TILE - 1 : column);
    const int64_t ray = (least < 0 ? least - view->per_ray + 1 : least) / view->per_ray;
    *distance = (int32_t)(distance_of(solver, view, row, column) - ray * view->per_ray);
    return (int32_t)ray;
}

/* The ray at or before a pixel at that distance, from 0 to 2^30, and the shares that it and the
 * next have in the pixel. Multiplying by the reciprocal divides exactly in that range. */
INLINE int32_t find_rays(int32_t distance, int32_t per_ray, uint32_t reciprocal, float *lower,
                         float *upper)
{
    const int32_t ray =
        (int32_t)((uint32_t)((uint64_t)(uint32_t)distance * reciprocal >> 32) >> 22);
    const float past = from_fixed(distance - ray * per_ray);
    const float before = 1 - past, after = past - from_fixed(per_ray - VXM_JOSEPH_ONE);
    *lower = before > 0 ? before : 0;
    *upper = after > 0 ? after : 0;
    return ray;
}

#endif
