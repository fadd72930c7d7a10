/* An item is a segment of a row. */
#include "kernel/items.h"
#include "steps/lookup/lookup_shared.h"

ITEM_KERNEL(look_up, vxm_lookup_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL const char *from = in + offset_of_index(&a->in, index);
    GLOBAL real *to = (GLOBAL real *)(out + offset_of_index(&a->out, index));
    /* A table has at most 2^24 rows, so a real holds every index. */
    WITH_VOXEL_TYPE(
        a->in_type, EACH_VOXEL(i, count) {
            const real value = (real)((GLOBAL const voxel *)from)[i];
            const int32_t row = value >= 0 && value < (real)a->row_count ? (int32_t)value : 0;
            to[i] = settle_nan((real)row == value ? ((GLOBAL const real *)(table + a->rows))[row]
                                                  : (real)NAN);
        })
}
