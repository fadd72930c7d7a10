#include "steps/crop/gather.h"

static vxm_status copy_channels(const vxm_call *call, vxm_error *error)
{
    const int64_t *channels = (const int64_t *)call->node->table + call->first[VXM_C];
    for (int64_t c = 0; c < call->out[0].count[VXM_C]; c++) {
        vxm_view in = call->in, out = call->out[0];
        vxm_view_narrow(&in, VXM_C, channels[c], 1);
        vxm_view_narrow(&out, VXM_C, c, 1);
        VXM_TRY(vxm_copy_view(&call->site, &out, &in, error));
    }
    return VXM_OK;
}

vxm_status vxm_gather_channels(vxm_value **image, const int64_t *channels, int count,
                               vxm_error *error)
{
    static const vxm_operator gathering = {.run = {copy_channels, copy_channels}};
    const vxm_grid grid = vxm_grid_of(*image, vxm_source_axis(*image, VXM_C));
    vxm_node *node;
    VXM_TRY(vxm_add_node(&gathering, image, &node, error));
    node->footprint[VXM_C] = vxm_whole_axis(node->in.shape[VXM_C]);
    node->out.shape[VXM_C] = count;
    /* The channels' indices in the input, and then in the source. Only the host reads them. */
    int64_t *table = node->table =
        vxm_graph_allocate(node->graph, (int64_t)sizeof *table * 2 * count);
    if (!table)
        return VXM_FAIL_MEMORY(error);
    for (int c = 0; c < count; c++) {
        table[c] = channels[c];
        /* Channels that were broadcast have no place of their own in the source. */
        table[count + c] = grid.dropped ? 0 : (int64_t)vxm_grid_index(&grid, channels[c]);
    }
    node->source_channels = grid.dropped ? NULL : table + count;
    return VXM_OK;
}
