/* The 3 x 3 median for keys of KEY_BITS bits, straight from the input, a group of rows at a time.
 * lines_template.h includes this. */

INLINE item NAMED(flip_negatives)(item bits, const vxm_median *median)
{
    return bits ^ (item)((0 - ((lanes_32)bits >> 31)) & (uint32_t)median->negative_flip);
}

INLINE item NAMED(load_keys_of)(const char *from, const vxm_median *median)
{
    if (KEY_BITS < 32)
        return (item)((NAMED(lanes))load_bits(from) ^ (NARROW)median->small_flip);
    return (item)((lanes_32)NAMED(flip_negatives)(load_bits(from), median) +
                  (uint32_t)median->offset);
}

/* One vector of each of GROUP rows of 3 x 3 medians, straight from the input's GROUP + 2 rows.
 * `plainly` takes the voxels' bits for their keys. Returns the highest key in each lane. */
INLINE item NAMED(filter_group)(const char *const *rows, int64_t at, item *middles,
                                const vxm_median *median, const bool plainly)
{
    item lists[GROUP + 2][3], middle, highest = {0};
    UNROLL
    for (int y = 0; y < GROUP + 2; y++) {
        SORT_3(lists[y], BESIDE_AT);
        highest = HIGHER(highest, lists[y][2]);
        if (y < 2)
            continue;
        SELECT_3_OF_3(middle, ABOVE_AT);
        if (!plainly && KEY_BITS < 32) {
            middle = (item)((NAMED(lanes))middle ^ (NARROW)median->small_flip);
        } else if (!plainly) {
            const item centre = NAMED(load_keys_of)(rows[y - 1] + at + 4, median);
            const item number = (item)((lanes_32)centre >= (uint32_t)median->nan_end);
            middle = (middle & number) | (centre & ~number);
            middle =
                NAMED(flip_negatives)((item)((lanes_32)middle - (uint32_t)median->offset), median);
        }
        middles[y - 2] = middle;
    }
    return highest;
}

/* The windows of the first and the last column, which may reach past the image. A vector holds at
 * least four keys, and so these two at 0 and at 3. */
typedef NARROW NAMED(ends)[GROUP + 2][VECTOR_BYTES / sizeof(NARROW) + 2];

INLINE void NAMED(gather_ends)(NAMED(ends) ends, const vxm_filter_block *block, const char *row,
                               int y)
{
    UNROLL
    for (int i = 0; i < 6; i++) {
        const int32_t column = block->columns[i < 3 ? i : block->width + i - 4];
        ends[y][i] = column < 0 ? 0 : ((const NARROW *)row)[column];
    }
}

INLINE void NAMED(filter_ends)(NAMED(ends) ends, int64_t width, char *to, int64_t step,
                               const vxm_median *median)
{
    const char *rows[GROUP + 2];
    EACH(y, GROUP + 2)
        rows[y] = (const char *)ends[y];
    item middles[GROUP];
    NAMED(filter_group)(rows, 0, middles, median, false);
    EACH(y, GROUP) {
        ((NARROW *)(to + y * step))[0] = ((NAMED(lanes))middles[y])[0];
        ((NARROW *)(to + y * step))[width - 1] = ((NAMED(lanes))middles[y])[3];
    }
}

/* All of a group but its first and last column. The last vector overlaps the one before. The bytes
 * `ahead` of the rows are what a later group reads.
 * Only voxels from 0 to `highest_plain` are in the order of their bits: `plainly`, any other makes
 * the results void, and this false. */
INLINE bool NAMED(filter_group_inside)(const char *const *rows, int64_t left, int64_t last,
                                       int64_t ahead, char *to, int64_t step, trail *behind,
                                       const vxm_median *median, const bool plainly)
{
    item highest = {0}, middles[GROUP];
    trail streamed = *behind;
    streamed.bytes = 0;
    for (int64_t x = 0; x < last + VECTOR_BYTES; x += VECTOR_BYTES) {
        const int64_t at = vxm_min(x, last);
        highest = HIGHER(highest, NAMED(filter_group)(rows, left + at, middles, median, plainly));
        UNROLL
        for (int y = 0; y < GROUP; y++) {
            prefetch((uintptr_t)rows[y + 2] + (uintptr_t)(ahead + left + at));
            memcpy(to + y * step + sizeof(NARROW) + at, &middles[y], sizeof(item));
        }
        if (x >= streamed.bytes + streamed.lag)
            extend_trail(&streamed, to, step);
    }
    behind->bytes = streamed.bytes;
    /* The ends are gathered first, and would wait for it. */
    prefetch((uintptr_t)rows[GROUP + 1] + (uintptr_t)(ahead + left + last + VECTOR_BYTES) +
             sizeof(NARROW));
    return !any_bits((item)((NAMED(lanes))highest > (NARROW)median->highest_plain));
}

/* Turns a row of medians into that of `outliers`. */
static void NAMED(keep_inliers)(NARROW *restrict middles, const NARROW *restrict centres,
                                int64_t width, const vxm_median median)
{
    if (KEY_BITS == 32 && median.nan_end) {
        /* With these, a float's key is its bits. */
        const vxm_median plain = {.threshold = median.threshold, .outliers = median.outliers};
        EACH(i, width)
            middles[i] = (NARROW)replace_real_outlier(centres[i], middles[i], &plain);
    } else {
        EACH(i, width)
            middles[i] =
                NAMED(bits_of)(NAMED(replace_outlier)(NAMED(key_of)(centres[i], &median),
                                                      NAMED(key_of)(middles[i], &median), &median),
                               &median);
    }
}

/* For 3 x 3, copying rows would cost as much as the network. False if the block needs that. */
static bool NAMED(filter_directly)(const vxm_filter_block *block)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const int64_t item_bytes = sizeof(NARROW),
                  last = (block->width - 2) * item_bytes - VECTOR_BYTES;
    if (median.size[0] > 1 || median.size[1] > 3 || last < 0 || block->height < GROUP)
        return false;
    EACH(y, block->height + 2)
        if (!vxm_block_row(block, 0, y))
            return false;
    const vxm_view *out = &block->call->out[0];
    const bool streams = CAN_STREAM && last >= SHORTEST_STREAMED &&
                         vxm_view_voxels(out) * item_bytes >= BYTES_BEYOND_CACHE;
    const int64_t out_step = out->layout.stride[VXM_Y],
                  step = streams ? ((const vxm_median_scratch *)block->user)->line_bytes : out_step;
    const int64_t left = block->columns[1] * item_bytes,
                  ahead = vxm_max(GROUP, LEAST_AHEAD / (block->width * item_bytes)) *
                          block->call->in.layout.stride[VXM_Y];
    char *const aligned_inside = block->memory + CACHE_LINE - item_bytes;
    NAMED(ends) ends = {0};
    bool plain = true;
    for (int64_t top = 0; top < block->height; top += GROUP) {
        /* The last group overlaps the one before. */
        const int64_t y = vxm_min(top, block->height - GROUP);
        const char *rows[GROUP + 2];
        for (int i = 0; i < GROUP + 2; i++) {
            rows[i] = vxm_block_row(block, 0, y + i);
            NAMED(gather_ends)(ends, block, rows[i], i);
        }
        char *out_rows = block->out + y * out_step, *to = streams ? aligned_inside : out_rows;
        trail behind = start_trail(out_rows, out_step, item_bytes, streams && !median.outliers);

        plain = plain && NAMED(filter_group_inside)(rows, left, last, ahead, to, step, &behind,
                                                    &median, true);
        if (!plain)
            NAMED(filter_group_inside)(rows, left, last, ahead, to, step, &behind, &median, false);
        /* By now the gathered keys have reached the cache, and load without a stall. */
        NAMED(filter_ends)(ends, block->width, to, step, &median);
        for (int i = 0; median.outliers && i < GROUP; i++) {
            const NARROW *centres = (const NARROW *)(rows[i + 1] + left);
            NAMED(keep_inliers)((NARROW *)(to + i * step), centres, block->width, median);
        }
        if (streams)
            finish_trail(&behind, to, step, block->width * item_bytes);
    }
    end_streaming();
    return true;
}
