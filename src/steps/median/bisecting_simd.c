/* The median of middling windows on the CPU. For a vector of outputs in each of a few rows, it
 * halves a range of codes by counting the window's voxels below its middle. */
#include "steps/median/codes.h"

enum { ROWS = VXM_BISECTED_ROWS, SHORTS = VECTOR_BYTES / 2, SIGN = 0x8000 };

/* Codes with their top bit flipped, since not every CPU compares unsigned numbers. */
typedef struct windows {
    const int16_t *corner;
    int64_t frame_step, row_step;
    const int32_t *size;
} windows;

INLINE short_vector load_codes(const int16_t *from)
{
    return (short_vector)load_bits((const char *)from);
}

/* For a row that the windows of outputs `first` to `last` hold. */
INLINE void count_row(short_vector *counts, const short_vector *limits, const int16_t *row,
                      int width, const int first, const int last)
{
    for (int x = 0; x < width; x++) {
        const short_vector codes = load_codes(row + x);
        UNROLL
        for (int o = first; o <= last; o++)
            counts[o] = count_below(counts[o], codes, limits[o]);
    }
}

INLINE void count_windows(short_vector *counts, const short_vector *limits, const windows *of)
{
    for (int z = 0; z < of->size[0]; z++) {
        const int16_t *row = of->corner + z * of->frame_step;
        UNROLL
        for (int last = 0; last < ROWS - 1; last++, row += of->row_step)
            count_row(counts, limits, row, of->size[2], 0, last);
        for (int y = ROWS - 1; y < of->size[1]; y++, row += of->row_step)
            count_row(counts, limits, row, of->size[2], 0, ROWS - 1);
        UNROLL
        for (int first = 1; first < ROWS; first++, row += of->row_step)
            count_row(counts, limits, row, of->size[2], first, ROWS - 1);
    }
}

/* Of the `rows` first rows' windows. */
static void find_range(const windows *of, int64_t rows, bit_vector *lowest, bit_vector *highest)
{
    bit_vector low = ~(bit_vector){0}, high = {0};
    for (int64_t line = 0; line < of->size[0] * rows; line++) {
        const int16_t *row = of->corner + line / rows * of->frame_step + line % rows * of->row_step;
        for (int x = 0; x < of->size[2]; x++) {
            const bit_vector codes = (bit_vector)((lanes_16)load_codes(row + x) ^ SIGN);
            low = lower_16(low, codes);
            high = higher_16(high, codes);
        }
    }
    *lowest = low;
    *highest = high;
}

static void bisect(lanes_16 *middles, const windows *of, int64_t rows)
{
    const int16_t rank = (int16_t)(of->size[0] * of->size[1] * of->size[2] / 2);
    bit_vector lowest, highest;
    find_range(of, rows + of->size[1] - 1, &lowest, &highest);
    /* The median is one of `length` + 1 codes from its middle on, or of fewer. */
    lanes_16 length = (lanes_16)highest - (lanes_16)lowest;
    EACH(o, ROWS)
        middles[o] = (lanes_16)lowest;
    for (; any_bits((bit_vector)length); length >>= 1) {
        const lanes_16 step = length - (length >> 1);
        short_vector limits[ROWS], counts[ROWS] = {{0}};
        UNROLL
        for (int o = 0; o < ROWS; o++)
            limits[o] = (short_vector)((middles[o] + step) ^ SIGN);
        count_windows(counts, limits, of);
        UNROLL
        for (int o = 0; o < ROWS; o++)
            middles[o] += step & (lanes_16)(counts[o] <= rank);
    }
}

static void filter_block(const vxm_filter_block *block)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const vxm_median_scratch *layout = block->user;
    const int32_t *size = median.size;
    const int64_t count[] = {size[0], block->height + size[1] - 1, block->width + size[2] - 1};
    const int64_t *out_stride = block->call->out[0].layout.stride;
    uint32_t *wide = (uint32_t *)block->memory;
    const entry *keys =
        encode(block, wide, count, layout->ranks ? (entry *)(wide + layout->padded) : NULL);
    /* Vectors read on past the last of these, into what no output depends on. */
    int16_t *codes = (int16_t *)block->memory;
    EACH(i, count[0] * count[1] * count[2]) {
        const uint16_t code = (uint16_t)(wide[i] ^ SIGN);
        memcpy(codes + i, &code, sizeof code);
    }
    windows of = {codes, count[1] * count[2], count[2], size};
    const int64_t centre = size[0] / 2 * of.frame_step + size[1] / 2 * of.row_step + size[2] / 2;
    for (int64_t y = 0; y < block->height && !vxm_block_cancelled(block); y += ROWS) {
        const int64_t rows = vxm_min(ROWS, block->height - y);
        for (int64_t x = 0; x < block->width; x += SHORTS) {
            lanes_16 middles[ROWS];
            of.corner = codes + y * of.row_step + x;
            bisect(middles, &of, rows);
            EACH(o, rows)
                EACH(i, vxm_min(SHORTS, block->width - x))
                    store_code(block->out + (y + o) * out_stride[VXM_Y] + (x + i) * median.item,
                               keys, (uint16_t)of.corner[centre + o * of.row_step + i] ^ SIGN,
                               middles[o][i], &median);
        }
    }
}

vxm_status VXM_SIMD(vxm_median_by_bisecting)(const vxm_call *call, vxm_error *error)
{
    const vxm_median_scratch layout =
        vxm_median_lay_out_scratch(call->node->table, call->out[0].count);
    return vxm_filter_blocks(call, layout.height, layout.width, layout.bytes, filter_block, &layout,
                             error);
}
