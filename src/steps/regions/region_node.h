/* The nodes that run a kernel of regions.cl. Their tables and states depend on the labels that
 * there are, so a host function sets each up just before its pass. */
#ifndef VXM_STEPS_REGION_NODE_H
#define VXM_STEPS_REGION_NODE_H

#include "steps/regions/regions_shared.h"
#include "steps/volumes.h"

/* The last two take an image, with the labels as their operand. The two before them are maps. */
typedef enum vxm_region_kernel {
    VXM_FIND_HIGHEST,
    VXM_MARK_DIGITS,
    VXM_TAKE_GEOMETRY,
    VXM_REPLACE_LABELS,
    VXM_APPEND_LABELS,
    VXM_TAKE_INTENSITIES,
    VXM_COUNT_LABEL_DIGITS
} vxm_region_kernel;

/* How a word of two workers' states is merged. A wide sum carries into the word after it. */
typedef enum vxm_merging {
    VXM_ADD_WORDS,
    VXM_ADD_WIDE,
    VXM_MAX_HALVES,
    VXM_MAX_WORDS,
    VXM_OR_WORDS
} vxm_merging;

/* The start of such a node's table. The arguments' offsets count from here. */
typedef struct vxm_region_table {
    int32_t flag;
    vxm_region_kernel kernel;
    vxm_region_arguments arguments;
    int64_t capacity;
    uint8_t mergings[VXM_SHAPE_WORDS + 1]; /* for each word of a row */
} vxm_region_table;

/* The row of each label of each volume. Dense labels have one for each number up to their highest,
 * and others are looked up among sorted keys. */
typedef struct vxm_region_index {
    vxm_value *labels;
    vxm_volume_axes volume;
    int64_t volume_count, volume_stride[VXM_AXES];
    vxm_value *ready;               /* once this is computed, the rest is set */
    uint32_t *highest, *first_rows; /* for each volume; the second has one more */
    uint32_t *keys;                 /* NULL if the labels are dense */
    int key_shift;                  /* the bits of a label that the keys lack so far */
} vxm_region_index;

static inline int64_t vxm_row_count(const vxm_region_index *index)
{
    return index->first_rows[index->volume_count];
}

static inline vxm_region_table *vxm_table_of(const vxm_node *node)
{
    return node->table;
}

/* Adds the node, which waits for `after` unless that is NULL. Its strides are those of the labels.
 */
vxm_status vxm_add_region_node(vxm_value *input, vxm_region_kernel kernel,
                               const vxm_region_index *index, vxm_value *after, vxm_node **node,
                               vxm_error *error);
/* Copies the index into the node's table, and gives that room for `extra_bytes` at vxm_extra_of. If
 * `spare` is not NULL, it takes over the table's memory from that node, which has run. */
vxm_status vxm_give_index(vxm_node *node, const vxm_region_index *index, int64_t extra_bytes,
                          vxm_node *spare, vxm_error *error);
void *vxm_extra_of(const vxm_node *node);
/* Sizes a reduction's state for that many rows. */
void vxm_give_rows(vxm_node *node, int64_t rows);
/* Adds a host function of these values, of which any may be NULL. */
vxm_status vxm_add_region_function(const vxm_operator *op, vxm_value *one, vxm_value *other,
                                   void *table, vxm_value **result, vxm_error *error);

VXM_SIMD_VERSIONS(vxm_kernel, vxm_run_region_kernel);

#endif
