#include "graph/tally.h"

#include <stdlib.h>

#include "graph/graph.h"

vxm_status vxm_add_tally(vxm_node *node, int count, vxm_error *error)
{
    VXM_TRY(vxm_add_flag(node, error));
    node->tally_count = count;
    node->flag->bytes = count * (int64_t)sizeof(uint64_t);
    node->flag->data = calloc(1, (size_t)node->flag->bytes);
    return node->flag->data ? VXM_OK : VXM_FAIL_MEMORY(error);
}
