/* The blocks of `bin` that become one of their voxels. An item is a segment of the output. */
#include "kernel/items.h"
#include "steps/bin/bin_shared.h"

ITEM_KERNEL(pick_voxels, vxm_pick_arguments)
{
    uint32_t index[VXM_AXES];
    const int count = find_segment(&a->items, item, index);
    GLOBAL char *to = out + offset_of_index(&a->out, index);
    UNROLL
    for (int w = 0; w < 3; w++)
        index[VXM_Z + w] *= (uint32_t)a->factor[w];
    GLOBAL const char *first = in + offset_of_index(&a->in, index);
    const key flip = a->takes_lowest ? KEY_NAN : 0;
    WITH_VOXEL_TYPE(
        a->type, EACH_PLACE(i, count) {
            GLOBAL const char *block = first + i * (int64_t)sizeof(voxel) * a->factor[2];
            voxel best = *(GLOBAL const voxel *)block;
            key best_key = 0;
            for (int z = 0; z < a->width[0]; z++) {
                for (int y = 0; y < a->width[1]; y++) {
                    GLOBAL const voxel *row =
                        (GLOBAL const voxel *)(block + z * a->in.stride[VXM_Z] +
                                               y * a->in.stride[VXM_Y]);
                    for (int x = 0; x < a->width[2]; x++) {
                        const key ordered = KEY_OF_VOXEL(row[x], a->type, flip, -(real)0);
                        best = ordered > best_key ? row[x] : best;
                        best_key = HIGHER(ordered, best_key);
                    }
                }
            }
            ((GLOBAL voxel *)to)[i] = best;
        })
}
