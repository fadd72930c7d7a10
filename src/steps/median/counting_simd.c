/* The median of any window on the CPU. It keeps a count of each value in the window as that slides,
 * and moves the median a little at each step. */
#include "steps/median/codes.h"

enum { COARSE = VXM_COARSE_CODES };

typedef struct tally {
    uint32_t *fine, *coarse;
    uint32_t middle, below; /* how many of the window's codes are below the one called middle */
} tally;

/* The codes of the window at one position along the direction in which it slides. */
typedef struct face {
    int64_t depth, frame_step, count, step;
} face;

INLINE void count_face(tally *counts, const uint32_t *codes, const face shape,
                       const uint32_t change)
{
    uint32_t *restrict fine = counts->fine, *restrict coarse = counts->coarse, below = 0;
    const uint32_t middle = counts->middle;
    for (int64_t z = 0; z < shape.depth; z++, codes += shape.frame_step) {
        EACH(i, shape.count) {
            const uint32_t code = codes[i * shape.step];
            fine[code] += change;
            coarse[code / COARSE] += change;
            below += code < middle;
        }
    }
    counts->below += change * below;
}

INLINE void find_middle(tally *counts, uint32_t rank)
{
    uint32_t middle = counts->middle, below = counts->below;
    while (below > rank) {
        if (middle % COARSE == 0 && below - counts->coarse[middle / COARSE - 1] > rank)
            below -= counts->coarse[(middle -= COARSE) / COARSE];
        else
            below -= counts->fine[--middle];
    }
    while (below + counts->fine[middle] <= rank) {
        if (middle % COARSE == 0 && below + counts->coarse[middle / COARSE] <= rank) {
            below += counts->coarse[middle / COARSE];
            middle += COARSE;
        } else {
            below += counts->fine[middle++];
        }
    }
    counts->middle = middle;
    counts->below = below;
}

static void filter_block(const vxm_filter_block *block)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const vxm_median_scratch *layout = block->user;
    const int32_t *size = median.size;
    const int64_t count[] = {size[0], block->height + size[1] - 1, block->width + size[2] - 1};
    const int64_t steps[] = {count[1] * count[2], count[2], 1},
                  outputs[] = {1, block->height, block->width};
    uint32_t *codes = (uint32_t *)block->memory;
    tally counts = {codes + layout->padded, codes + layout->padded + layout->codes, 0, 0};
    entry *entries = (entry *)(counts.coarse + layout->codes / COARSE);
    memset(counts.fine, 0, (size_t)((char *)entries - (char *)counts.fine));
    const entry *keys = encode(block, codes, count, layout->ranks ? entries : NULL);

    /* Sliding along the window's longer side changes the fewest voxels. */
    const int along = size[2] > size[1] || (size[2] == size[1] && block->height < size[1]) ? 2 : 1,
              across = 3 - along;
    const face shape = {size[0], steps[0], size[across], steps[across]};
    const int64_t *out_stride = block->call->out[0].layout.stride + VXM_Z;
    const int64_t centre = size[0] / 2 * steps[0] + size[1] / 2 * steps[1] + size[2] / 2;
    const uint32_t rank = (uint32_t)(size[0] * size[1] * size[2] / 2);
    for (int64_t line = 0; line < outputs[across] && !vxm_block_cancelled(block); line++) {
        const uint32_t *start = codes + line * steps[across];
        for (int64_t i = 1 - size[along]; i < count[along]; i++) {
            if (i < outputs[along])
                count_face(&counts, start + (i + size[along] - 1) * steps[along], shape, 1);
            if (i >= 0 && i < outputs[along]) {
                find_middle(&counts, rank);
                store_code(block->out + line * out_stride[across] + i * out_stride[along], keys,
                           start[i * steps[along] + centre], counts.middle, &median);
            }
            if (i >= 0)
                count_face(&counts, start + i * steps[along], shape, UINT32_MAX);
        }
    }
}

vxm_status VXM_SIMD(vxm_median_by_counting)(const vxm_call *call, vxm_error *error)
{
    const vxm_median_scratch layout =
        vxm_median_lay_out_scratch(call->node->table, call->out[0].count);
    return vxm_filter_blocks(call, layout.height, layout.width, layout.bytes, filter_block, &layout,
                             error);
}
