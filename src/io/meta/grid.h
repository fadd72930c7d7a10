/* Where the voxels of a result lie in its source. */
#ifndef VXM_IO_META_GRID_H
#define VXM_IO_META_GRID_H

#include <stdbool.h>
#include <stdint.h>

/* Along one axis, the middle of voxel i of a result lies at index first + i * step of its source.
 */
typedef struct vxm_grid {
    double first, step;
    int64_t count;
    bool blends; /* a voxel is made of several of the source's */
    bool dropped;
    /* After `crop c=2,0,1`, that index is one into this list of the source's indices. */
    const int64_t *picks;
} vxm_grid;

/* The index in the source of the middle of voxel i. */
static inline double vxm_grid_index(const vxm_grid *grid, int64_t i)
{
    const double index = grid->first + (double)i * grid->step;
    return grid->picks ? (double)grid->picks[(int64_t)index] : index;
}

/* Whether every voxel lies within a source of that length, as those of a broadcast axis may not. */
static inline bool vxm_grid_is_within(const vxm_grid *grid, int64_t length)
{
    const double first = vxm_grid_index(grid, 0), last = vxm_grid_index(grid, grid->count - 1);
    return first >= 0 && last >= 0 && first <= (double)(length - 1) && last <= (double)(length - 1);
}

#endif
