#include "graph/tally.h"

#include <stdlib.h>

#include "graph/graph.h"

vxm_status vxm_add_tally(vxm_node *node, int count, vxm_error *error)
{
    VXM_TRY(vxm_add_side_value(node, &node->tally, error));
    node->tally_count = count;
    node->tally->bytes = count * (int64_t)sizeof(uint64_t);
    node->tally->data = calloc(1, (size_t)node->tally->bytes);
    return node->tally->data ? VXM_OK : VXM_FAIL_MEMORY(error);
}
