#include "kernel/gpu.h"
#include "steps/bin/bin_shared.h"

/* Build only for: 64 bits. */

KERNEL(bin, VXM_BLOCK_THREADS, const vxm_bin_arguments a)
{
    uint32_t index[VXM_AXES];
    if (!unflatten(GRID_THREAD, a.count, index))
        return;
    GLOBAL char *to = out + offset_at(&a.out, index);
    EACH(w, 3)
        index[VXM_Z + w] *= a.factor[w];
    GLOBAL const char *block = in + offset_at(&a.in, index);
    double sum = 0;
    for (int x = 0; x < a.factor[2]; x++) {
        double column = 0;
        for (int z = 0; z < a.factor[0]; z++) {
            GLOBAL const char *top = block + x * a.in.stride[VXM_X] + z * a.in.stride[VXM_Z];
            WITH_VOXEL_TYPE(a.in_type, for (int y = 0; y < a.factor[1]; y++) column +=
                                       (double)VOXEL_AT(top + y * a.in.stride[VXM_Y]))
        }
        sum += column;
    }
    store_value(to, a.out_type, sum / a.divisor);
}
