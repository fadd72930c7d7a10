/* The CPU's networks for keys of KEY_BITS bits; network_simd.c includes this once for each width.
 * For each row of outputs it sorts the window's columns, once each, and selects among them. */

INLINE NARROW NAMED(key_of)(NARROW bits, const vxm_median *median)
{
    return (NARROW)(KEY_BITS == 32 ? wide_key(bits, median) : bits ^ (NARROW)median->small_flip);
}

INLINE NARROW NAMED(bits_of)(key ordered, const vxm_median *median)
{
    return (NARROW)(KEY_BITS == 32 ? wide_bits(ordered, median) : ordered ^ median->small_flip);
}

static void NAMED(fill_line)(const vxm_block *block, NARROW *restrict line, int64_t z, int64_t y)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const NARROW *restrict row = (const NARROW *)vxm_block_row(block, z, y);
    const int64_t positions = block->width + median.size[2] - 1;
    const int64_t start = row ? block->run_start : positions,
                  end = row ? block->run_end : positions;
    const int32_t *columns = block->columns;
    for (int64_t j = 0; j < positions; j++) {
        if (j == start)
            j = end - 1;
        else
            line[j] = NAMED(key_of)(row && columns[j] >= 0 ? row[columns[j]] : 0, &median);
    }
    EACH(j, end - start)
        line[start + j] = NAMED(key_of)(row[columns[start] + j], &median);
}

static void NAMED(finish_line)(NARROW *restrict to, const NARROW *restrict centres,
                               const NARROW *restrict middles, int64_t width,
                               const vxm_median median)
{
    if (median.outliers && median.nan_end) {
        EACH(i, width)
            to[i] = NAMED(bits_of)(replace_real_outlier(centres[i], middles[i], &median), &median);
    } else if (median.outliers) {
        EACH(i, width)
            to[i] = NAMED(bits_of)(replace_whole_outlier(centres[i], middles[i], &median), &median);
    } else {
        EACH(i, width) {
            const NARROW middle = middles[i];
            to[i] = NAMED(bits_of)(
                KEY_BITS == 32 ? median_unless_nan(centres[i], middle, &median) : middle, &median);
        }
    }
}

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

/* One vector of each of BAND rows of 3 x 3 medians, straight from the input's BAND + 2 rows.
 * `plainly` takes the voxels' bits for their keys. Returns the highest key in each lane. */
INLINE item NAMED(filter_band)(const char *const *rows, int64_t at, item *middles,
                               const vxm_median *median, const bool plainly)
{
    item lists[BAND + 2][3], middle, highest = {0};
    UNROLL
    for (int y = 0; y < BAND + 2; y++) {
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

/* The first and the last column of a band, whose windows may reach past the image. */
static void NAMED(filter_band_ends)(const vxm_block *block, const char *const *rows, char *to,
                                    int64_t step, const vxm_median *median)
{
    NARROW ends[BAND + 2][VECTOR_BYTES / sizeof(NARROW) + 2] = {0};
    item middles[BAND];
    const char *gathered[BAND + 2];
    const int64_t last = block->width - 1;
    /* A vector holds at least four keys, and so the windows at 0 and at 3. */
    EACH(y, BAND + 2) {
        gathered[y] = (const char *)ends[y];
        EACH(i, 6) {
            const int32_t column = block->columns[i < 3 ? i : last + i - 3];
            ends[y][i] = column < 0 ? 0 : ((const NARROW *)rows[y])[column];
        }
    }
    NAMED(filter_band)(gathered, 0, middles, median, false);
    EACH(y, BAND) {
        ((NARROW *)(to + y * step))[0] = ((NAMED(lanes))middles[y])[0];
        ((NARROW *)(to + y * step))[last] = ((NAMED(lanes))middles[y])[3];
    }
}

/* All of a band but its first and last column. The last vector overlaps the one before. The bytes
 * `ahead` of the rows are what the next band reads.
 * Only voxels from 0 to `highest_plain` are in the order of their bits: `plainly`, any other makes
 * the results void, and this false. */
INLINE bool NAMED(filter_band_inside)(const char *const *rows, int64_t left, int64_t last,
                                      int64_t ahead, char *to, int64_t step,
                                      const vxm_median *median, const bool plainly)
{
    item highest = {0}, middles[BAND];
    for (int64_t x = 0; x < last + VECTOR_BYTES; x += VECTOR_BYTES) {
        const int64_t at = vxm_min(x, last);
        highest = HIGHER(highest, NAMED(filter_band)(rows, left + at, middles, median, plainly));
        UNROLL
        for (int y = 0; y < BAND; y++) {
            prefetch((uintptr_t)rows[y + 2] + (uintptr_t)(ahead + left + at));
            memcpy(to + y * step + sizeof(NARROW) + at, &middles[y], sizeof(item));
        }
    }
    return !any_bits((item)((NAMED(lanes))highest > (NARROW)median->highest_plain));
}

/* For 3 x 3, copying rows would cost as much as the network. False if the block needs that. */
static bool NAMED(filter_directly)(const vxm_block *block)
{
    const vxm_median median = *(const vxm_median *)block->call->node->table;
    const int64_t item_bytes = sizeof(NARROW),
                  last = (block->width - 2) * item_bytes - VECTOR_BYTES;
    if (median.size[0] > 1 || median.size[1] > 3 || median.outliers || last < 0 ||
        block->height < BAND)
        return false;
    EACH(y, block->height + 2)
        if (!vxm_block_row(block, 0, y))
            return false;
    const vxm_view *out = &block->call->out[0];
    const bool streams = CAN_STREAM && vxm_view_voxels(out) * item_bytes >= BYTES_BEYOND_CACHE;
    const int64_t out_step = out->layout.stride[VXM_Y],
                  step = streams ? ((const vxm_median_lane *)block->user)->line_bytes : out_step;
    const int64_t left = block->columns[1] * item_bytes,
                  ahead = BAND * block->call->in.layout.stride[VXM_Y];
    bool plain = true;
    for (int64_t top = 0; top < block->height; top += BAND) {
        /* The last band overlaps the one before. */
        const int64_t y = vxm_min(top, block->height - BAND);
        const char *rows[BAND + 2];
        EACH(i, BAND + 2)
            rows[i] = vxm_block_row(block, 0, y + i);
        /* Streaming from the loop itself would stall the loads that share the stores' low address
         * bits. */
        char *to = streams ? block->memory : block->out + y * step;
        NAMED(filter_band_ends)(block, rows, to, step, &median);
        plain =
            plain && NAMED(filter_band_inside)(rows, left, last, ahead, to, step, &median, true);
        if (!plain)
            NAMED(filter_band_inside)(rows, left, last, ahead, to, step, &median, false);
        for (int i = 0; streams && i < BAND; i++)
            stream_row(block->out + (y + i) * out_step, to + i * step, block->width * item_bytes);
    }
    end_streaming();
    return true;
}

NETWORK(3, 3)
NETWORK(5, 5)
NETWORK(7, 7)
NETWORK(9, 9)
NETWORK(3, 9)

static void NAMED(filter_block)(const vxm_block *block)
{
    static row_fn *const networks[] = {NAMED(select_3_of_9), NAMED(select_3_of_3),
                                       NAMED(select_5_of_5), NAMED(select_7_of_7),
                                       NAMED(select_9_of_9)};
    if (NAMED(filter_directly)(block))
        return;
    const vxm_median *median = block->call->node->table;
    const int64_t size = median->size[1], depth = median->size[0], length = size * depth;
    const int64_t pitch = ((const vxm_median_lane *)block->user)->line_bytes;
    const int64_t *in_stride = block->call->in.layout.stride,
                  out_stride = block->call->out[0].layout.stride[VXM_Y];
    char *ring = block->memory, *middles = ring + 2 * length * pitch;
    for (int64_t y = 0; y < block->height + size - 1; y++) {
        for (int64_t z = 0; z < depth; z++)
            NAMED(fill_line)(block, (NARROW *)(ring + (z * size + y % size) * pitch), z, y);
        if (y < size - 1)
            continue;
        char *to = block->out + (y - size + 1) * out_stride;
        const uintptr_t next =
            (uintptr_t)vxm_block_row(block, depth - 1, y) +
            (uintptr_t)(in_stride[VXM_Y] + block->columns[block->run_start] * in_stride[VXM_X]);
        networks[depth > 1 ? 0 : size / 2](ring, pitch, block->width * (int64_t)sizeof(NARROW),
                                           next, (uintptr_t)to);
        const NARROW *centres =
            (const NARROW *)(ring + (depth / 2 * size + (y - size / 2) % size) * pitch);
        NAMED(finish_line)
        ((NARROW *)to, centres + size / 2, (const NARROW *)middles, block->width, *median);
    }
}

#undef KEY_BITS
