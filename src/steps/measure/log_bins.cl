#include "kernel/items.h"
#include "steps/measure/log_bins_shared.h"

/* Build only for: 64 bits. */

/* An item is a segment. */
ITEM_KERNEL(find_log_bins, vxm_log_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL const char *from = in + offset_of_index(&a->in, index);
    GLOBAL float *to = (GLOBAL float *)(out + offset_of_index(&a->out, index));
    EACH_PLACE(i, count) {
        double value;
        WITH_VOXEL_TYPE(a->type, value = (double)((GLOBAL const voxel *)from)[i])
        to[i] = vxm_log_bin_of((GLOBAL const vxm_log_bins *)(table + a->bins), value);
    }
}
