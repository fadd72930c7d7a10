/* Counts that a map's kernels keep on the side, so that a figure takes no pass of its own. What two
 * tiles both compute, as they do in a later filter's halo, is counted twice, and what a resumed job
 * skips is not counted. So a tally suits a share, and not a total. */
#ifndef VXM_GRAPH_TALLY_H
#define VXM_GRAPH_TALLY_H

#include "graph/operator.h"

enum { VXM_MAX_TALLY_COUNT = 4 };

/* The node's table must end in `count` uint64 of 0, to which a GPU's kernels add. A CPU's kernels
 * call vxm_tally_add. A host function that needs node->tally finds the sums in its `data`. */
vxm_status vxm_add_tally(vxm_node *node, int count, vxm_error *error);

/* Where the counts start in the node's table. */
static inline int64_t vxm_tally_offset(const vxm_node *node)
{
    return node->table_bytes - node->tally_count * (int64_t)sizeof(uint64_t);
}

static inline void vxm_tally_add(const vxm_node *node, int which, uint64_t amount)
{
    __atomic_fetch_add((uint64_t *)node->tally->data + which, amount, __ATOMIC_RELAXED);
}

#endif
