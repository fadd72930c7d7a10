/* The metadata of a value, which follows from its source and the nodes in between. A value's source
 * is the one that is reached through each node's first input. */
#ifndef VXM_GRAPH_LINEAGE_H
#define VXM_GRAPH_LINEAGE_H

#include "graph/graph.h"

const vxm_value *vxm_source_of(const vxm_value *value);
const vxm_source_facts *vxm_facts_of(const vxm_value *value);
/* What the value was cut from: the last ancestor that has a space of its own, or its source. */
const vxm_value *vxm_whole_of(const vxm_value *value);
/* Which of its source's six axes has become this one. */
int vxm_source_axis(const vxm_value *value, int axis);
/* Where the value's voxels lie in its source, along one of the source's six axes. */
vxm_grid vxm_grid_of(const vxm_value *value, int source_axis);
/* VXM_IS_MASK and the like: as the value's node or source says, or else as it inherits them. */
unsigned vxm_meaning_of(const vxm_value *value);
/* Clear it after a failure too. */
vxm_status vxm_metadata_of(const vxm_value *value, vxm_metadata *metadata, vxm_error *error);

#endif
