#include "kernel/rows.h"
#include "steps/blocks.h"
#include "steps/fill_nan/fill_nan.h"

static void fill_block(const vxm_filter_block *block)
{
    const vxm_call *call = block->call;
    const char *frame = block->volume + block->frames[0] * call->in.layout.stride[VXM_Z];
    EACH(y, block->height) {
        const real *restrict from =
            (const real *)vxm_block_row(block, 0, y + 1) + block->columns[1];
        real *restrict to = (real *)(block->out + y * call->out[0].layout.stride[VXM_Y]);
        key wanting = 0;
        EACH(x, block->width) {
            to[x] = from[x];
            wanting |= !is_finite(from[x]);
        }
        for (int64_t x = 0; wanting && x < block->width; x++)
            if (!is_finite(from[x]))
                to[x] = median_of_finite(frame, call->in.layout.stride[VXM_Y], block->rows + y,
                                         block->columns + x);
    }
}

vxm_status VXM_SIMD(vxm_fill_with_medians)(const vxm_call *call, vxm_error *error)
{
    return vxm_filter_blocks(call, 64, 2 * STRETCH, 0, fill_block, NULL, error);
}
