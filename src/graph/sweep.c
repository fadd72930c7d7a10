#include "graph/sweep.h"

static void add_buffer(vxm_slab_bytes *bytes, int64_t size)
{
    bytes->total = vxm_size_add(bytes->total, size);
    bytes->largest = vxm_max(bytes->largest, size);
}

vxm_slab_bytes vxm_measure_slab(const vxm_node *node, const int64_t *count, int plane_count,
                                int thread_count)
{
    const int64_t voxels = vxm_round_up(vxm_product(count, VXM_AXES), 8);
    if (voxels > VXM_MAX_VIEW_VOXELS)
        return (vxm_slab_bytes){.total = INT64_MAX, .largest = INT64_MAX};
    vxm_slab_bytes bytes = {.planes = node->sweeps->face_bytes,
                            .scratch = node->op->scratch_bytes(
                                node, count, plane_count > 1 ? NULL : count, thread_count)};
    for (int i = 0; i <= node->operand_count; i++) {
        const vxm_value *input = i ? node->operands[i - 1].value : node->input;
        bytes.inputs[i] = voxels * vxm_item_bytes(input->image->type);
        add_buffer(&bytes, bytes.inputs[i]);
    }
    for (int p = 0; p < plane_count; p++)
        bytes.planes += voxels * vxm_item_bytes(node->sweeps->plane_types[p]);
    add_buffer(&bytes, bytes.planes);
    add_buffer(&bytes, bytes.scratch);
    return bytes;
}
