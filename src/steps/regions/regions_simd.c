#include "kernel/simd.h"
#include "steps/regions/region_node.h"
#include "steps/regions/regions.cl"

VXM_GPU_MODULES(regions);

vxm_status VXM_SIMD(vxm_run_region_kernel)(const vxm_call *call, vxm_error *error)
{
    const vxm_item_kernel kernels[] = {
#if VXM_BITS == 32
        [VXM_FIND_HIGHEST] = ITEMS(find_highest),
        [VXM_MARK_DIGITS] = ITEMS(mark_digits),
        [VXM_TAKE_GEOMETRY] = ITEMS(take_geometry),
        [VXM_REPLACE_LABELS] = ITEMS(replace_labels),
        [VXM_APPEND_LABELS] = ITEMS(append_labels),
#endif
        [VXM_TAKE_INTENSITIES] = ITEMS(take_intensities),
        [VXM_COUNT_LABEL_DIGITS] = ITEMS(count_label_digits)
    };
    const vxm_region_table *own = call->node->table;
    const bool labels_are_operand = own->kernel >= VXM_TAKE_INTENSITIES;
    const vxm_view *labels = labels_are_operand ? &call->operand[0] : &call->in,
                   *image = labels_are_operand ? &call->in : &call->operand[0];
    vxm_region_arguments a = own->arguments;
    a.labels = labels->layout;
    a.image = image->layout;
    a.out = call->out[0].layout;
    a.state = call->state.layout.offset;
    a.flag += call->table_offset;
    a.first_rows += call->table_offset;
    a.keys += call->table_offset;
    a.extra += call->table_offset;
    memcpy(a.first, call->first, sizeof a.first);
    memcpy(a.count, call->in.count, sizeof a.count);
    vxm_launch launch = vxm_call_launch(call, OWN_MODULE(regions), NULL, &a, sizeof a);
    launch.buffers[VXM_IN_BUFFER] = labels->memory;
    launch.buffers[VXM_OPERAND_BUFFER] = image->memory;
    launch.buffers[VXM_SCRATCH_BUFFER] = call->table;
    if (call->node->op->kind == VXM_MAP)
        return vxm_run_segments(&call->site, &launch, kernels[own->kernel], a.count, 1, error);
    launch.buffers[VXM_OUT_BUFFER] = call->state.memory;
    int64_t blocks[VXM_AXES];
    memcpy(blocks, a.count, sizeof blocks);
    const bool on_host = call->site.device->runs_on_host;
    blocks[VXM_Y] = vxm_ceil_div(blocks[VXM_Y], on_host ? VXM_CPU_BLOCK_ROWS : VXM_GPU_BLOCK_ROWS);
    blocks[VXM_X] =
        vxm_ceil_div(blocks[VXM_X], on_host ? VXM_CPU_BLOCK_COLUMNS : VXM_GPU_BLOCK_COLUMNS);
    return vxm_run_items(&call->site, &launch, kernels[own->kernel], blocks,
                         (int64_t)ROWS * COLUMNS, error);
}
