/* Back-projection. Positions on the detector are fixed-point numbers, so that every back end gets
 * the same weights exactly, in whatever order it steps through the pixels. Those of a tile's pixels
 * are counted from its middle one's, and tiles lie at multiples of their size in the whole slice.
 */
#ifndef VXM_STEPS_RECONSTRUCT_DIRECT_SHARED_H
#define VXM_STEPS_RECONSTRUCT_DIRECT_SHARED_H

#include "steps/reconstruct/batch_shared.h"

enum {
    VXM_DIRECT_TILE = 32,
    /* The samples of a view that a tile can reach, along its diagonal. */
    VXM_DIRECT_SPAN = 48,
    VXM_POSITION_BITS = 22,
    VXM_POSITION_ONE = 1 << VXM_POSITION_BITS,
    VXM_FINE_BITS = 30
};

/* A view's cosine and sine, with VXM_FINE_BITS and with VXM_POSITION_BITS after the point. */
typedef struct __attribute__((aligned(16))) vxm_ray {
    int32_t fine_cos, fine_sin, cos, sin;
} vxm_ray;

typedef struct vxm_direct_arguments {
    vxm_slice_box box;
    int64_t rays; /* their offset in the table buffer */
    /* In the scratch buffer: for each slice, for each view, `kept_count` filtered samples. */
    int64_t filtered;
    int64_t center; /* among those, with VXM_FINE_BITS + 1 bits after the point */
    int32_t size, view_count, kept_count;
    int32_t tile_rows, tile_columns; /* that the box touches */
    uint32_t first_block;
} vxm_direct_arguments;

typedef struct vxm_tile_span {
    int32_t first;  /* the first sample that the tile can reach */
    int32_t corner; /* the position of its first pixel, from that sample */
} vxm_tile_span;

/* For the tile whose first pixel is at that row and column. */
INLINE vxm_tile_span vxm_span_of_tile(const vxm_direct_arguments *a, vxm_ray ray, int row,
                                      int column)
{
    const int middle_pixel = VXM_DIRECT_TILE / 2, dropped = VXM_FINE_BITS + 1 - VXM_POSITION_BITS;
    /* A little more than the distance from there to a corner. */
    const int reach = 227 * (VXM_POSITION_ONE / 10);
    const int twice_x = 2 * (column + middle_pixel) - (a->size - 1),
              twice_y = a->size - 1 - 2 * (row + middle_pixel);
    const int64_t middle = (a->center + (int64_t)twice_x * ray.fine_cos +
                            (int64_t)twice_y * ray.fine_sin + (1 << (dropped - 1))) >>
                           dropped;
    vxm_tile_span span;
    span.first = (int32_t)((middle - reach) >> VXM_POSITION_BITS);
    span.corner = (int32_t)((middle - reach) & (VXM_POSITION_ONE - 1)) + reach +
                  middle_pixel * (ray.sin - ray.cos);
    return span;
}

#endif
