/* Finding the labels that there are, and gathering the geometry of each. */
#ifndef VXM_STEPS_REGIONS_INDEX_H
#define VXM_STEPS_REGIONS_INDEX_H

#include "steps/regions/region_node.h"

/* The labels are uint32. Unless it `finds_rows`, the index gets just each volume's highest label.
 */
vxm_status vxm_add_region_index(vxm_value *labels, const vxm_volume_axes *volume, bool finds_rows,
                                vxm_region_index **made, vxm_error *error);

static inline uint32_t vxm_label_of_row(const uint32_t *keys, const uint32_t *first_rows,
                                        int64_t volume, uint32_t row)
{
    return keys ? keys[row] : row - first_rows[volume] + 1;
}

/* `*state` has a row of VXM_INDEX_PRODUCTS words for each of the index's, or `with_shape` of
 * VXM_SHAPE_WORDS. */
vxm_status vxm_add_geometry(const vxm_region_index *index, bool with_shape, vxm_value **state,
                            vxm_error *error);

/* Which of a row's three sums and bounds are along this axis of the volume. */
static inline int vxm_geometry_slot(int axis)
{
    return axis < VXM_Y ? 0 : axis - VXM_Z;
}

static inline int64_t vxm_first_index(const uint64_t *row, int axis)
{
    return (uint32_t)~row[VXM_BOUNDS + vxm_geometry_slot(axis)];
}

static inline int64_t vxm_end_index(const uint64_t *row, int axis)
{
    return (int64_t)(row[VXM_BOUNDS + vxm_geometry_slot(axis)] >> 32);
}

/* Whether the label has a voxel at either end of one of the axes that `faces` has a bit for. */
static inline bool vxm_touches_faces(const uint64_t *row, const vxm_volume_axes *volume,
                                     const int64_t *shape, unsigned faces)
{
    bool touches = false;
    for (const int *axis = volume->axes; axis < volume->axes + volume->count; axis++)
        touches |= faces >> *axis & 1 &&
                   (!vxm_first_index(row, *axis) || vxm_end_index(row, *axis) == shape[*axis]);
    return touches;
}

#endif
