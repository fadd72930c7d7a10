/* Parts of an image, and the part of its input that a node needs for one. */
#ifndef VXM_PLAN_REGION_H
#define VXM_PLAN_REGION_H

#include "graph/node.h"

typedef struct vxm_range {
    int64_t start, count;
} vxm_range;

/* Ascending ranges that do not touch. Only `wrap` makes more than one. A buffer holds them back to
 * back. */
typedef struct vxm_span {
    vxm_range ranges[VXM_MAX_SPAN_RANGES];
    int range_count;
} vxm_span;

typedef struct vxm_region {
    vxm_span along[VXM_AXES];
    vxm_range slab; /* of an ordered reduction's result: the indices or entries now taken in */
} vxm_region;

/* One range of each axis of a region. */
typedef struct vxm_subregion {
    int64_t range[VXM_AXES];  /* which */
    int64_t first[VXM_AXES];  /* in the whole image */
    int64_t packed[VXM_AXES]; /* in the region's buffer */
    int64_t count[VXM_AXES];
} vxm_subregion;

static inline vxm_span vxm_span_of(int64_t start, int64_t count)
{
    return (vxm_span){.ranges = {{start, count}}, .range_count = 1};
}

static inline bool vxm_is_empty(const vxm_region *region)
{
    return !region->along[0].range_count;
}

bool vxm_same_span(const vxm_span *a, const vxm_span *b);
/* Where the buffer holds an index that the span has. */
int64_t vxm_span_position(const vxm_span *span, int64_t index);
void vxm_region_counts(const vxm_region *region, int64_t *count);

vxm_subregion vxm_first_subregion(const vxm_region *region);
bool vxm_next_subregion(const vxm_region *region, vxm_subregion *part);
vxm_view vxm_view_of_subregion(vxm_view view, const vxm_subregion *part);

/* The inputs from the first to the last that these outputs need, before any border. */
vxm_range vxm_reached(const vxm_footprint *footprint, vxm_range out);
/* The inputs, on an axis of that length, that these outputs need. */
vxm_span vxm_needed(const vxm_footprint *footprint, int64_t length, const vxm_span *out);
/* The inputs, on an axis of that length, that a box of outputs needs. */
vxm_range vxm_affine_range(const vxm_affine_access *access, int64_t length, const int64_t *first,
                           const int64_t *count);
/* What a region of a node's result needs of its input. `in` must not be `out`. */
void vxm_needed_region(const vxm_node *node, const vxm_region *out, vxm_region *in);
/* What that region of a node's result needs of an operand. */
vxm_region vxm_operand_region(const vxm_operand *operand, const vxm_region *out);
/* Grows a region, which may be empty, to the box round it and `part`.
 * The first part keeps its separate ranges unless `as_box`. */
void vxm_add_to_region(vxm_region *region, const vxm_region *part, bool as_box);

#endif
