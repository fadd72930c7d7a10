/* What the host and the kernels of sirt and cgls share.
 *
 * A few slices are solved at a time, in scratch memory. A cell holds one pixel or one ray of each
 * of them, so that an index and a weight serve them all. */
#ifndef VXM_STEPS_ITERATIVE_SHARED_H
#define VXM_STEPS_ITERATIVE_SHARED_H

#include "kernel/shared.h"

/* Distances are in fixed point. The projector and its transpose then find the very same weights,
 * wherever a tile starts. */
enum { VXM_JOSEPH_BITS = 23, VXM_JOSEPH_ONE = 1 << VXM_JOSEPH_BITS };

enum {
    VXM_JOSEPH_BORDER =
        8, /* the cells of zeros round an image, which spare the tests for its edge */
    VXM_JOSEPH_TILE = 32,  /* the side of a square that is back-projected at a time */
    VXM_JOSEPH_PATCH = 48, /* the most rays of one view that meet such a square, and a few more */
    VXM_GPU_CELL = 4
};

/* On a GPU, a block projects a warp of rays in each of VXM_BLOCK_VIEWS views. So many blocks in a
 * row take the same rays of neighbouring views, and find their pixels in the cache. */
enum { VXM_BLOCK_VIEWS = 8, VXM_NEIGHBOURING_BLOCKS = 16, VXM_TILE_THREADS = 128 };

/* Joseph's ray takes one sample in each row of the slice if it is steep, or else in each column.
 * Along that line, pixel (r, q) lies at origin + r * per_row + q * per_column - j * per_ray from
 * ray j, and so per_column or per_row is 1 or -1. The pixel's weight is per_ray * max(0, 1 -
 * |distance|). */
typedef struct vxm_joseph_view {
    int32_t per_row, per_column, per_ray;
    uint32_t reciprocal; /* 2^54 / per_ray, rounded up */
    int32_t frame;       /* of the input: the views are sorted by angle */
} vxm_joseph_view;

/* The arrays in scratch memory. */
enum {
    VXM_IMAGE,        /* what is projected: sirt's solution, or the direction of cgls */
    VXM_TURNED,       /* its transpose, for the rays that are not steep */
    VXM_RAYS,         /* its projection */
    VXM_RESIDUAL,     /* what is back-projected; in sirt, the same array as VXM_RAYS */
    VXM_GRADIENT,     /* the back-projection */
    VXM_SOLUTION,     /* in sirt, the same array as VXM_IMAGE */
    VXM_RAY_SCALES,   /* of sirt: a float for each ray, the reciprocal of the sum of its weights */
    VXM_PIXEL_SCALES, /* the same for each pixel */
    VXM_ROW_SUMS,     /* of cgls: the squares in each row or view, as a cell of doubles */
    VXM_NORMS,        /* of cgls: the squared norm of the gradient, as a cell of doubles */
    VXM_FACTORS,      /* of cgls: a cell, for the next update */
    VXM_SOLVER_ARRAYS
};

/* The updates of updates.h. */
// clang-format off
#define VXM_EACH_UPDATE(X)                                                                      \
    X(VXM_CLEAR_SOLUTION) X(VXM_STORE_SOLUTION)                                                 \
    /* of sirt */                                                                               \
    X(VXM_FILL_WITH_ONES) X(VXM_FIND_RAY_SCALES) X(VXM_FIND_PIXEL_SCALES)                       \
    X(VXM_SCALE_DATA) X(VXM_SCALE_RESIDUAL) X(VXM_CORRECT_SOLUTION)                             \
    /* of cgls */                                                                               \
    X(VXM_LOAD_DATA) X(VXM_SQUARE_GRADIENT) X(VXM_FIND_TURN) X(VXM_TURN_DIRECTION)              \
    X(VXM_SQUARE_RAYS) X(VXM_FIND_STEP) X(VXM_STEP_SOLUTION) X(VXM_STEP_RESIDUAL)
// clang-format on
#define VXM_LIST_UPDATE(name) name,
enum { VXM_EACH_UPDATE(VXM_LIST_UPDATE) };

/* Offsets and strides are in bytes. */
typedef struct vxm_solver {
    int64_t arrays[VXM_SOLVER_ARRAYS];
    int64_t flag, views; /* in the table */
    int64_t in, in_view, in_slice;
    int64_t out, out_slice, out_row;
    int64_t center;      /* in fixed point */
    int64_t first_block; /* of this launch, among all that a GPU kernel takes */
    int32_t view_count, width, size;
    int32_t cell, slices;            /* the floats in a cell, and how many of them are in use */
    int32_t first_row, first_column; /* of the part of the slices that is wanted */
    int32_t update, rows, columns;   /* an update, and the cells that it goes over */
    int32_t pairs_views;             /* see joseph_project */
    float lowest;
} vxm_solver;

INLINE int32_t vxm_image_pitch(const vxm_solver *solver)
{
    return solver->size + 2 * VXM_JOSEPH_BORDER;
}

/* In cells. */
INLINE int64_t vxm_pixel_index(const vxm_solver *solver, int32_t row, int32_t column)
{
    return (int64_t)(row + VXM_JOSEPH_BORDER) * vxm_image_pitch(solver) + column +
           VXM_JOSEPH_BORDER;
}

#endif
