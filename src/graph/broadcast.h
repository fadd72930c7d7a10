/* The node that repeats an image along axes of length 1. */
#ifndef VXM_GRAPH_BROADCAST_H
#define VXM_GRAPH_BROADCAST_H

#include "graph/graph.h"

/* Such a node's table is the vxm_value whose axes it repeats its input over. */
extern const vxm_operator vxm_broadcast_operator;

#endif
