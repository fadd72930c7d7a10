/* The watershed as three fixed points, each unique, so that tiles may be visited in any order until
 * nothing changes:
 *
 * 1. A voxel's level is the lowest, over the paths from a seed, of the highest relief on the path.
 * 2. Its steps are the distance within its plateau of the level from where the water enters it.
 * 3. Its label is the lowest among the neighbours of the least level and steps.
 *
 * Each is kept so that better is higher and 0 is unreached. A stage first gives each voxel a rule:
 * its relief in the first, and then a bit for each neighbour that it takes from. With a rule of 0
 * its value is fixed. Then tiles are relaxed, and wake their neighbours if a face has changed.
 *
 * Only the voxels in the mask have values. Rows are packed into words of 32 bits, and each voxel
 * with a bit has an entry, in raster order.
 *
 * A slab takes all three stages afresh from its neighbours' faces. That ends in the same values:
 * level and steps together only get worse along a path, as lengths do, and labels follow them. */
#ifndef VXM_STEPS_WATERSHED_SHARED_H
#define VXM_STEPS_WATERSHED_SHARED_H

#include "kernel/shared.h"

enum { VXM_LEVELS, VXM_STEPS, VXM_BASINS, VXM_FLOOD_STAGES };
enum { VXM_MOST_NEIGHBOURS = 26 };
/* A GPU's tile has 32 columns, and 8 x 8 rows or, in a frame, 64. */
enum { VXM_TILE_COLUMN = 8, VXM_TILE_CELLS = 10 * 10 * 34 };

/* Offsets in the scratch buffer. */
typedef struct vxm_flood_places {
    int64_t bits, first_entries, totals; /* for each word and one more; of the prefix sums */
    int64_t values[VXM_FLOOD_STAGES], rules;
    /* A tile is relaxed in the rounds up to its stamp. The highest of those is noted. */
    int64_t stamps, highest_stamp;
    int64_t threads; /* where the CPU's have their tiles */
} vxm_flood_places;

typedef struct vxm_flood_arguments {
    vxm_items items;
    vxm_flood_places places;
    vxm_layout relief, seeds, mask, out;
    vxm_layout words; /* of the rows that are packed or painted, counted in words */
    int32_t shape[3], tile_bits[3], tiles[3], halo[3], cells[3];
    /* For each neighbour: how far on its row lies in words, its column in voxels, and it among a
     * tile's cells; and the sides that it lies beyond, as bit 2w for before and 2w + 1 for after
     * along axis w. */
    int32_t in_words[VXM_MOST_NEIGHBOURS], in_row[VXM_MOST_NEIGHBOURS];
    int32_t in_tile[VXM_MOST_NEIGHBOURS], sides[VXM_MOST_NEIGHBOURS];
    int32_t row_words, first_column; /* of those that are painted */
    int32_t neighbours, stage, round, type, inverts, has_mask, is_flat;
    int32_t first_free, end_free; /* along the first axis; beyond these, faces give the values */
} vxm_flood_arguments;

#endif
