/* The watershed as three fixed points, each unique, so that tiles and slabs may be visited in any
 * order until nothing changes:
 *
 * 1. A voxel's level is the lowest, over the paths from a seed, of the highest relief on the path.
 * 2. Its steps are the distance within its plateau of the level from where the water enters it.
 * 3. Its label is the lowest among the neighbours of the least level and steps.
 *
 * Each is kept so that better is higher and 0 is unreached. A stage first gives each voxel a rule:
 * its relief in the first, and then a bit for each neighbour that it takes from. With a rule of 0
 * its value is fixed. Then tiles are relaxed, and wake their neighbours if a face has changed. */
#ifndef VXM_STEPS_WATERSHED_SHARED_H
#define VXM_STEPS_WATERSHED_SHARED_H

#include "kernel/shared.h"

enum { VXM_LEVELS, VXM_STEPS, VXM_BASINS, VXM_FLOOD_STAGES };
enum { VXM_MOST_NEIGHBOURS = 26 };
/* A GPU's tile has 32 columns, and 8 x 8 rows or, in a frame, 64. */
enum { VXM_TILE_COLUMN = 8, VXM_TILE_CELLS = 10 * 10 * 34 };

typedef struct vxm_flood_arguments {
    vxm_items items;
    vxm_layout relief, seeds, mask;
    int64_t planes[VXM_FLOOD_STAGES]; /* offsets of dense arrays in the output's buffer */
    /* In the scratch buffer. A tile is relaxed in the rounds up to its stamp. The notes are the
     * highest stamp, and VXM_CHANGED_FIRST and VXM_CHANGED_LAST. */
    int64_t rules, stamps, notes;
    int32_t shape[3], tile_bits[3], tiles[3], halo[3], cells[3];
    /* For each neighbour: how far on it lies in a plane and among a tile's cells, and the sides
     * that it lies beyond, as bit 2w for before and 2w + 1 for after along axis w. */
    int32_t in_plane[VXM_MOST_NEIGHBOURS], in_tile[VXM_MOST_NEIGHBOURS], sides[VXM_MOST_NEIGHBOURS];
    int32_t neighbours, stage, round, type, inverts, has_mask;
    int32_t is_flat, is_slab, has_before, has_after;
    int32_t slab_axis; /* 0 or 1 */
} vxm_flood_arguments;

#endif
